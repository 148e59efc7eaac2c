//! Who is owed a publication: those whose filters match it, and those who were sent what it corrects.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{Random, Rpc};
use netx_schemas::{
    NodeId,
    delivery::{Addressees, Payload, SubscriptionId},
};
use netx_signature::Verdict;
use netx_store::{Batch, Store, StoreError, Table, keys::counter};
use netx_xpath::Context;

use super::{
    backfill::BackfillGroup,
    log::Entry,
    mirror::{FilterVersionId, Mirror},
    publications::{LOST, Publications},
    slow_filters::SlowFilters,
};
use crate::{
    audiences::{self, Audiences},
    inline_budget,
};

/// A publication and the nodes that are owed it.
pub(super) struct Routed {
    pub(super) number: u64,
    pub(super) payload: Payload,
    pub(super) to: BTreeMap<NodeId, Addressees>,
}

impl Routed {
    /// Tells subscriptions that damage may have cost them publications.
    pub(super) fn gap(filter_versions: impl Iterator<Item = FilterVersionId>) -> Option<Self> {
        let mut to = BTreeMap::<NodeId, Addressees>::new();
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
}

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
            for &corrected in
                publication.replaces.iter().chain(publication.withdraws.then_some(&publication.id))
            {
                // A group comes by a correction when the same bytes may have been published again.
                let originals = self.publications.documents.publications(corrected)?.into_iter();
                for original in originals.filter(|&original| original < publication.number) {
                    self.add_audience(&audiences::load(&**self.store, original)?, &mut to);
                    self.add_audience(&audiences.get(original), &mut to);
                }
            }
            if !publication.replaces.is_empty() {
                // A group may come by an earlier correction than the last.
                let last: Option<u64> = self.store.load(Table::Counters, counter::CORRECTED)?;
                batch.put(Table::Counters, counter::CORRECTED, &publication.number.max(last.unwrap_or(0)));
            }
            to.retain(|&node, _| self.may_read(node, &entry));
            for (&node, addressees) in &mut to {
                tidy(addressees);
                if !addressees.matched.is_empty() && !publication.withdraws {
                    audiences.add(publication.number, node, addressees.matched.clone());
                }
            }
            if !to.is_empty() {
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

    fn may_read(&self, node: NodeId, entry: &Entry) -> bool {
        node == self.id || entry.unsigned.publication.to.admits(node) && !self.rpc.role(node).is_gone()
    }

    fn matching(
        &mut self,
        entry: &Entry,
        batch: &mut Batch,
    ) -> Result<BTreeMap<NodeId, Addressees>, StoreError> {
        let mut to = BTreeMap::<NodeId, Addressees>::new();
        let mut costly = Vec::new();
        let Some((bytes, document)) = entry.unsigned.body.as_ref().zip(entry.document.as_ref()) else {
            return Ok(to);
        };
        let number = entry.number();
        let full = Context { published_ms: (number / 1000).cast_signed(), work_max: self.work_max };
        let mut context = inline_budget(full, bytes);
        let verdicts = match self.group.as_deref() {
            Some(BackfillGroup { verdict: Some((decided, verdict)), members, .. }) if *decided == number => {
                context = full;
                members.iter().filter_map(|member| Some((member.id, (*verdict)?))).collect()
            }
            Some(group) => group.matcher.matches(document, &context),
            None => self.mirror.live.matches(document, &context),
        };
        for (filter_version, verdict) in verdicts {
            let Some(owed) = self.mirror.owed(filter_version, number, verdict) else { continue };
            if verdict == Verdict::Overrun && context != full {
                costly.extend(self.may_read(filter_version.node, entry).then_some(filter_version));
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
    fn add_audience(
        &self,
        audience: &[(NodeId, Vec<SubscriptionId>)],
        to: &mut BTreeMap<NodeId, Addressees>,
    ) {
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
