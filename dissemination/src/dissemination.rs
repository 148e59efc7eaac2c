//! A node's two sides, started together and offered as one.

use std::sync::{Arc, atomic::Ordering};

use netx_rendezvous::{Overlay, Rendezvous};
use netx_schemas::{DocumentId, shard::Topic};
use netx_store::StoreError;
use tokio::{task::yield_now, time::sleep};

use crate::{
    DocumentWriter, Draft, PublishError, Receipt, Settings, Trace, Transfers, publisher::Publisher,
    reception::Receiver, relay::Relay, settings::SWEEP_INTERVAL, subscriber::Inbox,
};

/// Counts for an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Readable bodies that other nodes pushed to this one, in this run.
    pub documents_received: u64,
    /// Copies of others' documents that this node passed on, in this run.
    pub documents_forwarded: u64,
    /// The documents in the library.
    pub documents_stored: u64,
    /// Deliveries that their subscribers have not acknowledged.
    pub backlog: u64,
    /// Those of them that no mailbox has either.
    pub held_only_here: u64,
}

/// A node's publishing and subscribing.
pub struct Dissemination {
    /// The stored documents.
    pub document_store: Arc<DocumentWriter>,
    /// The large documents on their way.
    pub transfers: Arc<Transfers>,
    /// The settings.
    pub settings: Settings,
    pub(crate) inbox: Arc<Inbox>,
    receiver: Arc<Receiver>,
    publisher: Publisher,
}

impl Dissemination {
    /// Picks up from the store. It runs until the rendezvous is stopped.
    pub fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        settings: Settings,
    ) -> Result<Arc<Self>, StoreError> {
        let document_store = Arc::new(DocumentWriter {
            reader: netx_store::DocumentStore::new(overlay.store.clone(), overlay.clock.clone(), overlay.id),
            retention_us: overlay.settings.retention_us(),
            id: overlay.id,
            store: overlay.store.clone(),
            clock: overlay.clock.clone(),
            rendezvous: rendezvous.clone(),
            listeners: Default::default(),
        });
        let transfers = Transfers::start(overlay, &document_store);
        let relay = Relay::new(overlay, &transfers);
        let inbox = Inbox::start(overlay, rendezvous, &document_store, settings)?;
        let node = Arc::new(Self {
            publisher: Publisher::start(overlay, rendezvous, &document_store, &relay, settings)?,
            receiver: Receiver::start(overlay, &inbox, relay, settings.fanout),
            inbox,
            transfers,
            document_store,
            settings,
        });
        overlay.tasks.spawn(node.clone().sweep_for_good());
        let document_store = node.document_store.clone();
        let inbox = node.inbox.clone();
        rendezvous.on_orphan(move |record| match record.topic {
            Topic::ProfileDirectory | Topic::Profiles(_) => inbox.meet_orphan(record),
            Topic::DocumentDirectory | Topic::Documents(_) | Topic::Locations => {
                document_store.meet_orphan(record)
            }
            Topic::Mailbox(_) | Topic::Rosters | Topic::Postings(_) | Topic::Collections => Ok(()),
        });
        // Subscriptions made after a backup would otherwise draw documents until their lease ran out.
        rendezvous.recall(Topic::ProfileDirectory.into());
        Ok(node)
    }

    /// Publishes a document. It is queued by the call, not by the first poll, so calls set the order.
    pub fn publish(
        &self,
        draft: Draft,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + Send + use<> {
        self.publisher.publish(draft)
    }

    /// Withdraws this node's publications of a document, and tells those who were sent it.
    pub async fn withdraw(&self, id: DocumentId) -> Result<(), PublishError> {
        self.publisher.withdraw(id).await
    }

    /// Where this node's latest publication of a document went. It may read a long backlog.
    pub fn trace(&self, id: DocumentId) -> Result<Trace, PublishError> {
        self.publisher.outbox.trace(id)?.ok_or(PublishError::NotPublisher(id))
    }

    /// Ends when all that is owed has been acknowledged, is in a mailbox, or has nowhere to go.
    pub async fn hand_over(&self) {
        self.publisher.hand_over().await;
    }

    /// The counts.
    pub fn status(&self) -> Status {
        let (backlog, held_only_here) = self.publisher.outbox.backlog();
        Status {
            documents_received: self.inbox.documents_received.load(Ordering::Relaxed),
            documents_forwarded: self.receiver.forwarded.load(Ordering::Relaxed),
            documents_stored: self.document_store.count().unwrap_or_default(),
            backlog,
            held_only_here,
        }
    }

    async fn sweep_for_good(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.receiver.relay.sweep();
            if let Err(error) = self.sweep().await {
                tracing::error!(%error, "cannot drop what has expired");
            }
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        while !self.document_store.expire()? {
            yield_now().await;
        }
        self.document_store.tidy_directory()?;
        self.inbox.sweep().await
    }
}
