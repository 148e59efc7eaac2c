//! Bounds what a document's entities expand to, before the parser expands them.
//!
//! The scan knows nothing of comments or CDATA, so it may count too much but never too little.

use std::collections::HashMap;

use memchr::{memchr_iter, memmem};

use crate::scalar::is_space;
use crate::{DocumentError, Limits};

/// The parser follows references this deep, and calls anything deeper a loop.
pub(crate) const NESTING_MAX: usize = 10;

/// What expanding an entity costs.
#[derive(Clone, Copy, Default, PartialEq)]
struct Cost {
    bytes: usize,
    /// The names of entities, elements and attributes that the parser must look up.
    lookups: usize,
}

type Costs<'a> = HashMap<&'a str, Cost>;

pub(crate) fn bound(text: &str, limits: &Limits) -> Result<(), DocumentError> {
    let declared: Vec<_> = memmem::find_iter(text.as_bytes(), "<!ENTITY")
        .filter_map(|start| declaration(&text[start + "<!ENTITY".len()..]))
        .collect();
    if declared.is_empty() {
        return Ok(());
    }
    let costs = costs(&declared);
    // A lookup scans the declarations, the attributes of one element or the namespaces in scope.
    let lookup_length = match declared.iter().map(|(_, value)| names(value)).sum() {
        0 => declared.len(),
        names => declared.len() + names + text.matches("xmlns").count(),
    };
    let mut total = Cost { bytes: text.len(), lookups: 0 };
    for (offset, name) in references(text) {
        let Some(cost) = costs.get(name) else { continue };
        total.add(*cost, name);
        let cause = if total.bytes > limits.document_bytes_max {
            "entities expand the document past the limit"
        } else if total.lookups.saturating_mul(lookup_length) > limits.comparisons_max() {
            "too many entities are declared and used for the limit"
        } else {
            continue;
        };
        let message = format!("{cause} of {} bytes (document_bytes_max)", limits.document_bytes_max);
        return Err(DocumentError::limit(message).after(&text[..offset]));
    }
    Ok(())
}

impl Cost {
    /// Replaces a reference to `name` by its expansion.
    fn add(&mut self, expansion: Cost, name: &str) {
        self.bytes = self.bytes.saturating_add(expansion.bytes.saturating_sub(name.len() + "&;".len()));
        self.lookups = self.lookups.saturating_add(expansion.lookups).saturating_add(1);
    }
}

/// Each round accounts for one more level of references.
fn costs<'a>(declared: &[(&'a str, &str)]) -> Costs<'a> {
    let mut known = Costs::new();
    for _ in 0..NESTING_MAX {
        let mut next = Costs::with_capacity(declared.len());
        for &(name, value) in declared {
            let mut cost = Cost { bytes: value.len(), lookups: names(value) };
            for (_, inner) in references(value) {
                if let Some(expansion) = known.get(inner) {
                    cost.add(*expansion, inner);
                }
            }
            let worst = next.entry(name).or_default();
            worst.bytes = worst.bytes.max(cost.bytes);
            worst.lookups = worst.lookups.max(cost.lookups);
        }
        if next == known {
            break;
        }
        known = next;
    }
    known
}

/// At least as many as the elements and attributes in an entity's value.
fn names(value: &str) -> usize {
    if value.contains('<') { value.matches(['<', '=']).count() } else { 0 }
}

/// The name and value of an internal general entity, from the text after `<!ENTITY`.
pub(crate) fn declaration(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(is_space);
    let (name, rest) = text.split_at(text.find(|c| is_space(c) || c == '<')?);
    let rest = rest.trim_start_matches(is_space);
    let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    Some((name, rest[1..].split_once(quote)?.0))
}

/// The name of an internal parameter entity and the markup that it stands for, from a whole declaration.
pub(crate) fn parameter_declaration(markup: &str) -> Option<(&str, String)> {
    let (name, value) =
        declaration(markup.strip_prefix("<!ENTITY")?.trim_start_matches(is_space).strip_prefix('%')?)?;
    let mut replacement = String::with_capacity(value.len());
    let mut copied = 0;
    for (start, reference) in references(value) {
        if let Some(character) = code_point(reference).and_then(char::from_u32) {
            replacement.push_str(&value[copied..start]);
            replacement.push(character);
            copied = start + reference.len() + "&;".len();
        }
    }
    Some((name, replacement + &value[copied..]))
}

/// The number in a character reference, from what is between its `&` and its `;`.
pub(crate) fn code_point(reference: &str) -> Option<u32> {
    match reference.strip_prefix("#x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => reference.strip_prefix('#')?.parse().ok(),
    }
}

/// Each `&name;` with its offset.
pub(crate) fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    memchr_iter(b'&', text.as_bytes()).filter_map(|start| {
        let rest = &text[start + 1..];
        let end = memchr::memchr2(b';', b'&', rest.as_bytes())?;
        rest[end..].starts_with(';').then(|| (start, &rest[..end]))
    })
}
