//! Holding publishers to their rights, and letting their colleagues correct them.

use netx_schemas::{
    DocumentId, NodeId,
    delivery::{Payload, Publication},
    membership::Right,
};
use netx_store::{
    StoreError, Table,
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
        for Delivery { header, payload } in deliveries.iter_mut().filter(|it| is_beyond(&it.payload)) {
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

    /// Marks the stored documents that a publication replaces or withdraws.
    pub(super) fn retract(
        &self,
        change: &mut Change<'_>,
        publisher: NodeId,
        publication: &Publication,
    ) -> Result<(), StoreError> {
        let withdrawn = publication.act.withdraws.then_some((publication.id, Mark::Withdrawn));
        for (id, mark) in publication.replaces.iter().map(|&id| (id, Mark::Replaced)).chain(withdrawn) {
            change.retract(Retraction { id, publisher, before: publication.number, mark })?;
            for &(_, origin) in publication.act.links.adopted.iter().filter(|(original, _)| *original == id) {
                if self.rpc.entitlements.are_colleagues(publisher, origin.publisher) {
                    let retraction = Retraction::through(id, origin, mark);
                    change.retract(retraction)?;
                    // Two publishers' deliveries have no order, so the original may be still to come.
                    change.rows.put(Table::Retracted, key(origin.publisher).and(id), &retraction);
                    let due_us = self.clock.now_us().saturating_add(self.settings.retention_us());
                    Expiry::Retracted(origin.publisher, id).schedule(&mut change.rows, due_us);
                }
            }
        }
        Ok(())
    }

    /// What a colleague of its publisher has already said of a publication.
    pub(super) fn retracted(
        &self,
        change: &Change<'_>,
        publisher: NodeId,
        id: DocumentId,
        number: u64,
    ) -> Result<Option<Retraction>, StoreError> {
        if !self.rpc.entitlements.has_colleagues(publisher) {
            return Ok(None);
        }
        let retraction: Option<Retraction> = change.rows.load(Table::Retracted, &key(publisher).and(id))?;
        Ok(retraction.filter(|retraction| number < retraction.before))
    }
}
