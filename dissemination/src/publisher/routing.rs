//! Who is owed a publication: those whose filters match it, and those who were sent what it corrects.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{Batch, Overlay, StoreError};
use netx_schemas::{
    DocumentId, NodeId, Table,
    delivery::{Addressees, Load, SubscriptionId},
};
use netx_signature::Verdict;
use netx_xpath::Context;

use super::{appeals::Appeals, backfill::Cohort, log::Entry, mirror::Mirror};
use crate::{holdings::Audience, keys::key, quick_look};

/// A publication and the nodes that are owed it.
pub(super) struct Routed {
    pub(super) number: u64,
    pub(super) load: Load,
    pub(super) to: BTreeMap<NodeId, Addressees>,
}

/// One pass over some entries of the log, for the live terms or for a cohort.
pub(super) struct Routing<'a> {
    pub(super) overlay: &'a Overlay,
    pub(super) mirror: &'a mut Mirror,
    pub(super) cohort: Option<&'a mut Cohort>,
    pub(super) appeals: &'a Arc<Appeals>,
    pub(super) work_max: u64,
}

impl Routing<'_> {
    /// Routes entries, and adds their audiences to a batch.
    pub(super) fn route(
        &mut self,
        entries: Vec<Entry>,
        batch: &mut Batch,
    ) -> Result<Vec<Routed>, StoreError> {
        let pass = u64::from_le_bytes(self.overlay.random());
        let mut unwritten: BTreeMap<DocumentId, Audience> = BTreeMap::new();
        let mut routed = Vec::with_capacity(entries.len());
        for entry in entries {
            let (publication, mut to) = (&entry.publication.content, self.matching(&entry, batch)?);
            for corrected in
                publication.replaces.iter().chain(publication.withdraws.then_some(&publication.id))
            {
                for row in self.overlay.store.rows::<Audience>(Table::Audiences, &corrected.0, &[]) {
                    // A cohort comes by a correction when the same bytes may have been published again.
                    let (row, audience) = row?;
                    if *row < *key(*corrected).and(publication.number) {
                        self.add_audience(&audience, &mut to);
                    }
                }
                self.add_audience(unwritten.get(corrected).map_or(&[], Vec::as_slice), &mut to);
            }
            to.retain(|&node, _| self.may_read(node, &entry));
            to.values_mut().for_each(tidy);

            let readers = to.iter().filter(|(_, addressees)| !addressees.matched.is_empty());
            let audience: Audience =
                readers.map(|(&node, addressees)| (node, addressees.matched.clone())).collect();
            if !audience.is_empty() && !publication.withdraws {
                batch.put(Table::Audiences, key(publication.id).and(publication.number).and(pass), &audience);
                unwritten.entry(publication.id).or_default().extend(audience);
            }
            let number = entry.number();
            let load =
                Load { publication: Some(entry.publication), body: entry.document.map(|(bytes, _)| bytes) };
            routed.push(Routed { number, load, to });
        }
        Ok(routed)
    }

    fn may_read(&self, node: NodeId, entry: &Entry) -> bool {
        node == self.overlay.id
            || entry.publication.content.to.admits(node) && !self.overlay.role(node).is_gone()
    }

    fn matching(
        &mut self,
        entry: &Entry,
        batch: &mut Batch,
    ) -> Result<BTreeMap<NodeId, Addressees>, StoreError> {
        let (mut to, mut costly) = (BTreeMap::<NodeId, Addressees>::new(), Vec::new());
        let (Some((bytes, document)), number) = (&entry.document, entry.number()) else { return Ok(to) };
        let full = Context { published_ms: (number / 1000).cast_signed(), work_max: self.work_max };
        let mut context = quick_look(full, bytes);
        let verdicts = match self.cohort.as_deref() {
            Some(Cohort { ruling: Some((ruled, verdict)), members, .. }) if *ruled == number => {
                context = full;
                members.iter().filter_map(|member| Some((member.id, (*verdict)?))).collect()
            }
            Some(cohort) => cohort.matcher.matches(document, &context),
            None => self.mirror.live.matches(document, &context),
        };
        for (term, verdict) in verdicts {
            let Some(owed) = self.mirror.owed(term, number, verdict) else { continue };
            if verdict == Verdict::Overrun && context != full {
                costly.extend(self.may_read(term.node, entry).then_some(term));
                continue;
            }
            let Addressees { matched, overrun } = to.entry(term.node).or_default();
            (if owed == Verdict::Match { matched } else { overrun }).push(SubscriptionId(term.subscription));
        }
        if !costly.is_empty() {
            let suspend = |&term| self.mirror.suspend(term, number, batch).transpose();
            let terms = match &mut self.cohort {
                Some(cohort) => cohort.remove(&costly),
                None => costly.iter().filter_map(suspend).collect::<Result<_, _>>()?,
            };
            self.appeals.lodge(number, full, terms);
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
            let concerns = |id: &&_| match &self.cohort {
                Some(cohort) => cohort.subscriptions.contains(&(node, **id)),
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

/// The nodes that a publication has been routed to so far, each with how many of its subscriptions.
pub(super) fn audience(
    overlay: &Overlay,
    id: DocumentId,
    number: u64,
) -> Result<BTreeMap<NodeId, usize>, StoreError> {
    let mut counts = BTreeMap::new();
    for row in overlay.store.rows::<Audience>(Table::Audiences, &key(id).and(number), &[]) {
        row?.1
            .into_iter()
            .for_each(|(node, subscriptions)| *counts.entry(node).or_default() += subscriptions.len());
    }
    Ok(counts)
}
