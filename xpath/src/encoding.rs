//! From bytes to text. A byte order mark comes first, then the XML declaration, and nothing is guessed.

use encoding_rs::{Encoding, UTF_8};

use crate::{DocumentError, scalar::is_space, split::markup::attributes};

/// The encoding that the XML declaration at the start of some bytes names.
///
/// A label that can be read as ASCII is not in UTF-16, whatever it says, and then stands for UTF-8.
pub fn declared_encoding(bytes: &[u8]) -> Result<Option<&'static Encoding>, DocumentError> {
    let Some(label) = label(bytes.trim_ascii_start()) else { return Ok(None) };
    match Encoding::for_label_no_replacement(label) {
        Some(encoding) => Ok(Some(encoding.output_encoding())),
        None => Err(DocumentError::malformed(format_args!(
            "unknown encoding {:?}",
            String::from_utf8_lossy(label)
        ))),
    }
}

fn label(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(b"<?xml")?.first().filter(|byte| byte.is_ascii_whitespace())?;
    let declaration = &bytes[..memchr::memchr(b'>', bytes)?];
    let (_, whole) = attributes(declaration).find(|(name, _)| *name == b"encoding")?;
    whole.rsplit(|byte| b"\"'".contains(byte)).nth(1)
}

/// A document that others can read: in UTF-8 if it needs `fallback`, and otherwise as it is.
pub fn self_describing(bytes: Vec<u8>, fallback: &'static Encoding) -> Result<Vec<u8>, DocumentError> {
    if Encoding::for_bom(&bytes).is_some() || declared_encoding(&bytes)?.is_some() {
        return Ok(bytes);
    }
    match fallback.decode_without_bom_handling_and_without_replacement(&bytes) {
        Some(text) if text.as_bytes() != bytes => Ok(as_utf_8(&text).into_bytes()),
        Some(_) => Ok(bytes),
        None => Err(invalid(fallback, &bytes)),
    }
}

/// The decoded text of a document, without its XML declaration and the white space around that.
///
/// It is for showing documents that were accepted, so a malformed sequence is replaced and is no error.
pub fn text(bytes: &[u8]) -> Result<String, DocumentError> {
    let (mut text, _) = decode_lossy(bytes)?;
    text.drain(..body_start(&text));
    Ok(text)
}

/// Text that was decoded elsewhere, less a declaration that may name its former encoding. Its lines stay.
pub fn as_utf_8(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let (head, body) = text.split_at(body_start(text));
    head.matches('\n').chain([body]).collect()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, DocumentError> {
    match decode_lossy(bytes)? {
        (text, None) => Ok(text),
        (_, Some(encoding)) => Err(invalid(encoding, bytes)),
    }
}

/// The text, and its encoding if some bytes were not valid in that.
fn decode_lossy(bytes: &[u8]) -> Result<(String, Option<&'static Encoding>), DocumentError> {
    // Scripts often print a blank line before the mark. It is put back for the line numbers.
    let (space, rest) = bytes.split_at(bytes.len() - bytes.trim_ascii_start().len());
    let (text, encoding, is_damaged) = declared_encoding(rest)?.unwrap_or(UTF_8).decode(rest);
    Ok(([String::from_utf8_lossy(space), text].concat(), is_damaged.then_some(encoding)))
}

fn invalid(encoding: &'static Encoding, bytes: &[u8]) -> DocumentError {
    match bytes.utf8_chunks().next().filter(|_| encoding == UTF_8) {
        Some(chunk) => DocumentError::malformed(
            "the text is not valid UTF-8; save it as UTF-8, declare its encoding, or give that as --encoding",
        )
        .after(chunk.valid()),
        None => DocumentError::malformed(format_args!("the text is not valid {}", encoding.name())),
    }
}

/// Where a text goes on after its XML declaration.
pub(crate) fn body_start(text: &str) -> usize {
    let trimmed = text.trim_start_matches(is_space);
    let declaration = trimmed.strip_prefix("<?xml").filter(|rest| rest.starts_with(is_space));
    let body = match declaration.and_then(|rest| rest.split_once('>')) {
        Some((attributes, body)) if attributes.ends_with('?') && !attributes.contains('<') => body,
        _ => trimmed,
    };
    text.len() - body.trim_start_matches(is_space).len()
}
