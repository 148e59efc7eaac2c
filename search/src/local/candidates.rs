//! The candidates of a view by id or by score, merged from those of each segment.
//!
//! What a segment works out for a question is cached, so a later page costs only its own hits.

use std::{cmp::Reverse, collections::BinaryHeap};

use bytes::Bytes;
use netx_schemas::{encode, words::Scored};
use netx_signature::Divisor;
use netx_store::{
    StoreError, UnlessDamaged,
    segment::{Ranks, Segment, Words},
};

use super::{
    scoring::Scoring,
    view::{Candidate, Location, View},
};

/// A score and a rank, such that the greater comes first in an answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Merit(u64);

impl Merit {
    fn new(score: u64, rank: u32) -> Self {
        Self(score << 16 | u64::from(!rank as u16))
    }

    fn score(self) -> u64 {
        self.0 >> 16
    }

    fn rank(self) -> u32 {
        (!self.0 as u16).into()
    }
}

/// The documents of a segment that a filter may match. Without its index a segment is slower to query, and no less exact.
pub(super) fn divided(segment: &Segment, divisor: &Divisor) -> Result<Ranks, StoreError> {
    let ranks =
        segment.signatures.as_ref().ok_or_else(|| unindexed(segment))?.candidates(divisor, &segment.records);
    ranks.unless_damaged()?.map_or_else(|| Ranks::all(&segment.records), Ok)
}

pub(super) fn words_of(segment: &Segment) -> Result<&Words, StoreError> {
    segment.words.as_ref().ok_or_else(|| unindexed(segment))
}

fn unindexed(segment: &Segment) -> StoreError {
    segment.records.file().damaged("it has no index")
}

/// One segment's candidates that are still to come.
enum Run {
    /// With the next of them.
    ById(Ranks, Option<u32>),
    /// For a first page, which is mostly the only one.
    Unsorted(BinaryHeap<Merit>),
    /// Best first.
    Sorted(Bytes),
}

impl Run {
    fn new(
        segment: &Segment,
        divisor: Option<&Divisor>,
        scoring: Option<&Scoring>,
        after: Option<Scored>,
    ) -> Result<Self, StoreError> {
        let Segment { records, .. } = segment;
        let divided = |divisor| divided(segment, divisor);
        let first_rank = after.map(|after| records.rank_after(after.id)).transpose()?.unwrap_or(0);
        let Some(scoring) = scoring else {
            let ranks = divided(divisor.unwrap_or(&Divisor::one()))?;
            let next = ranks.first_from(first_rank);
            return Ok(Self::ById(ranks, next));
        };

        let words = words_of(segment)?;
        let merits = || {
            let scored = scoring.in_segment(words)?;
            if scored.is_empty() {
                return Ok(Vec::new());
            }
            let rank = records.ranks()?;
            let mut merits =
                Vec::from_iter(scored.into_iter().map(|(place, score)| Merit::new(score, rank(place))));
            if let Some(ranks) = divisor.map(divided).transpose()? {
                merits.retain(|merit| ranks.contains(merit.rank()));
            }
            Ok::<_, StoreError>(merits)
        };
        let Some(after) = after else { return Ok(Self::Unsorted(merits()?.into())) };
        let sorted = words.file().derived(&blake3::hash(&encode(&(scoring, divisor))), || {
            let mut merits = merits()?;
            merits.sort_unstable_by_key(|&merit| Reverse(merit));
            Ok(merits.into_iter().flat_map(|merit| merit.0.to_le_bytes()).collect())
        })?;
        let is_past = |&merit: &[u8; 8]| {
            let merit = Merit(u64::from_le_bytes(merit));
            (Reverse(merit.score()), merit.rank()) < (Reverse(after.score), first_rank)
        };
        Ok(Self::Sorted(sorted.slice(8 * sorted.as_chunks().0.partition_point(is_past)..)))
    }

    fn peek(&self) -> Option<Merit> {
        match self {
            Self::ById(_, next) => next.map(|rank| Merit::new(0, rank)),
            Self::Unsorted(merits) => merits.peek().copied(),
            Self::Sorted(merits) => merits.first_chunk().map(|&merit| Merit(u64::from_le_bytes(merit))),
        }
    }

    fn pop(&mut self) -> Option<Merit> {
        let first = self.peek()?;
        match self {
            Self::ById(ranks, next) => *next = ranks.first_from(first.rank() + 1),
            Self::Unsorted(merits) => _ = merits.pop(),
            Self::Sorted(merits) => *merits = merits.slice(8..),
        }
        Some(first)
    }
}

/// An id is looked up only when its score is the best that is left.
pub(super) struct Candidates<'v> {
    view: &'v View,
    /// One for each part that can be read.
    runs: Vec<Option<Run>>,
    /// The score of each part's next candidate, unless that is among the `firsts`.
    waiting: BinaryHeap<(u64, usize)>,
    firsts: BinaryHeap<Reverse<(Scored, Location)>>,
}

impl<'v> Candidates<'v> {
    pub(super) fn new(
        view: &'v View,
        divisor: Option<&Divisor>,
        scoring: Option<&Scoring>,
        after: Option<Scored>,
    ) -> Result<Self, StoreError> {
        let runs = view.parts.iter().map(|part| {
            let segment = part.segment();
            if scoring.is_some() && segment.records.file().is_damaged() {
                // Its words may have been indexed since, without those of the damaged blocks.
                view.readable(segment.records.file().verify())?;
            }
            view.readable(Run::new(segment, divisor, scoring, after))
        });
        let open = view.tail.iter().enumerate().filter_map(|(at, document)| {
            let score = scoring.map_or(Some(0), |scoring| scoring.of_document(document.words()))?;
            let scored = Scored { id: document.id, score };
            (Some(scored) > after).then_some(Reverse((scored, Location::Tail(at))))
        });
        let mut candidates = Self {
            view,
            runs: runs.collect::<Result<_, _>>()?,
            waiting: BinaryHeap::new(),
            firsts: open.collect(),
        };
        (0..view.parts.len()).for_each(|part| candidates.queue(part));
        Ok(candidates)
    }

    fn queue(&mut self, part: usize) {
        self.waiting.extend(self.runs[part].as_ref().and_then(Run::peek).map(|merit| (merit.score(), part)));
    }

    fn peek(&mut self) -> Result<Option<(Scored, Location)>, StoreError> {
        while let Some(&(score, part)) = self.waiting.peek()
            && self.firsts.peek().is_none_or(|Reverse((best, _))| score >= best.score)
        {
            self.waiting.pop();
            if let Some(merit) = self.runs[part].as_mut().and_then(Run::pop) {
                match self.view.readable(self.view.parts[part].segment().records.row(merit.rank()))? {
                    Some((id, place)) => {
                        self.firsts.push(Reverse((Scored { id, score }, Location::Sealed { part, place })))
                    }
                    None => self.queue(part),
                }
            }
        }
        Ok(self.firsts.peek().map(|first| first.0))
    }

    /// The next document, with all its entries.
    fn take(&mut self) -> Result<Option<Candidate>, StoreError> {
        let Some((scored, _)) = self.peek()? else { return Ok(None) };
        let mut locations = Vec::new();
        while let Some((_, location)) = self.peek()?.filter(|&(next, _)| next == scored) {
            self.firsts.pop();
            locations.push(location);
            if let Location::Sealed { part, .. } = location {
                self.queue(part);
            }
        }
        self.view.read(scored.into(), locations).map(Some)
    }
}

impl Iterator for Candidates<'_> {
    type Item = Result<Candidate, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take().transpose()
    }
}
