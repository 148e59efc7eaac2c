//! Conversions between nodes, text, numbers and times.

use std::borrow::Cow;

use roxmltree::Node;

/// Whether `c` is white space to XML and XPath.
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

/// XPath's string value of a node. It is copied only when it spans several text nodes.
pub fn string_value<'a>(node: Node<'a, '_>) -> Cow<'a, str> {
    if let Some(instruction) = node.pi() {
        return instruction.value.unwrap_or_default().into();
    }
    if node.is_comment() {
        return node.text().unwrap_or_default().into();
    }
    let mut value = Cow::Borrowed("");
    texts(node).for_each(|text| value += text);
    value
}

/// The text nodes at or below `node`.
pub(crate) fn texts<'a>(node: Node<'a, '_>) -> impl Iterator<Item = &'a str> {
    node.descendants().filter(Node::is_text).filter_map(|text| text.text())
}

/// The number that `text` spells, or NaN. A leading `+` is read only when not `strict`.
pub fn number(text: &str, strict: bool) -> f64 {
    let text = text.trim_matches(is_space);
    let unsigned = match text.as_bytes() {
        [b'-', rest @ ..] => rest,
        [b'+', rest @ ..] if !strict => rest,
        all => all,
    };
    // Beyond XPath's numbers and an exponent, Rust reads only "inf" and "nan", which this keeps out.
    match unsigned.first() {
        Some(b'0'..=b'9' | b'.') => text.parse().unwrap_or(f64::NAN),
        _ => f64::NAN,
    }
}
