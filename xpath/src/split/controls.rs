//! Characters that XML forbids, which real logs hold all the same.

use memchr::memmem;

use crate::entities::{code_point, references};

/// Unicode's pictures of the control characters begin here, in their order.
const CONTROL_PICTURES: u32 = 0x2400;

/// What is shown in place of a forbidden character.
fn stand_in(code: u32) -> Option<char> {
    match code {
        0x9 | 0xa | 0xd => None,
        ..0x20 => char::from_u32(CONTROL_PICTURES + code),
        0xd800..0xe000 | 0xfffe | 0xffff => Some(char::REPLACEMENT_CHARACTER),
        _ => None,
    }
}

/// A record with a stand-in for each such character, whether that is written out or as a reference.
pub fn made_visible(record: Vec<u8>) -> Vec<u8> {
    // With no early exit, this vectorises. 0xbf is the second byte of U+FFFE and U+FFFF.
    let is_suspect = |byte: u8| (byte < 0x20) & !matches!(byte, b'\t' | b'\n' | b'\r') | (byte == 0xbf);
    if !record.iter().fold(false, |any, &byte| any | is_suspect(byte))
        && memmem::find(&record, b"&#").is_none()
    {
        return record;
    }
    let Ok(text) = str::from_utf8(&record) else { return record };
    let text: String = text.chars().map(|c| stand_in(c.into()).unwrap_or(c)).collect();
    let mut visible = String::with_capacity(text.len());
    let mut rest = &text[..];
    while !rest.is_empty() {
        let (parsed, after) = rest.split_at(rest.find("<![CDATA[").unwrap_or(rest.len()));
        let (literal, after) = after.split_at(after.find("]]>").unwrap_or(after.len()));
        push_with_references_replaced(&mut visible, parsed);
        visible.push_str(literal);
        rest = after;
    }
    visible.into_bytes()
}

fn push_with_references_replaced(out: &mut String, text: &str) {
    let mut copied = 0;
    for (start, reference) in references(text) {
        if let Some(stand_in) = code_point(reference).and_then(stand_in) {
            out.push_str(&text[copied..start]);
            out.push(stand_in);
            copied = start + reference.len() + "&;".len();
        }
    }
    out.push_str(&text[copied..]);
}
