//! Bounds the time that attributes and namespaces take, before the parser spends it.
//!
//! The parser compares each attribute with the others of its element, and each name with the namespaces in
//! scope. A megabyte of attributes on two elements would keep it busy for many seconds.

use memchr::{memchr, memchr_iter, memchr3, memmem};

use crate::{DocumentError, Limits};

pub(crate) fn bound(text: &str, limits: &Limits) -> Result<(), DocumentError> {
    let bytes = text.as_bytes();
    let is_few = |attributes: usize| attributes.saturating_mul(bytes.len()) <= limits.comparisons_max();
    if is_few(bytes.len()) || is_few(memchr_iter(b'=', bytes).count()) {
        return Ok(());
    }
    // For each open element, the namespaces in scope outside it.
    let mut outer_scopes = Vec::new();
    let mut scope = 0;
    let mut comparisons = 0_usize;
    let mut at = 0;
    while let Some(start) = memchr(b'<', &bytes[at..]).map(|skipped| at + skipped) {
        let rest = &bytes[start + 1..];
        let past = |opening: usize, closing: &str| {
            memmem::find(&rest[opening..], closing.as_bytes()).map(|end| opening + end)
        };
        let length = match rest {
            [b'/', ..] => {
                scope = outer_scopes.pop().unwrap_or(0);
                Some(0)
            }
            [b'?', ..] => past(1, "?>"),
            [b'!', b'-', b'-', ..] => past(3, "-->"),
            [b'!', b'[', ..] => past(2, "]]>"),
            [b'!', b'D', ..] | [b'!', b'E', b'N', ..] => Tag::read(rest).map(|tag| tag.length),
            [b'!', ..] => past(1, ">"),
            _ => Tag::read(rest).map(|tag| {
                let inner = scope + tag.namespaces;
                comparisons = comparisons.saturating_add(tag.comparisons(inner));
                if !rest[..tag.length].ends_with(b"/") {
                    outer_scopes.push(std::mem::replace(&mut scope, inner));
                }
                tag.length
            }),
        };
        if comparisons > limits.comparisons_max() {
            return Err(DocumentError::limit(format_args!(
                "elements have too many attributes or namespaces for the limit of {} bytes (document_bytes_max)",
                limits.document_bytes_max
            ))
            .after(&text[..start]));
        }
        // Markup that never ends is for the parser to report.
        at = length.map_or(bytes.len(), |length| start + 1 + length);
    }
    Ok(())
}

/// A start tag, or a declaration that has quoted parts.
#[derive(Default)]
struct Tag {
    length: usize,
    attributes: usize,
    namespaces: usize,
}

impl Tag {
    /// Reads from after the `<` up to the `>`, or up to the `[` of a DOCTYPE.
    fn read(bytes: &[u8]) -> Option<Self> {
        let mut tag = Self::default();
        loop {
            let rest = &bytes[tag.length..];
            let stop = memchr3(b'>', b'"', b'\'', rest)?;
            if let Some(subset) = bytes.starts_with(b"!").then(|| memchr(b'[', &rest[..stop])).flatten() {
                return Some(Self { length: tag.length + subset, ..tag });
            }
            if rest[stop] == b'>' {
                return Some(Self { length: tag.length + stop, ..tag });
            }
            tag.attributes += 1;
            tag.namespaces += usize::from(rest[..stop].windows(5).any(|word| word == b"xmlns"));
            tag.length += stop + memchr(rest[stop], &rest[stop + 1..])? + 2;
        }
    }

    fn comparisons(&self, scope: usize) -> usize {
        // An element that declares a namespace also gets a copy of those in scope, which takes memory.
        let scans = 1 + self.attributes + 4 * self.namespaces;
        scope.saturating_mul(scans).saturating_add(self.attributes.saturating_pow(2) / 2)
    }
}
