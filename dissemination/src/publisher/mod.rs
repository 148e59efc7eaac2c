//! From a draft to an acknowledgement by every node that wants it.
//!
//! One task, the `router`, writes the `log`, keeps the `mirror` of profiles and decides who is owed what.
//! That goes in the `outbox`, and once it is on disk, `dispatch` has the `batcher` cut it into batches, which are
//! then `in_flight` down their trees. Nodes that fall behind together follow in a `catch_up_batch`. Each subscribing node also has a
//! `retransmitter`, which makes up for what the trees miss and falls back on its `mailbox`. An `audit` finds the
//! forwarder that makes a batch late, and `demotions` keep it from forwarding.

mod admission;
mod adoption;
mod audit;
mod backfill;
mod batcher;
mod catch_up_batch;
pub(crate) mod chunk;
mod citing;
mod demotions;
mod dispatch;
mod heartbeat;
mod in_flight;
mod interests;
mod log;
mod mailbox;
mod mirror;
mod names;
mod outbox;
mod pruning;
mod publications;
pub(crate) mod repair;
mod retransmitter;
mod router;
mod routing;
mod session;
mod slow_filters;
mod trace;

use std::sync::Arc;

use netx_rendezvous::{Overlay, Rendezvous};
use netx_schemas::DocumentId;
use netx_store::{StoreError, documents::DocumentStore};
use tokio::sync::{mpsc, oneshot};

pub use self::trace::{Hop, Outcome, Trace};
pub(crate) use self::{names::Use, session::Offsets};
use self::{outbox::Outbox, publications::Publications, router::Request};
use crate::{
    Draft, PublishError, Receipt, Settings,
    relay::Relay,
    stored::{Retractions, Upkeep},
};

type Reply = oneshot::Sender<Result<Receipt, PublishError>>;

pub(crate) struct Publisher {
    pub(crate) outbox: Arc<Outbox>,
    /// Callers bound this queue, since each waits for its receipt.
    requests: mpsc::UnboundedSender<Request>,
}

impl Publisher {
    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        documents: &Arc<DocumentStore>,
        (retractions, upkeep): (Retractions, Arc<Upkeep>),
        relay: &Arc<Relay>,
        settings: &Settings,
    ) -> Result<Self, StoreError> {
        let outbox = Outbox::start(
            overlay,
            rendezvous,
            Publications::new(overlay, documents),
            relay,
            settings.fanout,
        )?;
        let (requests, queue) = mpsc::unbounded_channel();
        let parts =
            router::Parts { overlay: overlay.clone(), retractions, upkeep, settings: settings.clone() };
        overlay.tasks.spawn(router::run(parts, outbox.clone(), queue));
        Ok(Self { outbox, requests })
    }

    fn ask<T, F: FnOnce(oneshot::Sender<T>) -> Request>(
        &self,
        request: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        // If the router is gone, the request is dropped and the answer says so.
        drop(self.requests.send(request(reply)));
        async { answer.await.ok() }
    }

    pub(crate) fn publish(
        &self,
        draft: Draft,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + use<> {
        let answer = self.ask(move |reply| Request::Publish(Box::new(draft), reply));
        async { answer.await.unwrap_or(Err(PublishError::Stopped)) }
    }

    pub(crate) async fn withdraw(&self, id: DocumentId) -> Result<(), PublishError> {
        self.ask(|reply| Request::Withdraw(id, reply)).await.unwrap_or(Err(PublishError::Stopped)).map(drop)
    }

    pub(crate) async fn hand_over(&self) {
        self.ask(Request::Flush).await;
        self.outbox.tasks.until_stopped(self.outbox.hand_over()).await;
    }
}
