//! The hits of a view, merged from its scans: in order, or counted.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    sync::Arc,
};

use bytes::Bytes;
use netx_schemas::{
    DocumentId,
    pull::{Order, Position},
    tally::{Counted, Measure, Rows, Tally, short_id},
};
use netx_store::StoreError;

use super::{
    scan::{Purpose, Row, Scan},
    verifier::{REPLY_BYTES, Verifier},
    view::{Candidate, Location, Part, View},
};

/// One scan, and what has become of its documents since.
struct Run {
    scan: Arc<Scan>,
    /// None for the tail.
    part: Option<usize>,
    marked: Vec<u32>,
}

pub(super) struct Scanned<'v> {
    view: &'v View,
    verifier: &'v Verifier,
    now_us: u64,
    runs: Vec<Run>,
}

/// The next hit of a run, with the run and its row there.
type Head = Reverse<(Position, usize, usize)>;

impl<'v> Scanned<'v> {
    /// `scans` are those of the view's parts. It scans the tail itself.
    pub(super) fn new(
        view: &'v View,
        verifier: &'v Verifier,
        scans: &[Arc<Scan>],
        purpose: Purpose,
        now_us: u64,
    ) -> Result<Self, StoreError> {
        let mut runs = Vec::new();
        for (at, (part, scan)) in view.parts.iter().zip(scans).enumerate() {
            let marked = match part {
                Part::Published(sealed) if !(scan.rows.is_empty() && scan.unjudged.is_empty()) => {
                    view.readable(view.documents.marked_places(sealed, view.hiding))?
                }
                _ => Some(Vec::new()),
            };
            runs.extend(marked.map(|marked| Run { scan: scan.clone(), part: Some(at), marked }));
        }
        for scan in Scan::of_tail(view, verifier, purpose) {
            let mut marked = Vec::new();
            for row in scan.rows.iter().chain(&scan.unjudged) {
                marked.extend((!view.lists(&view.tail[row.place as usize].entry)?).then_some(row.place));
            }
            marked.sort_unstable();
            runs.push(Run { scan: scan.into(), part: None, marked });
        }
        Ok(Self { view, verifier, now_us, runs })
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.view.has_met_damage()
            || self
                .runs
                .iter()
                .any(|run| run.scan.undecided || run.scan.unjudged.iter().any(|row| self.counts(run, row)))
    }

    fn counts(&self, run: &Run, row: &Row) -> bool {
        let is_removed = |part: usize| match &self.view.parts[part] {
            Part::Collected(_, held) => held.manifest.removed.has(row.place as u16),
            Part::Published(_) => false,
        };
        self.view.window.has(row.published_us)
            && row.ends_us > self.now_us
            && !run.part.is_some_and(is_removed)
            && run.marked.binary_search(&row.place).is_err()
    }

    fn location(run: &Run, row: &Row) -> Location {
        run.part.map_or(Location::Tail(row.place as usize), |part| Location::Sealed {
            part,
            place: row.place as u16,
        })
    }

    /// None if it can no longer be read.
    fn position(&self, run: &Run, row: &Row) -> Result<Option<Position>, StoreError> {
        let Self { view, verifier, .. } = *self;
        let part = run.part.map(|part| &view.parts[part]);
        let id = part.map_or_else(
            || Ok(view.tail[row.place as usize].id),
            |it| Ok(it.segment().records.row(row.rank.into())?.0),
        );
        let key = match verifier.criteria.order {
            Order::Id | Order::Score => Some(Bytes::new()),
            Order::Newest => Some(Position::key_of_time(row.published_us)),
            Order::Value { .. } => view.readable(view.entry(Self::location(run, row)))?.and_then(|entry| {
                let document = verifier.parse(&entry.body, matches!(part, Some(Part::Collected(..)))).ok()?;
                verifier.key(&document, &verifier.context(row.published_us)).ok()
            }),
        };
        Ok(key.zip(view.readable(id)?).map(|(key, id)| Position::new(key, id)))
    }

    /// A run's first hit from a row on.
    fn head(&self, run: usize, first: usize) -> Result<Option<Head>, StoreError> {
        let own = &self.runs[run];
        for (at, row) in own.scan.rows.iter().enumerate().skip(first).filter(|(_, row)| self.counts(own, row))
        {
            if let Some(position) = self.position(own, row)? {
                return Ok(Some(Reverse((position, run, at))));
            }
        }
        Ok(None)
    }

    /// The hits after one, each once.
    pub(super) fn after(&self, after: Option<&Position>) -> Result<Merged<'_>, StoreError> {
        let mut heads = BinaryHeap::new();
        for (at, run) in self.runs.iter().enumerate() {
            let mut failure = Ok(());
            let first = run.scan.rows.partition_point(|row| {
                let mut position = || self.position(run, row).map_err(|error| failure = Err(error)).ok()?;
                after.is_some_and(|after| position().is_some_and(|position| position <= *after))
            });
            failure?;
            let mut head = self.head(at, first)?;
            // The search stops early at a row that cannot be read.
            while let Some(Reverse((_, _, row))) =
                head.take_if(|Reverse((position, ..))| Some(&*position) <= after)
            {
                head = self.head(at, row + 1)?;
            }
            heads.extend(head);
        }
        Ok(Merged { scanned: self, heads })
    }

    pub(super) fn count(&self, measures: &[Measure]) -> Result<Counted, StoreError> {
        let mut counts = Vec::from_iter(self.runs.iter().map(|run| vec![0; run.scan.cells_count()]));
        if self.view.is_distinct() {
            for (run, counts) in self.runs.iter().zip(&mut counts) {
                let rows = run.scan.rows.iter().filter(|row| self.counts(run, row));
                rows.for_each(|row| counts[usize::from(row.cells)] += 1);
            }
        } else {
            let mut merged = self.after(None)?;
            while let Some((_, run, row)) = merged.pop(|_| {})? {
                counts[run][usize::from(row.cells)] += 1;
            }
        }
        let mut tally = Ok(Tally::default());
        for (run, counts) in self.runs.iter().zip(counts) {
            for (at, count) in counts.into_iter().enumerate().filter(|&(_, count)| count > 0) {
                let Ok(sums) = &mut tally else { break };
                if let Err(refusal) = sums.add(&run.scan.cells(at)?, measures, count) {
                    tally = Err(refusal);
                }
            }
        }
        let publishers = BTreeSet::from_iter(self.runs.iter().flat_map(|run| &run.scan.publishers).copied());
        Ok(Counted { tally, publishers, undecided: self.is_undecided() })
    }

    pub(super) fn rows(&self, after: Option<DocumentId>) -> Result<Rows, StoreError> {
        let mut merged = self.after(after.map(|id| Position::new(Bytes::new(), id)).as_ref())?;
        let mut rows = Rows::default();
        let mut places = BTreeMap::new();
        let mut bytes = 0;
        while let Some((Position { scored, .. }, run, row)) = merged.pop(|_| {})? {
            let scan = &self.runs[run].scan;
            let encoded = scan.encoded_cells(row.cells.into());
            let place = *places.entry(encoded).or_insert(rows.cells.len());
            if place == rows.cells.len() {
                rows.cells.push(scan.cells(row.cells.into())?);
                bytes += encoded.len();
            }
            rows.hits.push((short_id(scored.id), place as u32));
            bytes += size_of_val(&rows.hits[0]);
            if bytes >= REPLY_BYTES {
                rows.through = Some(scored.id);
                break;
            }
        }
        Ok(Rows { undecided: self.is_undecided(), ..rows })
    }
}

pub(super) struct Merged<'s> {
    scanned: &'s Scanned<'s>,
    heads: BinaryHeap<Head>,
}

impl Merged<'_> {
    /// The next hit, with a run that has it and its row there. `found` is told of each of its entries.
    fn pop(&mut self, mut found: impl FnMut(Location)) -> Result<Option<(Position, usize, Row)>, StoreError> {
        let mut taken: Option<(Position, _, _)> = None;
        while self
            .heads
            .peek()
            .is_some_and(|Reverse((next, ..))| taken.as_ref().is_none_or(|it| it.0 == *next))
            && let Some(Reverse((position, run, at))) = self.heads.pop()
        {
            let own = &self.scanned.runs[run];
            found(Scanned::location(own, &own.scan.rows[at]));
            taken = Some((position, run, own.scan.rows[at]));
            self.heads.extend(self.scanned.head(run, at + 1)?);
        }
        Ok(taken)
    }
}

impl Iterator for Merged<'_> {
    type Item = Result<Candidate, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut locations = Vec::new();
        let taken = self.pop(|location| locations.push(location)).transpose()?;
        Some(taken.and_then(|(position, ..)| self.scanned.view.read(position, locations)))
    }
}
