//! What a holder answers about its parts. It ranks and checks in one request, so a search takes two round trips.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::StoreError;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    collections::{Count, Finding, PartId, Pick, Seek, Sought},
    words::{Posting, Scale, Scored},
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

/// Stands for a document while it is scored, since its real id is in another block. They sort alike.
fn stand_in(number: u32) -> DocumentId {
    let mut id = [0; 32];
    id[..4].copy_from_slice(&number.to_be_bytes());
    DocumentId(id)
}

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
            let posting = |(number, (count, length))| Posting { id: stand_in(number), count, length };
            let set = evaluate(query, scales, |word| {
                Ok(reader.postings(word)?.into_iter().map(posting).collect())
            })?;
            let numbered = set.into_iter().map(|it| (it.score, u32::from_be_bytes(it.id.0.as_chunks().0[0])));
            let may_match = |number| divided.as_ref().is_none_or(|all| all.binary_search(&number).is_ok());
            numbered
                .filter(|&(_, number)| may_match(number))
                .map(|(score, number)| (score, Reverse(number)))
                .collect()
        }
    };
    if let Some(after) = after.filter(|_| !scored.is_empty()) {
        let first = (after.score, Reverse(reader.count_through(after.id)?));
        scored.retain(|&candidate| candidate <= first);
    }
    Ok(scored.into())
}

/// The candidates of several parts in one order. Only the first of each has its id looked up.
#[derive(Default)]
struct Merge {
    parts: Vec<(Reader, Candidates)>,
    firsts: BinaryHeap<Reverse<(Scored, usize, Row)>>,
}

impl Merge {
    fn add(&mut self, reader: Reader, candidates: Candidates) -> Result<(), StoreError> {
        self.parts.push((reader, candidates));
        self.advance(self.parts.len() - 1)
    }

    fn advance(&mut self, place: usize) -> Result<(), StoreError> {
        let (reader, candidates) = &mut self.parts[place];
        if let Some((score, Reverse(number))) = candidates.pop() {
            let row = reader.row(number)?;
            self.firsts.push(Reverse((Scored { id: row.id, score }, place, row)));
        }
        Ok(())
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
            merge.add(reader, candidates)?;
            consume_budget().await;
        }

        let (mut sought, mut effort, mut distinct) = (Sought::default(), Effort::default(), 0);
        while let Some(Reverse((scored, place, row))) = merge.firsts.pop() {
            // The same document in another collection is not to be cut off from this one.
            if sought.through.is_some_and(|last| last != scored)
                && (distinct >= seek.limit || effort.is_spent())
            {
                return Ok(Sought { undecided: effort.overruns > 0, ..sought });
            }
            let reader = &merge.parts[place].0;
            let (part, item, is_new) =
                (reader.part, reader.item(row)?, sought.through.replace(scored) != Some(scored));
            if let Some(snippet) = judge.decide(&item.bytes, reader.added_us, &mut effort).await {
                let finding = Finding { scored, part, source: item.source, snippet };
                effort.note_reply(&finding);
                distinct += usize::from(is_new);
                sought.hits.push(finding);
            }
            merge.advance(place)?;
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
