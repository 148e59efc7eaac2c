//! A node's two sides, started together and offered as one.

use std::sync::{Arc, atomic::Ordering};

use netx_rendezvous::{Overlay, Rendezvous, Rpc};
use netx_schemas::{DocumentId, NodeId, membership::Right, shard::Topic};
use netx_store::{Clock, Store, StoreError, documents::DocumentStore, timing};
use prometheus::Histogram;
use tokio::{
    task::yield_now,
    time::{Instant, sleep},
};

use crate::{
    Draft, Drafter, PublishError, Receipt, Settings, Trace, Transfers, expiry,
    publisher::Publisher,
    reception::Receiver,
    relay::Relay,
    settings::SWEEP_INTERVAL,
    stored::{Announcer, Checkpointer, Retractions, Upkeep},
    subscriber::Inbox,
};

/// Counts for an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Readable bodies that other nodes pushed to this one, in this run.
    pub documents_received: u64,
    /// Copies of others' documents that this node passed on, in this run.
    pub documents_forwarded: u64,
    /// About how many documents are stored.
    pub documents_stored: u64,
    /// Deliveries that their subscribers have not acknowledged.
    pub backlog: u64,
    /// Those of them that no mailbox has either.
    pub held_only_here: u64,
}

/// A node's publishing and subscribing.
pub struct Dissemination {
    /// The stored documents.
    pub documents: Arc<DocumentStore>,
    /// Tells the overlay what they may match.
    pub announcer: Arc<Announcer>,
    /// Tells it what this node may have while it is not running.
    pub checkpointer: Arc<Checkpointer>,
    /// The large documents on their way.
    pub transfers: Arc<Transfers>,
    /// The settings.
    pub settings: Settings,
    pub(crate) inbox: Arc<Inbox>,
    publishing: Histogram,
    store: Arc<dyn Store>,
    clock: Clock,
    rpc: Arc<Rpc>,
    upkeep: Arc<Upkeep>,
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
        let documents = DocumentStore::open(
            overlay.id,
            overlay.store.clone(),
            overlay.clock.clone(),
            overlay.cache.clone(),
            settings.sealing,
            overlay.settings.retention_us(),
        )?;
        let documents = Arc::new(documents);
        let upkeep = Upkeep::start(overlay, &documents);
        let checkpointer = Checkpointer::start(overlay, rendezvous, &documents);
        let announcer = Announcer::start(overlay, rendezvous, &documents, &checkpointer);
        let retractions = Retractions::start(overlay, rendezvous, &documents);
        let transfers = Transfers::start(overlay, &documents);
        let relay = Relay::new(overlay, &transfers);
        let inbox = Inbox::start(overlay, rendezvous, &documents, &upkeep, &settings)?;
        let stored = (retractions.clone(), upkeep.clone());
        let node = Arc::new(Self {
            publisher: Publisher::start(overlay, rendezvous, &documents, stored, &relay, &settings)?,
            receiver: Receiver::start(overlay, &inbox, relay, settings.fanout),
            inbox: inbox.clone(),
            publishing: timing("publish_seconds", "From a parsed document to its receipt."),
            announcer: announcer.clone(),
            checkpointer: checkpointer.clone(),
            store: overlay.store.clone(),
            clock: overlay.clock.clone(),
            rpc: overlay.rpc.clone(),
            upkeep,
            transfers,
            documents,
            settings,
        });
        overlay.tasks.spawn(node.clone().sweep_for_good());
        rendezvous.on_orphan(move |record| match record.topic {
            Topic::ProfileDirectory | Topic::Profiles(_) => inbox.meet_orphan(record),
            Topic::Retractions => retractions.meet_orphan(record),
            Topic::DocumentDirectory | Topic::Segments | Topic::Rosters => {
                announcer.start_over();
                Ok(())
            }
            Topic::Checkpoints => {
                checkpointer.renew();
                Ok(())
            }
            Topic::Mailbox(_) | Topic::Postings(_) | Topic::Collections => Ok(()),
        });
        // Subscriptions made after a backup would otherwise draw documents until their lease ran out.
        rendezvous.recall(Topic::ProfileDirectory.into());
        Ok(node)
    }

    /// What makes drafts for [`Dissemination::publish`].
    pub fn drafter(&self) -> Drafter {
        let Settings { limits, default_ttl, .. } = self.settings;
        Drafter {
            entitlement: self.rpc.own_entitlement(),
            clock: self.clock.clone(),
            limits,
            default_ttl,
            citation_rules: self.settings.citation_rules.clone(),
            with_words: self.documents.indexes_words(),
        }
    }

    /// Publishes a document. It is queued by the call, not by the first poll, so calls set the order.
    pub fn publish(
        &self,
        draft: Draft,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + Send + use<> {
        let lifetime_us = draft.stored.entry.metadata.lifetime_us;
        let ends_us =
            move |clock: &Clock| lifetime_us.map_or(u64::MAX, |it| it.saturating_add(clock.now_us()));
        self.checkpointer.extend(ends_us(&self.clock));
        let receipt = self.publisher.publish(draft);
        let checkpointer = self.checkpointer.clone();
        let clock = self.clock.clone();
        let publishing = self.publishing.clone();
        let began = Instant::now();
        async move {
            let receipt = receipt.await?;
            checkpointer.cover(ends_us(&clock)).await;
            publishing.observe(began.elapsed().as_secs_f64());
            Ok(receipt)
        }
    }

    /// Withdraws this node's publications of a document and those of colleagues that it keeps, and tells those who were sent it.
    pub async fn withdraw(&self, id: DocumentId) -> Result<(), PublishError> {
        self.rpc.own_entitlement().require(Right::Publish)?;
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

    /// Seals the open documents, so that only the queries which they may match will miss this node.
    pub async fn seal(&self) -> Result<(), StoreError> {
        self.upkeep.seal(true).await
    }

    /// Tells the overlay that this node is stopping with no more than it has announced. It must publish no more.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.announcer.close().await
    }

    /// The counts.
    pub fn status(&self) -> Status {
        let (backlog, held_only_here) = self.publisher.outbox.backlog();
        Status {
            documents_received: self.inbox.documents_received.load(Ordering::Relaxed),
            documents_forwarded: self.receiver.forwarded.load(Ordering::Relaxed),
            documents_stored: self.documents.count(),
            backlog,
            held_only_here,
        }
    }

    /// How many deliveries each member has not acknowledged, if it has or had subscriptions.
    pub fn backlogs(&self) -> Vec<(NodeId, u64)> {
        self.publisher.outbox.backlogs()
    }

    /// How long publishing and delivering take.
    pub fn timings(&self) -> [Histogram; 2] {
        [self.publishing.clone(), self.inbox.deliveries.clone()]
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
        while !self.documents.change(|it| expiry::expire(&*self.store, &mut it.rows, self.clock.now_us()))? {
            yield_now().await;
        }
        self.inbox.sweep().await
    }
}
