//! Subscriptions that name organisations, whose nodes come and go.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_store::StoreError;
use tokio::{task::yield_now, time::sleep};

use super::{Inbox, SubscriptionError};
use crate::Dissemination;

const RESEALED_AT_ONCE: usize = 256;
const RETRY: Duration = Duration::from_secs(1);

impl Inbox {
    /// Seals each filter to the present nodes of the organisations that it names. It keeps its span, so a node that has
    /// joined sends what it has published meanwhile.
    pub(super) async fn follow_organisations(self: Arc<Self>) {
        let entitlements = &self.rpc.entitlements;
        let mut sealed_for = None::<BTreeMap<_, _>>;
        loop {
            let epoch = entitlements.epoch();
            let organisations = Some(entitlements.organisations());
            if organisations != sealed_for {
                if let Err(error) = self.reseal_all().await {
                    tracing::error!(%error, "cannot seal the filters to a new node of an organisation");
                    sleep(RETRY).await;
                    continue;
                }
                sealed_for = organisations;
            }
            entitlements.changed.until(|| entitlements.epoch() != epoch).await;
        }
    }

    async fn reseal_all(&self) -> Result<(), StoreError> {
        let mut concerned = {
            let subscriptions = &self.registry.lock().subscriptions;
            let concerned =
                subscriptions.iter().filter(|(_, it)| it.from.iter().any(NodeId::is_organisation));
            Vec::from_iter(concerned.map(|(&id, _)| id))
        };
        concerned.sort_unstable();
        for ids in concerned.chunks(RESEALED_AT_ONCE) {
            self.reseal(ids)?;
            yield_now().await;
        }
        Ok(())
    }

    fn reseal(&self, ids: &[SubscriptionId]) -> Result<(), StoreError> {
        let _registry = self.registry.lock();
        self.announce(|announcer| {
            for &id in ids {
                let Some(mut definition) = self.definition(id)? else { continue };
                if definition.current.sealed_to != self.rpc.entitlements.nodes(&definition.current.from) {
                    announcer.begin(id, &mut definition.current)?;
                    announcer.save(&definition);
                }
            }
            Ok(())
        })
    }

    /// Whether some publishers are named, and each has left or been revoked.
    pub(super) fn are_all_gone(&self, named: &BTreeSet<NodeId>) -> bool {
        !named.is_empty()
            && self.rpc.entitlements.nodes(named).into_iter().all(|it| self.rpc.role(it).is_gone())
    }
}

impl Dissemination {
    /// Ends once all the publishers that a subscription names have left or been revoked.
    pub async fn until_publishers_gone(&self, name: &str) -> Result<(), SubscriptionError> {
        let inbox = &self.inbox;
        let named = inbox.registry.lock().find(name)?.1.from.clone();
        inbox.rpc.entitlements.changed.until(|| inbox.are_all_gone(&named)).await;
        Ok(())
    }
}
