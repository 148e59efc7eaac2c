//! Who is owed a publication: those whose filters match it, and those who were sent what it corrects.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use netx_rendezvous::{Random, Rpc};
use netx_schemas::{
    DocumentId, NodeId,
    act::Links,
    delivery::{Addressees, Payload, Publication, SubscriptionId},
    membership::Right,
};
use netx_signature::Verdict;
use netx_store::{
    Batch, Store, StoreError, Table,
    documents::Mark,
    keys::{counter, key},
};
use netx_xpath::Context;

use super::{
    backfill::BackfillGroup,
    log::Entry,
    mirror::{FilterVersionId, Mirror},
    publications::{LOST, Publications, Unsigned},
    slow_filters::SlowFilters,
};
use crate::{
    audiences::{self, Audiences},
    expiry::Expiry,
    inline_budget,
};

/// A publication and the nodes that are owed it.
pub(super) struct Routed {
    pub(super) number: u64,
    pub(super) payload: Payload,
    pub(super) to: Recipients,
}

impl Routed {
    /// Tells subscriptions that damage may have cost them publications.
    pub(super) fn gap(filter_versions: impl Iterator<Item = FilterVersionId>) -> Option<Self> {
        let mut to = Recipients::new();
        for (node, subscription) in filter_versions.map(FilterVersionId::subscriber) {
            to.entry(node).or_default().matched.push(subscription);
        }
        to.values_mut().for_each(tidy);
        (!to.is_empty()).then(|| Self { number: LOST, payload: Payload::default(), to })
    }
}

/// One pass over some entries of the log, for the live filter versions or for a group.
pub(super) struct Routing<'a> {
    pub(super) id: NodeId,
    pub(super) store: &'a Arc<dyn Store>,
    pub(super) rpc: &'a Rpc,
    pub(super) publications: &'a Publications,
    pub(super) random: &'a Random,
    pub(super) mirror: &'a mut Mirror,
    pub(super) group: Option<&'a mut BackfillGroup>,
    pub(super) slow_filters: &'a Arc<SlowFilters>,
    pub(super) work_max: u64,
    pub(super) retention_us: u64,
}

type Recipients = BTreeMap<NodeId, Addressees>;

impl Routing<'_> {
    /// Routes entries, and adds their audiences to a batch.
    pub(super) fn route(
        &mut self,
        entries: Vec<Entry>,
        batch: &mut Batch,
    ) -> Result<Vec<Routed>, StoreError> {
        let mut audiences = Audiences::default();
        let mut owed = Vec::with_capacity(entries.len());
        for entry in entries {
            let publication = &entry.unsigned.publication;
            let mut to = self.matching(&entry, batch)?;
            let from = publication.act.links.repeated_from.unwrap_or(0);
            let withdrawn = publication.act.withdraws.then_some(&publication.id);
            for (place, &corrected) in publication.replaces.iter().chain(withdrawn).enumerate() {
                let mut audience = self.audience(corrected, from..publication.number, &audiences)?;
                audience.retain(|&node, _| self.is_for(node, &entry));
                let barred =
                    Recipients::from_iter(audience.extract_if(.., |&node, _| !self.has_right(node, &entry)));
                if !barred.is_empty() && entry.unsigned.adopted_us.is_none() {
                    owed.extend(self.substitute(&entry, place, batch)?.map(|notice| (barred, notice)));
                }
                audience
                    .into_iter()
                    .for_each(|(node, it)| to.entry(node).or_default().matched.extend(it.matched));
            }
            if !publication.replaces.is_empty() {
                // A group may come by an earlier correction than the last.
                let last: Option<u64> = self.store.load(Table::Counters, counter::CORRECTED)?;
                batch.put(Table::Counters, counter::CORRECTED, &publication.number.max(last.unwrap_or(0)));
            }
            to.retain(|&node, _| self.is_for(node, &entry) && self.has_right(node, &entry));
            // A colleague is told even with no subscription, so that it hides its own copy.
            for (_, origin) in publication.act.links.adopted.iter().filter(|_| self.group.is_none()) {
                if !self.rpc.role(origin.publisher).is_gone() {
                    to.entry(origin.publisher).or_default();
                }
            }
            for (&node, addressees) in &mut to {
                tidy(addressees);
                if !addressees.matched.is_empty() && !publication.act.withdraws {
                    audiences.add(publication.number, node, addressees.matched.clone());
                }
            }
            if !to.is_empty() && entry.unsigned.adopted_us.is_none() {
                if !publication.replaces.is_empty() {
                    // Its originals end even if it expires or is withdrawn before it is delivered.
                    self.keep_substitute(publication, batch);
                }
                owed.push((to, entry.unsigned));
            }
        }
        audiences.write(self.random.number(), batch);
        // A node checks one signature for each batch that its documents were signed in, so those go together.
        owed.sort_by_key(|(to, _)| to.keys().next().copied());
        let (owed, unsigned): (Vec<_>, _) =
            owed.into_iter().map(|(to, it)| ((it.publication.number, to), Some(it))).unzip();
        let payloads = owed.into_iter().zip(self.publications.sign(unsigned));
        let mut routed =
            Vec::from_iter(payloads.map(|((number, to), payload)| Routed { number, payload, to }));
        routed.sort_by_key(|routed| routed.number);
        Ok(routed)
    }

    fn is_for(&self, node: NodeId, entry: &Entry) -> bool {
        let readers = &entry.unsigned.publication.to;
        let is_named = readers.is_public() || readers.admits(self.rpc.entitlements.principal(node));
        node == self.id || is_named && !self.rpc.role(node).is_gone()
    }

    /// A notice has no content to read.
    fn has_right(&self, node: NodeId, entry: &Entry) -> bool {
        let entitlement = self.rpc.entitlements.of(node);
        let may_read = |document| entitlement.require_for(Right::Read, document, entry.number()).is_ok();
        entitlement.reads_all() || entry.document.as_ref().is_none_or(may_read)
    }

    /// Who was sent a document under some numbers.
    fn audience(
        &self,
        id: DocumentId,
        numbers: Range<u64>,
        unwritten: &Audiences,
    ) -> Result<Recipients, StoreError> {
        let mut audience = Recipients::new();
        // A group comes by a correction when the same bytes may have been published again.
        for original in
            self.publications.documents.publications(id)?.into_iter().filter(|it| numbers.contains(it))
        {
            self.add_audience(&audiences::load(&**self.store, original)?, &mut audience);
            self.add_audience(&unwritten.get(original), &mut audience);
        }
        audience.values_mut().for_each(tidy);
        Ok(audience)
    }

    /// A node that may not read a correction must still learn that the original no longer stands. It is sent a notice of
    /// withdrawal, under one of the numbers that the correction left free.
    fn substitute(
        &self,
        entry: &Entry,
        place: usize,
        batch: &mut Batch,
    ) -> Result<Option<Unsigned>, StoreError> {
        let correction = &entry.unsigned.publication;
        let id = correction.replaces[place];
        let links = &correction.act.links;
        let Some(mark) = Mark::Withdrawn.unless_cited(id, links) else { return Ok(None) };
        let number = correction.number_of_notice(place);
        // A correction from format 1 left none.
        if self
            .publications
            .get(number)?
            .found()
            .is_some_and(|it| it.body.is_some() || it.publication.id != id)
        {
            return Ok(None);
        }
        let adopted = links.adopted.iter().copied().filter(|&(original, _)| original == id);
        let cited = Vec::from_iter((mark == Mark::Superseded).then_some(id));
        let notice = Unsigned::withdrawal(
            number,
            (id, Links { adopted: adopted.collect(), cited, ..Links::default() }),
        );
        self.keep_substitute(&notice.publication, batch);
        Ok(Some(notice))
    }

    /// Stores what is sent, with no body, under a number that has no document.
    fn keep_substitute(&self, publication: &Publication, batch: &mut Batch) {
        batch.put(Table::Substitutes, key(publication.number), publication);
        let expiry = Expiry::Substitute(publication.number);
        batch.put(Table::Expiries, expiry.key(publication.number.saturating_add(self.retention_us)), &expiry);
    }

    fn matching(&mut self, entry: &Entry, batch: &mut Batch) -> Result<Recipients, StoreError> {
        let mut to = Recipients::new();
        let mut costly = Vec::new();
        let Some((bytes, document)) = entry.unsigned.body.as_ref().zip(entry.document.as_ref()) else {
            return Ok(to);
        };
        if entry.unsigned.publication.act.links.repeated_from.is_some() {
            return Ok(to);
        }
        let number = entry.number();
        let full = Context::at((number / 1000).cast_signed(), self.work_max);
        let mut context = inline_budget(full, bytes);
        let mut verdicts: Vec<_> = match self.group.as_deref() {
            Some(BackfillGroup { verdict: Some((decided, verdict)), members, .. }) if *decided == number => {
                context = full;
                members.iter().filter_map(|member| Some((member.id, (*verdict)?))).collect()
            }
            Some(group) => group.matcher.matches(document, &context),
            None => self.mirror.live.matches(document, &context),
        };
        let Unsigned { publication, adopted_us, is_hidden, .. } = &entry.unsigned;
        if adopted_us.is_some() && self.group.is_none() {
            verdicts.extend(
                self.mirror.match_ended(document, &context)?.into_iter().map(|id| (id, Verdict::Match)),
            );
        }
        for (filter_version, verdict) in verdicts {
            let owed = match *adopted_us {
                Some(stored_us) => {
                    self.mirror.was_owed(filter_version, publication, stored_us)?.then_some(verdict)
                }
                None if *is_hidden && self.mirror.is_replay(filter_version, number) => None,
                None if self.group.is_none() && self.mirror.is_unqualified(filter_version) => Some(verdict),
                None => self.mirror.owed(filter_version, publication, verdict),
            };
            let Some(owed) = owed else { continue };
            if verdict == Verdict::Overrun && context != full {
                let node = filter_version.node;
                costly.extend(
                    (self.is_for(node, entry) && self.has_right(node, entry)).then_some(filter_version),
                );
                continue;
            }
            let Addressees { matched, overrun } = to.entry(filter_version.node).or_default();
            (if owed == Verdict::Match { matched } else { overrun })
                .push(SubscriptionId(filter_version.subscription));
        }
        if !costly.is_empty() {
            let suspend = |&filter_version| self.mirror.suspend(filter_version, number, batch).transpose();
            let filter_versions = match &mut self.group {
                Some(group) => group.remove(&costly),
                None => costly.iter().filter_map(suspend).collect::<Result<_, _>>()?,
            };
            self.slow_filters.enqueue(number, full, filter_versions);
        }
        Ok(to)
    }

    /// A node whose subscriptions are gone is still told, without the document, since it may keep the original.
    fn add_audience(&self, audience: &[(NodeId, Vec<SubscriptionId>)], to: &mut Recipients) {
        for &(node, ref subscriptions) in audience {
            let concerns = |id: &&_| match &self.group {
                Some(group) => group.subscriptions.contains(&(node, **id)),
                None => !self.mirror.lagging.contains(&(node, **id)),
            };
            for &subscription in subscriptions.iter().filter(concerns) {
                let matched = &mut to.entry(node).or_default().matched;
                matched.extend(self.mirror.has(node, subscription).then_some(subscription));
            }
        }
    }
}

fn tidy(Addressees { matched, overrun }: &mut Addressees) {
    matched.sort_unstable();
    matched.dedup();
    overrun.dedup();
    overrun.retain(|subscription| matched.binary_search(subscription).is_err());
}
