//! Cuts a stream of any size into one document for each record, in memory of about twice the largest.
//!
//! It only finds where records begin and end, and leaves judging them to the parser. The stream needs no root.
//! A record within another is part of that one, unless that turns out to have no end: then it was its sibling.

mod context;
mod controls;
pub(crate) mod markup;

use std::{
    collections::{HashSet, VecDeque},
    io::BufRead,
    ops::Range,
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

pub use self::context::Entities;
pub use self::controls::made_visible;
use self::{
    context::Scope,
    markup::{Kind, Markup, Scanner},
};
use crate::{DocumentError, Limits};

/// A record, or a stretch of the stream that may have held one.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where it begins, from 1.
    pub line: u64,
    /// A document that stands alone.
    pub xml: Result<Vec<u8>, DocumentError>,
    /// The data of a [`NOTE`] that stood before it.
    pub note: Option<Vec<u8>>,
}

/// The start of a processing instruction that says something of the record after it.
pub const NOTE: &str = "<?netx-record ";

/// With `*`, this many names of records are learned.
const LEARNED_MAX: usize = 1024;

/// The parser takes `:a` for `a`.
fn hash_of(name: &[u8]) -> u64 {
    xxh3_64(name.strip_prefix(b":").unwrap_or(name))
}

/// An element that has not ended.
struct Open {
    /// The hash of its name.
    name: u64,
    scope: Arc<Scope>,
    /// With `*`: it is the root, or has had a child that is named like a record.
    has_records: bool,
}

/// The start of a record.
struct Start {
    tag: Range<u64>,
    line: u64,
    outer: Arc<Scope>,
    note: Option<Vec<u8>>,
}

/// A piece that waits until it is known to be in no other.
struct Found {
    start: u64,
    line: u64,
    record: Result<(Start, u64), DocumentError>,
}

/// The records of a stream of UTF-8, in order.
pub struct Pieces<R> {
    scanner: Scanner<R>,
    names: Vec<String>,
    limits: Limits,
    /// Those of the stream's own DOCTYPE, which come first, and those that were given.
    entities: [Entities; 2],
    /// With `*`, the hashes of the names of the root's children so far.
    learned: Option<HashSet<u64>>,
    open: Vec<Open>,
    /// The least that a record has had.
    record_depth: usize,
    outermost: Arc<Scope>,
    /// The open records, each with its depth, from the outermost in.
    records: VecDeque<(usize, Start)>,
    found: VecDeque<Found>,
    /// Until the next start tag.
    note: Option<Vec<u8>>,
    has_ended: bool,
}

impl<R: BufRead> Pieces<R> {
    /// A name without a prefix is that local name with any, and `*` is each child of the root.
    pub fn new(input: R, names: Vec<String>, entities: Entities, limits: Limits) -> Self {
        let (open, outermost, records, found, has_ended) = Default::default();
        let scanner = Scanner::new(input, limits.document_bytes_max);
        let entities = [Entities::default(), entities];
        let learned = names.iter().any(|name| name == "*").then(HashSet::new);
        let record_depth = usize::MAX;
        Self {
            scanner,
            names,
            limits,
            entities,
            learned,
            open,
            record_depth,
            outermost,
            records,
            found,
            note: None,
            has_ended,
        }
    }

    fn is_named(&self, name: &[u8]) -> bool {
        let local = name.rsplit(|&byte| byte == b':').next().unwrap_or(name);
        self.names.iter().any(|wanted| [name, local].contains(&wanted.as_bytes()))
    }

    fn step(&mut self) -> Result<(), DocumentError> {
        let Some(markup) = self.scanner.next(self.records.front().map(|(_, record)| record.tag.start)) else {
            return match self.scanner.take_error() {
                Some(cause) => Err(cause.into()),
                None if !self.open.is_empty() => Err(DocumentError::truncated("the input ends too soon")),
                None => {
                    self.has_ended = true;
                    Ok(())
                }
            };
        };
        let bytes_max = self.limits.document_bytes_max;
        while self.records.front().is_some_and(|(_, it)| markup.place.end - it.tag.start > bytes_max as u64) {
            let cause = format_args!("the record does not end within {bytes_max} bytes (document_bytes_max)");
            self.give_up(0, DocumentError::limit(cause));
        }
        match markup.kind {
            Kind::Start | Kind::Empty => self.enter(markup)?,
            Kind::End => self.leave(&markup),
            Kind::Declaration if self.records.is_empty() => {
                self.entities[0].declare(self.scanner.bytes(markup.place), bytes_max, 0)?;
            }
            Kind::Unended => {
                let cause = "some markup begins here and does not end";
                let error = if self.scanner.has_ended() {
                    DocumentError::truncated
                } else {
                    DocumentError::malformed
                };
                self.complain(&markup, error(cause));
            }
            Kind::Other if self.records.is_empty() => {
                let note = self.scanner.bytes(markup.place).strip_prefix(NOTE.as_bytes());
                if let Some(note) = note.and_then(|note| note.strip_suffix(b"?>")) {
                    self.note = Some(note.into());
                }
            }
            Kind::Declaration | Kind::Other => {}
        }
        Ok(())
    }

    fn begins_record(&mut self, tag: Range<u64>) -> bool {
        let name = markup::name(self.scanner.bytes(tag));
        let is_named = self.is_named(name);
        let hash = hash_of(name);
        let is_child = self.open.len() == 1;
        let (Some(learned), Some(parent)) = (&mut self.learned, self.open.last_mut()) else {
            return is_named;
        };
        if is_child && learned.len() < LEARNED_MAX {
            learned.insert(hash);
        }
        parent.has_records |= is_child || learned.contains(&hash);
        is_named || parent.has_records
    }

    fn enter(&mut self, Markup { kind, place, line }: Markup) -> Result<(), DocumentError> {
        let is_record = self.begins_record(place.clone());
        if is_record {
            self.record_depth = self.record_depth.min(self.open.len());
            // No sound record is this deep, so missing end tags have piled up.
            if self.open.len() - self.record_depth > self.limits.depth_max {
                self.open.truncate(self.record_depth);
                self.give_up_from(0);
            }
        }
        let tag = self.scanner.bytes(place.clone());
        let depth = self.open.len();
        let outer = self.open.last().map_or(&self.outermost, |parent| &parent.scope);
        let note = self.note.take();
        let start = is_record.then(|| Start { tag: place.clone(), line, outer: outer.clone(), note });
        if kind == Kind::Empty {
            start.into_iter().for_each(|start| self.finish(start, place.end));
        // Deeper elements are not followed. The parser refuses a record that has them.
        } else if depth < self.limits.depth_max.saturating_mul(3) {
            let scope = outer.enter(tag);
            let bytes_max = self.limits.document_bytes_max;
            if scope.bytes > bytes_max {
                return Err(DocumentError::limit(format_args!(
                    "the namespaces in scope are past the limit of {bytes_max} bytes (document_bytes_max)"
                )));
            }
            self.open.push(Open { name: hash_of(markup::name(tag)), scope, has_records: false });
            self.records.extend(start.map(|start| (depth, start)));
        }
        Ok(())
    }

    /// Closes the nearest element of that name, and any that were left open within it.
    fn leave(&mut self, markup: &Markup) {
        let name = markup::name(self.scanner.bytes(markup.place.clone()));
        let hash = hash_of(name);
        let Some(depth) = self.open.iter().rposition(|open| open.name == hash) else {
            if self.is_named(name) {
                self.complain(markup, DocumentError::malformed("a record ends here that has no start tag"));
            }
            return;
        };
        self.open.truncate(depth);
        self.give_up_from(depth + 1);
        if let Some((_, start)) = self.records.pop_back_if(|(own, _)| *own == depth) {
            self.finish(start, markup.place.end);
        }
    }

    fn finish(&mut self, record: Start, end: u64) {
        let start = record.tag.start;
        let line = record.line;
        self.found.truncate(self.found.partition_point(|found| found.start < start));
        self.found.push_back(Found { start, line, record: Ok((record, end)) });
    }

    /// Within a record, the parser will say it better.
    fn complain(&mut self, markup: &Markup, cause: DocumentError) {
        if self.records.is_empty() {
            self.found.push_back(Found { start: markup.place.start, line: markup.line, record: Err(cause) });
        }
    }

    fn give_up(&mut self, place: usize, cause: DocumentError) {
        if let Some((_, Start { tag: Range { start, .. }, line, .. })) = self.records.remove(place) {
            let turn = self.found.partition_point(|found| found.start < start);
            self.found.insert(turn, Found { start, line, record: Err(cause) });
        }
    }

    fn give_up_from(&mut self, depth: usize) {
        while self.records.back().is_some_and(|(own, _)| *own >= depth) {
            self.give_up(self.records.len() - 1, DocumentError::malformed("the record has no end tag"));
        }
    }

    fn cut(&self, Start { tag, outer, .. }: &Start, end: u64) -> Vec<u8> {
        let [own, given] = &self.entities;
        own.supply(given, made_visible(outer.detach(self.scanner.bytes(tag.start..end))))
    }
}

impl<R: BufRead> Iterator for Pieces<R> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        loop {
            let first_open = self.records.front().map_or(u64::MAX, |(_, record)| record.tag.start);
            if let Some(Found { line, record, .. }) =
                self.found.pop_front_if(|found| found.start < first_open)
            {
                let note = record.as_ref().ok().and_then(|(start, _)| start.note.clone());
                return Some(Piece { line, xml: record.map(|(start, end)| self.cut(&start, end)), note });
            }
            if self.has_ended {
                return None;
            }
            if let Err(cause) = self.step() {
                self.has_ended = true;
                self.give_up_from(0);
                self.found.push_back(Found { start: 0, line: self.scanner.line(), record: Err(cause) });
            }
        }
    }
}
