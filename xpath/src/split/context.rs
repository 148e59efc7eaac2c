//! What a record needs from outside itself in order to stand alone: namespaces and entities.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use memchr::memmem;

use super::markup::{Kind, Scanner, attributes, name, start_tag};
use crate::{
    DocumentError, Limits,
    entities::{declaration, references},
};

/// The inherited attributes of an element, which are those that Canonical XML passes down.
#[derive(Default)]
pub(super) struct Scope {
    /// Each with its name.
    own: Vec<(Vec<u8>, Vec<u8>)>,
    outer: Option<Arc<Self>>,
    /// With those of the outer ones.
    pub(super) bytes: usize,
}

impl Scope {
    /// The scope within the element that has this start tag.
    pub(super) fn enter(self: &Arc<Self>, tag: &[u8]) -> Arc<Self> {
        if memmem::find(tag, b"xml").is_none() {
            return self.clone();
        }
        let is_inherited = |name: &[u8]| {
            matches!(name, b"xmlns" | b"xml:lang" | b"xml:base" | b"xml:space") || name.starts_with(b"xmlns:")
        };
        let own = attributes(tag).filter(|(name, _)| is_inherited(name));
        let own: Vec<_> = own.map(|(name, whole)| (name.to_vec(), whole.to_vec())).collect();
        let bytes = self.bytes + own.iter().map(|(_, whole)| whole.len()).sum::<usize>();
        Arc::new(Self { own, outer: Some(self.clone()), bytes })
    }

    /// An element of this scope, with what it inherits written into its start tag.
    pub(super) fn detach(&self, element: &[u8]) -> Vec<u8> {
        let (opening, rest) = element.split_at(1 + name(element).len());
        let mut detached = Vec::with_capacity(element.len() + self.bytes);
        detached.extend_from_slice(opening);
        if self.bytes > 0 {
            let mut seen: HashSet<_> = attributes(start_tag(element)).map(|(name, _)| name).collect();
            let scopes = std::iter::successors(Some(self), |scope| scope.outer.as_deref());
            for (_, whole) in scopes.flat_map(|scope| &scope.own).filter(|(name, _)| seen.insert(name)) {
                detached.push(b' ');
                detached.extend_from_slice(whole);
            }
        }
        detached.extend_from_slice(rest);
        detached
    }
}

/// Internal general entities. The first declaration of a name counts.
#[derive(Clone, Debug, Default)]
pub struct Entities {
    values: HashMap<String, String>,
    bytes: usize,
}

impl Entities {
    /// Adds those of a DTD, and returns how many it declares. Nothing that it refers to is opened.
    pub fn read(&mut self, dtd: &[u8], limits: &Limits) -> Result<usize, DocumentError> {
        let (text, mut count) = (crate::text(dtd)?, 0);
        let mut scanner = Scanner::new(text.as_bytes(), usize::MAX);
        while let Some(markup) = scanner.next(None) {
            if markup.kind == Kind::Declaration {
                count += usize::from(self.declare(scanner.bytes(markup.place), limits.document_bytes_max)?);
            }
        }
        Ok(count)
    }

    /// Whether a declaration is that of an entity.
    pub(super) fn declare(&mut self, markup: &[u8], bytes_max: usize) -> Result<bool, DocumentError> {
        let declared = str::from_utf8(markup).ok().and_then(|it| declaration(it.strip_prefix("<!ENTITY")?));
        let Some((name, value)) = declared else { return Ok(false) };
        if !["lt", "gt", "amp", "apos", "quot"].contains(&name) && !self.values.contains_key(name) {
            self.bytes += markup.len();
            if self.bytes > bytes_max {
                return Err(DocumentError::limit(format_args!(
                    "the declarations of entities are past the limit of {bytes_max} bytes (document_bytes_max)"
                )));
            }
            self.values.insert(name.into(), value.into());
        }
        Ok(true)
    }

    /// Puts a DOCTYPE before an element, with the entities that it uses. Expanding them is left to the parser,
    /// which bounds that.
    pub(crate) fn supply(&self, fallback: &Self, element: Vec<u8>) -> Vec<u8> {
        let value = |name: &str| self.values.get(name).or_else(|| fallback.values.get(name));
        let (mut used, mut unread) = (BTreeSet::new(), Vec::new());
        if self.bytes + fallback.bytes > 0 {
            unread.extend(str::from_utf8(&element));
        }
        while let Some(text) = unread.pop() {
            let declared = references(text).filter_map(|(_, name)| Some((name, value(name)?.as_str())));
            unread.extend(declared.filter(|entity| used.insert(*entity)).map(|(_, value)| value));
        }
        if used.is_empty() {
            return element;
        }
        let mut doctype = format!("<!DOCTYPE {} [", String::from_utf8_lossy(name(&element)));
        for (name, value) in used {
            let quote = if value.contains('"') { "'" } else { "\"" };
            doctype.extend(["<!ENTITY ", name, " ", quote, value, quote, ">"]);
        }
        [doctype.as_bytes(), b"]>", &element].concat()
    }
}

/// The encoding that the XML declaration at the start of some bytes names.
pub fn declared_encoding(head: &[u8]) -> Option<&[u8]> {
    let declaration = Some(head.trim_ascii_start()).filter(|head| head.starts_with(b"<?xml"))?;
    let (_, whole) = attributes(declaration).find(|(name, _)| *name == b"encoding")?;
    whole.rsplit(|byte| b"\"'".contains(byte)).nth(1)
}
