//! Putting a question to one holder of each part, and merging the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures::future::join_all;
use netx_schemas::{
    DocumentId, NodeId,
    call::Call,
    collections::{Count, Finding, PartId, Pick, Seek, Sought},
    pull::Hit,
    words::{Scored, Totals},
};

use super::{Collections, Part};
use crate::{Scope, hits::Hits};

impl Collections {
    /// The parts that a query is about.
    pub(crate) async fn within(self: &Arc<Self>, scope: &Scope) -> Vec<Part> {
        let is_named = |name: &String| scope.collection.as_ref().is_none_or(|wanted| wanted == name);
        let mut parts = self.parts(|offer| is_named(&offer.collection) && offer.has(&scope.labels)).await;
        parts.retain(|part| !self.node.shuns(part.owner));
        parts
    }

    /// This node if it can, and otherwise a holder that depends on the part, so that they share the work.
    fn holder(&self, part: &Part, failed: &BTreeSet<NodeId>) -> Option<NodeId> {
        let able =
            part.holders.iter().copied().filter(|it| !failed.contains(it) && !self.overlay.is_absent(*it));
        able.min_by_key(|&holder| {
            (holder != self.overlay.id, self.node.shuns(holder), holder.0[0] ^ part.id.0[0])
        })
    }

    /// The replies, and whether each part was answered for. One holder's parts go to others if it fails.
    async fn ask<C: Call>(&self, parts: &[Part], call: impl Fn(Vec<PartId>) -> C) -> (Vec<C::Reply>, bool) {
        let (mut replies, mut failed, mut complete) = (Vec::new(), BTreeSet::new(), true);
        let mut left = Vec::from_iter(parts);
        while !left.is_empty() {
            let mut by_holder: BTreeMap<_, Vec<_>> = BTreeMap::new();
            left.drain(..)
                .for_each(|part| by_holder.entry(self.holder(part, &failed)).or_default().push(part));
            complete &= by_holder.remove(&None).is_none();
            let calls: Vec<_> = (by_holder.into_iter())
                .filter_map(|(holder, parts)| {
                    Some((holder?, call(parts.iter().map(|it| it.id).collect()), parts))
                })
                .collect();
            let outcomes =
                join_all(calls.iter().map(|(holder, call, _)| self.overlay.call(*holder, call))).await;
            for ((holder, _, parts), outcome) in calls.into_iter().zip(outcomes) {
                match outcome {
                    Ok(reply) => replies.push(reply),
                    Err(_) => {
                        failed.insert(holder);
                        left.extend(parts);
                    }
                }
            }
        }
        (replies, complete)
    }

    /// Adds the parts' documents to the number that have each word of a query, and to the totals.
    pub(crate) async fn count(
        &self,
        parts: &[Part],
        query: &str,
        (sizes, totals): (&mut [u64], &mut Totals),
    ) {
        for counts in self.ask(parts, |parts| Count { parts, query: query.into() }).await.0 {
            sizes.iter_mut().zip(counts).for_each(|(size, count)| *size = size.saturating_add(count));
        }
        for (_, more) in parts.iter().filter_map(|part| part.offer.index) {
            totals.documents = totals.documents.saturating_add(more.documents);
            totals.words = totals.words.saturating_add(more.words);
        }
    }

    /// At least the first `seek.limit` hits in some parts, which are in order.
    pub(crate) async fn seek(&self, parts: &[Part], mut seek: Seek) -> Hits {
        let mut hits = Hits::default();
        while hits.len() < seek.limit {
            let (mut replies, complete) = self.ask(parts, |parts| Seek { parts, ..seek.clone() }).await;
            let is_stuck = |reply: &mut Sought| reply.through.is_some() && reply.through <= seek.after;
            let any_stuck = replies.extract_if(.., is_stuck).count() > 0;
            hits.complete &= complete && !any_stuck && replies.iter().all(|reply| !reply.undecided);
            let through = replies.iter().filter_map(|reply| reply.through).min();
            let is_in_turn =
                |scored: Scored| Some(scored) > seek.after && through.is_none_or(|last| scored <= last);
            for Finding { scored, part, source, snippet } in replies.into_iter().flat_map(|reply| reply.hits)
            {
                if let Ok(place) = parts.binary_search_by_key(&part, |part| part.id)
                    && is_in_turn(scored)
                {
                    let Part { owner, offer, .. } = &parts[place];
                    let (meta, collection) = (offer.meta.clone(), Some(offer.collection.clone()));
                    hits.add(
                        scored,
                        Hit { id: scored.id, publishers: vec![*owner], source, meta, collection },
                        snippet,
                    );
                }
            }
            seek.after = through;
            if through.is_none() {
                break;
            }
        }
        hits
    }

    /// A document from any collection, and whether each finished part was looked in.
    pub(crate) async fn pick(self: &Arc<Self>, id: DocumentId) -> (Option<Bytes>, bool) {
        let parts = self.parts(|offer| offer.index.is_some()).await;
        let (replies, complete) = self.ask(&parts, |parts| Pick { parts, id }).await;
        (replies.into_iter().flatten().find(|bytes| DocumentId::of(bytes) == id), complete)
    }
}
