//! What a holder answers about its segments. It ranks and checks in one request, so a search takes two round trips.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use bytes::Bytes;
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Count, FetchFromSegments, SearchSegments, SegmentHit, SegmentHits, SegmentId},
    words::{Scored, TermWeight},
};
use netx_signature::FilterSignature;
use netx_store::StoreError;
use netx_xpath::words::Query;
use tokio::task::coop::consume_budget;

use super::{
    Collections,
    local::not_held,
    segment::{Reader, Row},
};
use crate::{
    verifier::{Effort, Verifier, invalid},
    words::evaluate,
};

/// A segment's candidates, best first and then by number, which is by id.
type Candidates = BinaryHeap<(u64, Reverse<u32>)>;

fn candidates(
    reader: &Reader,
    keywords: Option<(&Query, &[TermWeight])>,
    filter: Option<&FilterSignature>,
    after: Option<Scored>,
) -> Result<Candidates, StoreError> {
    let documents = reader.header.totals.documents as u32;
    let divided = filter.map(|filter| filter.candidates(documents, |key| reader.listed(key))).transpose()?;
    let mut scored: Vec<_> = match keywords {
        None => divided.into_iter().flatten().map(|number| (0, Reverse(number))).collect(),
        Some((query, term_weights)) => {
            let may_match =
                |number: &u32| divided.as_ref().is_none_or(|all| all.binary_search(number).is_ok());
            let found = evaluate(query, term_weights, |word| reader.postings(word))?.into_iter();
            found
                .filter(|(number, _)| may_match(number))
                .map(|(number, score)| (score, Reverse(number)))
                .collect()
        }
    };
    if let Some(after) = after.filter(|_| !scored.is_empty()) {
        let first = (after.score, Reverse(reader.count_through(after.id)?));
        scored.retain(|&candidate| candidate <= first);
    }
    Ok(scored.into())
}

/// The candidates of several segments in one order. An id is looked up only when its score is the best that is left.
#[derive(Default)]
struct Merge {
    segments: Vec<(Reader, Candidates)>,
    /// The score of each segment's next candidate, unless that is among the `firsts`.
    waiting: BinaryHeap<(u64, usize)>,
    firsts: BinaryHeap<Reverse<(Scored, usize, Row)>>,
}

impl Merge {
    fn add(&mut self, reader: Reader, candidates: Candidates) {
        self.segments.push((reader, candidates));
        self.queue(self.segments.len() - 1);
    }

    fn queue(&mut self, place: usize) {
        self.waiting.extend(self.segments[place].1.peek().map(|&(score, _)| (score, place)));
    }

    fn next(&mut self) -> Result<Option<(Scored, &Reader, Row)>, StoreError> {
        while let Some(&(score, place)) = self.waiting.peek()
            && self.firsts.peek().is_none_or(|Reverse((best, ..))| score >= best.score)
        {
            self.waiting.pop();
            let (reader, candidates) = &mut self.segments[place];
            let row = candidates.pop().map(|(_, Reverse(number))| reader.row(number)).transpose()?;
            self.firsts.extend(row.map(|row| Reverse((Scored { id: row.id, score }, place, row))));
        }
        let Some(Reverse((scored, place, row))) = self.firsts.pop() else { return Ok(None) };
        self.queue(place);
        Ok(Some((scored, &self.segments[place].0, row)))
    }
}

impl Collections {
    fn readers(&self, mut segments: Vec<SegmentId>) -> Result<Vec<Reader>, Refusal> {
        segments.sort_unstable();
        segments.dedup();
        segments.into_iter().map(|segment| self.reader(segment).ok_or_else(not_held)).collect()
    }

    pub(super) async fn answer_count(self: Arc<Self>, _: NodeId, count: Count) -> Result<Vec<u64>, Refusal> {
        let query = Query::parse(&count.query, &self.limits).map_err(invalid)?;
        let mut sums = vec![0; query.words().len()];
        for reader in self.readers(count.segments)? {
            for (sum, &(word, _)) in sums.iter_mut().zip(query.words()) {
                *sum += reader.count(word)?;
                consume_budget().await;
            }
        }
        Ok(sums)
    }

    pub(super) async fn answer_search(
        self: Arc<Self>,
        _: NodeId,
        search_segments: SearchSegments,
    ) -> Result<SegmentHits, Refusal> {
        let (query, term_weights) = search_segments.keywords.unzip();
        let verifier =
            Verifier::new(&self.blocking, self.limits, search_segments.filter.as_ref(), query.as_deref())?;
        let keywords = verifier.query.as_ref().zip(term_weights.as_deref());
        if keywords.is_some_and(|(query, term_weights)| query.words().len() != term_weights.len()) {
            return Err(Refusal::Invalid("a word has no scale".into()));
        }
        let filter = verifier.filter.as_ref().map(FilterSignature::of);
        let mut merge = Merge::default();
        for reader in self.readers(search_segments.segments)? {
            let candidates = candidates(&reader, keywords, filter.as_ref(), search_segments.after)?;
            merge.add(reader, candidates);
            consume_budget().await;
        }

        let mut found = SegmentHits::default();
        let mut effort = Effort::default();
        let mut distinct = 0;
        while let Some((scored, reader, row)) = merge.next()? {
            // The same document in another collection is not to be cut off from this one.
            if found.through.is_some_and(|last| last != scored)
                && (distinct >= search_segments.limit || effort.is_spent())
            {
                return Ok(SegmentHits { undecided: effort.overruns > 0, ..found });
            }
            let segment = reader.segment;
            let item = reader.item(row)?;
            let is_new = found.through.replace(scored) != Some(scored);
            if let Some(snippet) = verifier.decide(&item.bytes, reader.added_us, &mut effort).await {
                let hit = SegmentHit { scored, segment, source: item.source, snippet };
                effort.note_reply(&hit);
                distinct += usize::from(is_new);
                found.hits.push(hit);
            }
        }
        Ok(SegmentHits { through: None, undecided: effort.overruns > 0, ..found })
    }

    pub(super) async fn answer_fetch(
        self: Arc<Self>,
        _: NodeId,
        fetch_document: FetchFromSegments,
    ) -> Result<Option<Bytes>, Refusal> {
        for reader in self.readers(fetch_document.segments)? {
            let Some(number) = reader.count_through(fetch_document.id)?.checked_sub(1) else { continue };
            let row = reader.row(number)?;
            if row.id == fetch_document.id {
                return Ok(Some(reader.item(row)?.bytes));
            }
            consume_budget().await;
        }
        Ok(None)
    }
}
