//! A collection as one XML file, from which its records come back with their exact bytes.
//!
//! Each record's root element stands in the dump as it is. What cannot stand within another document, such as an XML
//! declaration, is in base64 in a processing instruction before it.

use std::fmt::Write;

use data_encoding::BASE64;
use netx_search::collections::Item;
use netx_store::segment::parse_stored;
use netx_xpath::split::NOTE;

use crate::{Error, ErrorCode, Record};

/// How a dump begins.
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub const DUMP_START: &str = "<netx-collection>";
pub(super) const DUMP_END: &str = "\n</netx-collection>\n";

/// What stands before a record's root element, that element, and what follows. None if the element would not mean
/// the same in a dump, since it is in another encoding or has a DOCTYPE.
fn parts(xml: &[u8]) -> Option<[&str; 3]> {
    let text = str::from_utf8(xml).ok()?;
    // Most records were cut from a dump, and are spared parsing.
    let last_tag = text
        .rfind('<')
        .map(|start| &text[start..])
        .filter(|tag| tag.ends_with('>') && !tag.ends_with("-->") && !tag.ends_with("?>"));
    if last_tag.is_some() && text.strip_prefix('<').is_some_and(|rest| !rest.starts_with(['?', '!'])) {
        return Some(["", text, ""]);
    }
    let document = parse_stored(xml).ok()?;
    let root = document.tree().root_element().range();
    let start = text.strip_suffix(&document.text()[root.start..])?.len();
    let (before, rest) = text.split_at(start);
    let (element, after) = rest.split_at_checked(root.len())?;
    (!before.contains("<!DOCTYPE")).then_some([before, element, after])
}

pub(super) fn write(dump: &mut String, Item { source, bytes }: &Item) {
    let mut fields = Vec::from_iter(source.iter().map(|source| ("source", source.as_bytes())));
    let stand_in;
    let element = if let Some([before, element, after]) = parts(bytes) {
        fields.extend([("before", before.as_bytes()), ("after", after.as_bytes())]);
        element
    } else {
        fields.push(("bytes", bytes));
        let text = netx_xpath::text(bytes).unwrap_or_default();
        stand_in = format!("<netx-text><![CDATA[{}]]></netx-text>", text.replace("]]>", "]]]]><![CDATA[>"));
        &stand_in
    };
    fields.retain(|(_, value)| !value.is_empty());
    let fields =
        Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}=\"{}\"", BASE64.encode(value))));
    write!(dump, "\n{NOTE}{}?>{element}", fields.join(" ")).expect("a string has room");
}

/// The record that an element of a dump stands for.
pub(super) fn read(note: &[u8], mut record: Record) -> Result<Record, Error> {
    let garbled = || {
        Error::new(ErrorCode::BadDocument, format!("the {NOTE}?> before it is garbled"))
            .in_record(record.line)
    };
    for field in note.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()) {
        let (name, value) =
            str::from_utf8(field).ok().and_then(|it| it.split_once('=')).ok_or_else(garbled)?;
        let value = BASE64.decode(value.trim_matches('"').as_bytes()).map_err(|_| garbled())?;
        match name {
            "source" => record.source = Some(String::from_utf8(value).map_err(|_| garbled())?),
            "before" => record.xml = [&value[..], &record.xml].concat().into(),
            "after" => record.xml = [&record.xml[..], &value].concat().into(),
            "bytes" => record.xml = value.into(),
            _ => return Err(garbled()),
        }
    }
    Ok(record)
}
