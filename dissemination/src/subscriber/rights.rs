//! Holding publishers to their rights, and letting their colleagues correct them.

use netx_schemas::{
    DocumentId, NodeId,
    act::Origin,
    delivery::{Payload, Publication},
    membership::Right,
};
use netx_store::{
    StoreError, Table, Transaction,
    documents::{Change, Mark, Retraction},
    keys::key,
};

use super::{Delivery, Inbox};
use crate::expiry::Expiry;

impl Inbox {
    /// Blanks the deliveries that are beyond their publisher's rights. It may have been given more than this node has
    /// heard of, so first one of the `informants` must have told what it knows.
    pub(super) async fn screen(
        &self,
        publisher: NodeId,
        informants: impl FnOnce() -> Vec<NodeId>,
        deliveries: &mut [Delivery],
    ) -> Result<(), StoreError> {
        let entitlements = &self.rpc.entitlements;
        let is_beyond = |Payload { publication, body }: &Payload| {
            let Some(signed) = publication else { return false };
            let entitlement = entitlements.of(publisher);
            !body.as_ref().map_or(entitlement.require(Right::Publish).is_ok(), |body| {
                entitlement.permits(Right::Publish, body, signed.content.number)
            })
        };
        let corrects_stranger = |payload: &Payload| {
            let mut adopted = payload.publication.iter().flat_map(|signed| &signed.content.act.links.adopted);
            adopted.any(|(_, origin)| !entitlements.are_colleagues(publisher, origin.publisher))
        };
        if publisher == self.id
            || !deliveries.iter().any(|it| is_beyond(&it.payload) || corrects_stranger(&it.payload))
        {
            return Ok(());
        }
        self.catch_up(informants()).await?;
        let mut dropped = 0;
        for Delivery { header, payload, .. } in deliveries.iter_mut().filter(|it| is_beyond(&it.payload)) {
            header.addressees = Default::default();
            *payload = Payload::default();
            dropped += 1;
        }
        if dropped == 0 {
            return Ok(());
        }
        tracing::warn!(
            "dropped {dropped} of the publications of {publisher:.8}, which are beyond its rights"
        );
        self.charge(publisher, dropped);
        self.write(|writer| {
            writer.source(publisher).unwanted += u64::from(dropped);
            Ok(())
        })
    }

    async fn catch_up(&self, informants: Vec<NodeId>) -> Result<(), StoreError> {
        for informant in informants {
            if self.rpc.catch_up(informant).await.is_ok() {
                return Ok(());
            }
        }
        Err(StoreError::Failed("cannot learn whether a publisher's rights have changed".into()))
    }

    /// Notes what a publication replaces or withdraws, and marks the stored copies.
    pub(super) fn retract(
        &self,
        change: &mut Change<'_>,
        publisher: NodeId,
        publication: &Publication,
    ) -> Result<(), StoreError> {
        let links = &publication.act.links;
        let withdrawn = publication.act.withdraws.then_some((publication.id, Mark::Withdrawn));
        for (id, mark) in publication.replaces.iter().map(|&id| (id, Mark::Replaced)).chain(withdrawn) {
            let Some(mark) = mark.unless_cited(id, links) else { continue };
            let colleagues = links.adopted.iter().filter(|&&(original, origin)| {
                original == id && self.rpc.entitlements.are_colleagues(publisher, origin.publisher)
            });
            let own = Retraction { id, publisher, before: publication.number, mark };
            for retraction in
                colleagues.map(|&(_, origin)| Retraction::through(id, origin, mark)).chain([own])
            {
                if publisher != self.id {
                    change.retract(retraction)?;
                }
                let row = key(retraction.publisher).and(id).and(mark as u64);
                let known: Option<Retraction> = change.rows.load(Table::Retracted, &row)?;
                if known.is_none_or(|it| it.before < retraction.before) {
                    change.rows.put(Table::Retracted, row, &retraction);
                    let due_us = self.clock.now_us().saturating_add(self.settings.retention_us());
                    Expiry::Retracted(retraction).schedule(&mut change.rows, due_us);
                }
            }
        }
        Ok(())
    }

    /// The strongest thing that has been said of a publication.
    pub(super) fn retracted(
        rows: &Transaction<'_>,
        Origin { publisher, number }: Origin,
        id: DocumentId,
    ) -> Result<Option<Retraction>, StoreError> {
        for mark in [Mark::Withdrawn, Mark::Replaced, Mark::Superseded] {
            let retraction: Option<Retraction> =
                rows.load(Table::Retracted, &key(publisher).and(id).and(mark as u64))?;
            if retraction.is_some_and(|retraction| number < retraction.before) {
                return Ok(retraction);
            }
        }
        Ok(None)
    }
}
