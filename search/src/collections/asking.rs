//! Putting a question to one holder of each segment, and merging the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures::future::join_all;
use netx_schemas::{
    DocumentId, NodeId,
    call::Call,
    collections::{Count, FetchFromSegments, SearchSegments, SegmentHit, SegmentHits, SegmentId},
    pull::Hit,
    words::{Scored, Totals},
};

use super::{Collections, Segment};
use crate::{Scope, hits::Hits};

impl Collections {
    /// The segments that a query is about.
    pub(crate) async fn within(self: &Arc<Self>, scope: &Scope) -> Vec<Segment> {
        let is_named = |name: &String| scope.collection.as_ref().is_none_or(|wanted| wanted == name);
        let mut segments =
            self.segments(|manifest| is_named(&manifest.collection) && manifest.has(&scope.labels)).await;
        segments.retain(|segment| !self.node.shuns(segment.owner));
        segments
    }

    /// This node if it can, and otherwise a holder that depends on the segment, so that they share the work.
    fn holder(&self, segment: &Segment, failed: &BTreeSet<NodeId>) -> Option<NodeId> {
        let able =
            segment.holders.iter().copied().filter(|it| !failed.contains(it) && !self.rpc.is_absent(*it));
        able.min_by_key(|&holder| (holder != self.id, self.node.shuns(holder), holder.0[0] ^ segment.id.0[0]))
    }

    /// The replies, and whether each segment was answered for. One holder's segments go to others if it fails.
    async fn ask<C: Call>(
        &self,
        segments: &[Segment],
        call: impl Fn(Vec<SegmentId>) -> C,
    ) -> (Vec<C::Reply>, bool) {
        let mut replies = Vec::new();
        let mut failed = BTreeSet::new();
        let mut complete = true;
        let mut left = Vec::from_iter(segments);
        while !left.is_empty() {
            let mut by_holder: BTreeMap<_, Vec<_>> = BTreeMap::new();
            left.drain(..).for_each(|segment| {
                by_holder.entry(self.holder(segment, &failed)).or_default().push(segment)
            });
            complete &= by_holder.remove(&None).is_none();
            let calls: Vec<_> = (by_holder.into_iter())
                .filter_map(|(holder, segments)| {
                    Some((holder?, call(segments.iter().map(|it| it.id).collect()), segments))
                })
                .collect();
            let outcomes = join_all(calls.iter().map(|(holder, call, _)| self.rpc.call(*holder, call))).await;
            for ((holder, _, segments), outcome) in calls.into_iter().zip(outcomes) {
                match outcome {
                    Ok(reply) => replies.push(reply),
                    Err(_) => {
                        failed.insert(holder);
                        left.extend(segments);
                    }
                }
            }
        }
        (replies, complete)
    }

    /// Adds the segments' documents to the number that have each word of a query, and to the totals.
    pub(crate) async fn count(
        &self,
        segments: &[Segment],
        query: &str,
        (sizes, totals): (&mut [u64], &mut Totals),
    ) {
        for counts in self.ask(segments, |segments| Count { segments, query: query.into() }).await.0 {
            sizes.iter_mut().zip(counts).for_each(|(size, count)| *size = size.saturating_add(count));
        }
        for (_, more) in segments.iter().filter_map(|segment| segment.manifest.index) {
            totals.documents = totals.documents.saturating_add(more.documents);
            totals.words = totals.words.saturating_add(more.words);
        }
    }

    /// At least the first `limit` hits in some segments, which are in order.
    pub(crate) async fn search_segments(
        &self,
        segments: &[Segment],
        mut search_segments: SearchSegments,
    ) -> Hits {
        let mut hits = Hits::default();
        while hits.len() < search_segments.limit {
            let (mut replies, complete) =
                self.ask(segments, |segments| SearchSegments { segments, ..search_segments.clone() }).await;
            let is_stuck =
                |reply: &mut SegmentHits| reply.through.is_some() && reply.through <= search_segments.after;
            let any_stuck = replies.extract_if(.., is_stuck).count() > 0;
            hits.complete &= complete && !any_stuck && replies.iter().all(|reply| !reply.undecided);
            let through = replies.iter().filter_map(|reply| reply.through).min();
            let is_in_turn = |scored: Scored| {
                Some(scored) > search_segments.after && through.is_none_or(|last| scored <= last)
            };
            for SegmentHit { scored, segment, source, snippet } in
                replies.into_iter().flat_map(|reply| reply.hits)
            {
                if let Ok(place) = segments.binary_search_by_key(&segment, |segment| segment.id)
                    && is_in_turn(scored)
                {
                    let Segment { owner, manifest, .. } = &segments[place];
                    let meta = manifest.meta.clone();
                    let collection = Some(manifest.collection.clone());
                    hits.add(
                        scored,
                        Hit { id: scored.id, publishers: vec![*owner], source, meta, collection },
                        snippet,
                    );
                }
            }
            search_segments.after = through;
            if through.is_none() {
                break;
            }
        }
        hits
    }

    /// A document from any collection, and whether each finished segment was looked in.
    pub(crate) async fn fetch_document(self: &Arc<Self>, id: DocumentId) -> (Option<Bytes>, bool) {
        let segments = self.segments(|manifest| manifest.index.is_some()).await;
        let (replies, complete) = self.ask(&segments, |segments| FetchFromSegments { segments, id }).await;
        (replies.into_iter().flatten().find(|bytes| DocumentId::of(bytes) == id), complete)
    }
}
