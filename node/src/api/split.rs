//! One document for each record of a dump or a feed.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use netx_xpath::{
    DocumentError, Limits, declared_encoding,
    split::{Entities, Piece, Pieces},
};

use crate::{Error, ErrorCode, Publication, api::dump};

const BUFFER_BYTES: usize = 64 << 10;
const DECLARATION_BYTES_MAX: u64 = 1024;
const MAGIC_BYTES: u64 = 4;
/// Four times what xz's highest level needs.
const XZ_MEMORY_KIB_MAX: u32 = 256 << 10;

/// A document for a collection. Text and bytes convert into one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its bytes.
    pub xml: Bytes,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Where it began, if it was split from a larger input.
    pub line: Option<u64>,
}

impl<T: Into<Bytes>> From<T> for Record {
    fn from(xml: T) -> Self {
        Self { xml: xml.into(), source: None, line: None }
    }
}

impl From<Record> for Publication {
    fn from(Record { xml, source, line }: Record) -> Self {
        Self { source, line, ..Self::new(xml) }
    }
}

/// How to cut a dump, a feed or a run of elements with no root into documents.
///
/// ```
/// let feed = "<feed xmlns='urn:a'><entry>1</entry><entry>2</entry></feed>";
/// let entries: Vec<_> = netx::Split::new(["entry"]).records(feed.as_bytes()).collect::<Result<_, _>>()?;
/// assert_eq!(entries[1].xml, "<entry xmlns='urn:a'>2</entry>");
/// # Ok::<(), netx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Split {
    elements: Vec<String>,
    entities: Entities,
    encodings: Encodings,
    limits: Limits,
}

#[derive(Clone, Copy, Debug, Default)]
struct Encodings {
    /// It comes before the XML declaration.
    charset: Option<&'static Encoding>,
    /// It comes after.
    fallback: Option<&'static Encoding>,
}

impl Split {
    /// Each element with one of these names is a record. A name without a prefix is that local name in any
    /// namespace, and `*` is each child of the root.
    pub fn new(elements: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let elements = elements.into_iter().map(Into::into).collect();
        Self {
            elements,
            entities: Entities::default(),
            encodings: Encodings::default(),
            limits: Limits::default(),
        }
    }

    /// Lets records use the entities that a DTD declares. Those of the input's own DOCTYPE come first.
    pub fn dtd(mut self, dtd: &[u8]) -> Result<Self, Error> {
        match self.entities.read(dtd, &self.limits)? {
            0 => Err(Error::new(ErrorCode::BadDocument, "this is no DTD that declares an entity")),
            _ => Ok(self),
        }
    }

    /// The encoding of an input that has no byte order mark and declares none, such as `windows-1252`.
    pub fn encoding(self, label: &str) -> Result<Self, Error> {
        Ok(Self { encodings: Encodings { fallback: Some(encoding(label)?), ..self.encodings }, ..self })
    }

    /// The `charset` that the input came with. Only a byte order mark overrides it, as RFC 7303 says.
    pub fn charset(self, label: &str) -> Result<Self, Error> {
        Ok(Self { encodings: Encodings { charset: Some(encoding(label)?), ..self.encodings }, ..self })
    }

    /// The size past which a record is refused. It also bounds the memory that splitting takes.
    #[must_use]
    pub fn document_bytes_max(self, document_bytes_max: usize) -> Self {
        Self { limits: Limits { document_bytes_max, ..self.limits }, ..self }
    }

    /// Reads XML in any encoding, plain or in gzip, bzip2, xz or zstd, and gives its records in UTF-8. It blocks as `input` does.
    ///
    /// An error names a line, and the records after it still come. Whether a record is well-formed is found when
    /// it is published or added.
    pub fn records<'a, R: Read + Send + 'a>(
        &self,
        input: R,
    ) -> impl Iterator<Item = Result<Record, Error>> + Send + use<'a, R> {
        let Self { elements, entities, encodings, limits } = self.clone();
        let records = decoded(input, encodings).map(move |(text, encoding)| {
            Pieces::new(text, elements, entities, limits).map(move |piece| record(piece, encoding))
        });
        let failure = records.as_ref().err().cloned().map(Err);
        records.into_iter().flatten().chain(failure)
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| Error::new(ErrorCode::BadRequest, format!("unknown encoding {label:?}")))
}

type Input<'a> = Box<dyn BufRead + Send + 'a>;

fn buffered<'a>(input: impl Read + Send + 'a) -> Input<'a> {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, input))
}

/// The first bytes of an input, and all of it. They end with a tag, since a pipe may have no more for a while.
fn peeked<'a>(mut input: Input<'a>, bytes_max: u64) -> io::Result<(Vec<u8>, Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(bytes_max).read_until(b'>', &mut head)?;
    Ok((head.clone(), Box::new(io::Cursor::new(head).chain(input))))
}

/// Each format may have several streams in a row, as parallel compressors write them.
fn decompressed(input: Input<'_>) -> io::Result<Input<'_>> {
    let (magic, input) = peeked(input, MAGIC_BYTES)?;
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => buffered(flate2::bufread::MultiGzDecoder::new(input)),
        [b'B', b'Z', b'h', b'1'..=b'9'] => buffered(bzip2::bufread::MultiBzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X'] => {
            buffered(lzma_rust2::XzReader::new_mem_limit(input, true, XZ_MEMORY_KIB_MAX))
        }
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            buffered(zstd::Decoder::with_buffer(input)?)
        }
        _ => input,
    })
}

/// The input in UTF-8, and its encoding unless that is one of Unicode's.
fn decoded<'a>(
    input: impl Read + Send + 'a,
    Encodings { charset, fallback }: Encodings,
) -> Result<(Input<'a>, Option<&'static Encoding>), Error> {
    let peeking = decompressed(buffered(input)).and_then(|input| peeked(input, DECLARATION_BYTES_MAX));
    let (head, input) = peeking.map_err(DocumentError::from)?;
    let encoding = match Encoding::for_bom(&head).map(|(marked, _)| marked).or(charset) {
        Some(encoding) => encoding,
        None => declared_encoding(&head)?.or(fallback).unwrap_or(UTF_8),
    };
    let is_wide = encoding == UTF_16LE || encoding == UTF_16BE;
    if !is_wide && head.iter().take(2).any(|&byte| byte == 0) {
        let cause = "the text has zero bytes; UTF-16 needs a byte order mark, or --encoding utf-16";
        return Err(Error::new(ErrorCode::BadDocument, cause));
    }
    // UTF-8 passes through unchecked, so that the parser names the record that is not valid.
    let encoding = Some(encoding).filter(|&encoding| encoding != UTF_8);
    let text =
        DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(input);
    Ok((buffered(text), encoding.filter(|_| !is_wide)))
}

fn record(Piece { line, xml, note }: Piece, encoding: Option<&'static Encoding>) -> Result<Record, Error> {
    let xml = xml.map_err(|cause| Error::from(cause).within(format_args!("line {line}")))?;
    if let Some(encoding) = encoding
        && str::from_utf8(&xml).is_ok_and(|text| text.contains(char::REPLACEMENT_CHARACTER))
    {
        let cause = format!("the text is not valid {}", encoding.name());
        return Err(Error::new(ErrorCode::BadDocument, cause).in_record(Some(line)));
    }
    dump::read(&note.unwrap_or_default(), Record { xml: xml.into(), source: None, line: Some(line) })
}
