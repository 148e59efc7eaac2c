//! What a record needs from outside itself in order to stand alone: namespaces and entities.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use memchr::memmem;

use super::markup::{Kind, Scanner, attributes, name, start_tag};
use crate::{
    DocumentError, Limits,
    entities::{NESTING_MAX, declaration, parameter_declaration, references},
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
        self.declare_all(&crate::encoding::decode(dtd)?, limits.document_bytes_max, 0)
    }

    fn declare_all(&mut self, dtd: &str, bytes_max: usize, depth: usize) -> Result<usize, DocumentError> {
        let mut scanner = Scanner::new(dtd.as_bytes(), usize::MAX);
        let mut count = 0;
        while let Some(markup) = scanner.next(None) {
            if markup.kind == Kind::Declaration {
                count += self.declare(scanner.bytes(markup.place), bytes_max, depth)?;
            }
        }
        Ok(count)
    }

    /// How many entities a declaration has. Those within a parameter entity count at once.
    pub(super) fn declare(
        &mut self,
        markup: &[u8],
        bytes_max: usize,
        depth: usize,
    ) -> Result<usize, DocumentError> {
        let Ok(markup) = str::from_utf8(markup) else { return Ok(0) };
        if let Some((_, dtd)) = parameter_declaration(markup).filter(|_| depth < NESTING_MAX) {
            return self.declare_all(&dtd, bytes_max, depth + 1);
        }
        let Some((name, value)) = markup.strip_prefix("<!ENTITY").and_then(declaration) else { return Ok(0) };
        if !["lt", "gt", "amp", "apos", "quot"].contains(&name) && !self.values.contains_key(name) {
            self.bytes += markup.len();
            if self.bytes > bytes_max {
                return Err(DocumentError::limit(format_args!(
                    "the declarations of entities are past the limit of {bytes_max} bytes (document_bytes_max)"
                )));
            }
            self.values.insert(name.into(), value.into());
        }
        Ok(1)
    }

    /// Puts a DOCTYPE before an element, with the entities that it uses. Expanding them is left to the parser,
    /// which bounds that.
    pub(crate) fn supply(&self, fallback: &Self, element: Vec<u8>) -> Vec<u8> {
        let value = |name: &str| self.values.get(name).or_else(|| fallback.values.get(name));
        let mut used = BTreeSet::new();
        let mut unread = Vec::new();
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
