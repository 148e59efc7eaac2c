//! One document for each record of a dump or a feed.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use netx_xpath::{
    Limits,
    split::{Entities, Piece, Pieces, declared_encoding},
};

use crate::{Error, ErrorCode, Publication};

const BUFFER_BYTES: usize = 64 << 10;
const DECLARATION_BYTES_MAX: u64 = 1024;
const GZIP_FIRST_BYTE: u8 = 0x1f;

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
    fallback_encoding: Option<&'static Encoding>,
    limits: Limits,
}

impl Split {
    /// Each element with one of these names is a record. A name without a prefix is that local name in any
    /// namespace, and `*` is each child of the root.
    pub fn new(elements: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let elements = elements.into_iter().map(Into::into).collect();
        Self { elements, entities: Entities::default(), fallback_encoding: None, limits: Limits::default() }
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
        let encoding = Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| Error::new(ErrorCode::BadRequest, format!("unknown encoding {label:?}")))?;
        Ok(Self { fallback_encoding: Some(encoding), ..self })
    }

    /// What [`Self::encoding`] was given.
    #[doc(hidden)]
    pub fn fallback_encoding(&self) -> Option<&'static Encoding> {
        self.fallback_encoding
    }

    /// The size past which a record is refused. It also bounds the memory that splitting takes.
    #[must_use]
    pub fn document_bytes_max(self, document_bytes_max: usize) -> Self {
        Self { limits: Limits { document_bytes_max, ..self.limits }, ..self }
    }

    /// Reads XML in any encoding, gzipped or not, and gives its records in UTF-8. It blocks as `input` does.
    ///
    /// An error names a line, and the records after it still come. Whether a record is well-formed is found when
    /// it is published or added.
    pub fn records<'a, R: Read + Send + 'a>(
        &self,
        input: R,
    ) -> impl Iterator<Item = Result<Record, Error>> + Send + use<'a, R> {
        let Self { elements, entities, fallback_encoding, limits } = self.clone();
        let records = decoded(input, fallback_encoding).map(move |(text, encoding)| {
            Pieces::new(text, elements, entities, limits).map(move |piece| record(piece, encoding))
        });
        let failure = records.as_ref().err().map(|cause| Err(Error::new(ErrorCode::BadDocument, cause)));
        records.into_iter().flatten().chain(failure)
    }
}

/// The input in UTF-8, and its encoding unless that is one of Unicode's.
fn decoded<'a>(
    input: impl Read + Send + 'a,
    fallback: Option<&'static Encoding>,
) -> io::Result<(Box<dyn BufRead + Send + 'a>, Option<&'static Encoding>)> {
    let mut input: Box<dyn BufRead + Send> = Box::new(BufReader::with_capacity(BUFFER_BYTES, input));
    if input.fill_buf()?.first() == Some(&GZIP_FIRST_BYTE) {
        input = Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(input)));
    }
    let mut head = Vec::new();
    input.by_ref().take(DECLARATION_BYTES_MAX).read_until(b'>', &mut head)?;
    if head.iter().take(2).any(|&byte| byte == 0) {
        return Err(io::Error::other("the text has zero bytes; UTF-16 needs a byte order mark"));
    }
    let unknown = |label| io::Error::other(format!("unknown encoding {:?}", String::from_utf8_lossy(label)));
    let declared =
        declared_encoding(&head).map(|it| Encoding::for_label_no_replacement(it).ok_or_else(|| unknown(it)));
    // UTF-8 passes through unchecked, so that the parser names the record that is not valid.
    let encoding = declared.transpose()?.or(fallback).filter(|encoding| encoding.output_encoding() != UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = decoder
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(io::Cursor::new(head).chain(input));
    Ok((Box::new(BufReader::with_capacity(BUFFER_BYTES, text)), encoding))
}

fn record(Piece { line, xml }: Piece, encoding: Option<&'static Encoding>) -> Result<Record, Error> {
    let xml = xml.map_err(|cause| Error::from(cause).within(format_args!("line {line}")))?;
    if let Some(encoding) = encoding
        && str::from_utf8(&xml).is_ok_and(|text| text.contains(char::REPLACEMENT_CHARACTER))
    {
        let cause = format!("the text is not valid {}", encoding.name());
        return Err(Error::new(ErrorCode::BadDocument, cause).in_record(Some(line)));
    }
    Ok(Record { xml: xml.into(), source: None, line: Some(line) })
}
