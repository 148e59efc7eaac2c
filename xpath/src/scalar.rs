//! Conversions between nodes, text, numbers and times.

mod time;
mod zone;

use std::borrow::Cow;

use roxmltree::Node;

pub use self::time::seconds;
pub(crate) use self::time::time;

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
    for text in node.descendants().filter(Node::is_text) {
        value += text.text().unwrap_or_default();
    }
    value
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

/// A number as XPath writes it, which is never with an exponent.
pub(crate) fn number_text(number: f64) -> Cow<'static, str> {
    match number {
        0.0 => "0".into(),
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => number.to_string().into(),
    }
}

/// XPath rounds a half upwards, and keeps the sign of a zero.
pub(crate) fn round(number: f64) -> f64 {
    let floor = number.floor();
    (if number - floor >= 0.5 { floor + 1.0 } else { floor }).copysign(number)
}

/// The 64 bits of an integer written in decimal or as `0x...`.
pub(crate) fn bits(text: &str) -> Option<u64> {
    let text = text.trim_matches(is_space);
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok().or_else(|| text.parse().ok().map(i64::cast_unsigned)),
    }
}
