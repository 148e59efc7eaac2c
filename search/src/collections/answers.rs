//! What a holder answers about its parts. It ranks and checks in one request, so a search takes two round trips.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::StoreError;
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Count, Finding, PartId, Pick, Seek, Sought},
    words::{Scale, Scored},
};
use netx_signature::FilterSignature;
use netx_xpath::words::Query;
use tokio::task::coop::consume_budget;

use super::{
    Collections,
    part::{Reader, Row},
    shelf::not_held,
};
use crate::{
    judge::{Effort, Judge, invalid},
    words::evaluate,
};

/// A part's candidates, best first and then by number, which is by id.
type Candidates = BinaryHeap<(u64, Reverse<u32>)>;

fn candidates(
    reader: &Reader,
    keywords: Option<(&Query, &[Scale])>,
    filter: Option<&FilterSignature>,
    after: Option<Scored>,
) -> Result<Candidates, StoreError> {
    let documents = reader.header.totals.documents as u32;
    let divided = filter.map(|filter| filter.candidates(documents, |key| reader.listed(key))).transpose()?;
    let mut scored: Vec<_> = match keywords {
        None => divided.into_iter().flatten().map(|number| (0, Reverse(number))).collect(),
        Some((query, scales)) => {
            let may_match =
                |number: &u32| divided.as_ref().is_none_or(|all| all.binary_search(number).is_ok());
            let found = evaluate(query, scales, |word| reader.postings(word))?.into_iter();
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

/// The candidates of several parts in one order. An id is looked up only when its score is the best that is left.
#[derive(Default)]
struct Merge {
    parts: Vec<(Reader, Candidates)>,
    /// The score of each part's next candidate, unless that is among the `firsts`.
    waiting: BinaryHeap<(u64, usize)>,
    firsts: BinaryHeap<Reverse<(Scored, usize, Row)>>,
}

impl Merge {
    fn add(&mut self, reader: Reader, candidates: Candidates) {
        self.parts.push((reader, candidates));
        self.queue(self.parts.len() - 1);
    }

    fn queue(&mut self, place: usize) {
        self.waiting.extend(self.parts[place].1.peek().map(|&(score, _)| (score, place)));
    }

    fn next(&mut self) -> Result<Option<(Scored, &Reader, Row)>, StoreError> {
        while let Some(&(score, place)) = self.waiting.peek()
            && self.firsts.peek().is_none_or(|Reverse((best, ..))| score >= best.score)
        {
            self.waiting.pop();
            let (reader, candidates) = &mut self.parts[place];
            let row = candidates.pop().map(|(_, Reverse(number))| reader.row(number)).transpose()?;
            self.firsts.extend(row.map(|row| Reverse((Scored { id: row.id, score }, place, row))));
        }
        let Some(Reverse((scored, place, row))) = self.firsts.pop() else { return Ok(None) };
        self.queue(place);
        Ok(Some((scored, &self.parts[place].0, row)))
    }
}

impl Collections {
    fn readers(&self, mut parts: Vec<PartId>) -> Result<Vec<Reader>, Refusal> {
        parts.sort_unstable();
        parts.dedup();
        parts.into_iter().map(|part| self.reader(part).ok_or_else(not_held)).collect()
    }

    pub(super) async fn answer_count(self: Arc<Self>, _: NodeId, count: Count) -> Result<Vec<u64>, Refusal> {
        let query = Query::parse(&count.query, &self.limits).map_err(invalid)?;
        let mut sums = vec![0; query.words().len()];
        for reader in self.readers(count.parts)? {
            for (sum, &(word, _)) in sums.iter_mut().zip(query.words()) {
                *sum += reader.count(word)?;
                consume_budget().await;
            }
        }
        Ok(sums)
    }

    pub(super) async fn answer_seek(self: Arc<Self>, _: NodeId, seek: Seek) -> Result<Sought, Refusal> {
        let (query, scales) = seek.keywords.unzip();
        let judge = Judge::new(&self.overlay, self.limits, seek.filter.as_ref(), query.as_deref())?;
        let keywords = judge.query.as_ref().zip(scales.as_deref());
        if keywords.is_some_and(|(query, scales)| query.words().len() != scales.len()) {
            return Err(Refusal::Invalid("a word has no scale".into()));
        }
        let (filter, mut merge) = (judge.filter.as_ref().map(FilterSignature::of), Merge::default());
        for reader in self.readers(seek.parts)? {
            let candidates = candidates(&reader, keywords, filter.as_ref(), seek.after)?;
            merge.add(reader, candidates);
            consume_budget().await;
        }

        let (mut sought, mut effort, mut distinct) = (Sought::default(), Effort::default(), 0);
        while let Some((scored, reader, row)) = merge.next()? {
            // The same document in another collection is not to be cut off from this one.
            if sought.through.is_some_and(|last| last != scored)
                && (distinct >= seek.limit || effort.is_spent())
            {
                return Ok(Sought { undecided: effort.overruns > 0, ..sought });
            }
            let (part, item, is_new) =
                (reader.part, reader.item(row)?, sought.through.replace(scored) != Some(scored));
            if let Some(snippet) = judge.decide(&item.bytes, reader.added_us, &mut effort).await {
                let finding = Finding { scored, part, source: item.source, snippet };
                effort.note_reply(&finding);
                distinct += usize::from(is_new);
                sought.hits.push(finding);
            }
        }
        Ok(Sought { through: None, undecided: effort.overruns > 0, ..sought })
    }

    pub(super) async fn answer_pick(
        self: Arc<Self>,
        _: NodeId,
        pick: Pick,
    ) -> Result<Option<Bytes>, Refusal> {
        for reader in self.readers(pick.parts)? {
            let Some(number) = reader.count_through(pick.id)?.checked_sub(1) else { continue };
            let row = reader.row(number)?;
            if row.id == pick.id {
                return Ok(Some(reader.item(row)?.bytes));
            }
            consume_budget().await;
        }
        Ok(None)
    }
}
