//! From a draft to an acknowledgement by every node that wants it.
//!
//! One task, the `router`, writes the `log`, keeps the `mirror` of profiles and decides who is owed what.
//! That goes in the `outbox`, and once it is on disk, `dispatch` makes `departures` of it, and each `flight`
//! goes down a tree. Nodes that fall behind together follow in a `convoy`. Each subscribing node also has a
//! `courier`, which makes up for what the trees miss and falls back on its `mailbox`.

mod appeals;
mod backfill;
mod convoy;
mod courier;
mod departures;
mod dispatch;
mod flight;
mod interests;
mod link;
mod log;
mod mailbox;
mod mirror;
mod outbox;
mod pulse;
mod router;
mod routing;
mod trace;

use std::sync::Arc;

use netx_rendezvous::StoreError;
use netx_schemas::DocumentId;
use tokio::sync::{mpsc, oneshot};

pub use self::trace::{Hop, Outcome, Trace};
use self::{outbox::Outbox, router::Request};
use crate::{Draft, Library, PublishError, Receipt, Settings, relay::Relay};

type Reply = oneshot::Sender<Result<Receipt, PublishError>>;

pub(crate) struct Publisher {
    pub(crate) outbox: Arc<Outbox>,
    /// Callers bound this queue, since each waits for its receipt.
    requests: mpsc::UnboundedSender<Request>,
}

impl Publisher {
    pub(crate) fn start(
        library: &Arc<Library>,
        relay: &Arc<Relay>,
        settings: Settings,
    ) -> Result<Self, StoreError> {
        let outbox = Outbox::start(library, relay, settings.fanout)?;
        let (requests, queue) = mpsc::unbounded_channel();
        library.rendezvous.overlay.tasks.spawn(router::run(outbox.clone(), settings, queue));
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
        self.outbox.overlay.tasks.until_stopped(self.outbox.hand_over()).await;
    }
}
