//! A node's two sides, started together and offered as one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use netx_rendezvous::{Rendezvous, StoreError};
use netx_schemas::{DocumentId, shard::Topic};
use netx_xpath::{Context, Limits};
use tokio::{task::yield_now, time::sleep};

use crate::{
    Draft, Library, PublishError, Receipt, Trace, Transfers, publisher::Publisher, reception::Fetches,
    relay::Relay, subscriber::Inbox,
};

/// What has expired is hidden at once, and its space freed this often.
pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// What an operator may choose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The limits on documents and filters.
    pub limits: Limits,
    /// How many nodes this one sends a document to, as its publisher or as a forwarder.
    pub fanout: u16,
    /// How long a document lasts if its publisher does not say. None is for good.
    pub default_ttl: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { limits: Limits::default(), fanout: 8, default_ttl: None }
    }
}

/// The work that a filter gets on a thread that others wait for: a few milliseconds, or some passes over a
/// large document. One that needs more is decided aside.
pub fn quick_look(context: Context, document: &[u8]) -> Context {
    Context { work_max: context.work_max.min(200_000 + 4 * document.len() as u64), ..context }
}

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
    /// The layer below.
    pub rendezvous: Arc<Rendezvous>,
    /// The stored documents.
    pub library: Arc<Library>,
    /// The large documents on their way.
    pub transfers: Arc<Transfers>,
    /// The settings.
    pub settings: Settings,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) relay: Arc<Relay>,
    pub(crate) fetches: Fetches,
    pub(crate) forwarded: AtomicU64,
    publisher: Publisher,
}

impl Dissemination {
    /// Picks up from the store. It runs until the rendezvous is stopped.
    pub fn start(rendezvous: &Arc<Rendezvous>, settings: Settings) -> Result<Arc<Self>, StoreError> {
        let library = Arc::new(Library { rendezvous: rendezvous.clone(), listeners: Default::default() });
        let transfers = Transfers::start(&library);
        let relay = Relay::new(&rendezvous.overlay, &transfers);
        let node = Arc::new(Self {
            rendezvous: rendezvous.clone(),
            inbox: Inbox::start(&library, settings)?,
            publisher: Publisher::start(&library, &relay, settings)?,
            fetches: Fetches::default(),
            transfers,
            relay,
            forwarded: AtomicU64::new(0),
            library,
            settings,
        });
        rendezvous.overlay.serve(&node, Self::answer_carry);
        rendezvous.overlay.tasks.spawn(node.clone().sweep_for_good());
        let (library, inbox) = (node.library.clone(), node.inbox.clone());
        rendezvous.on_stray(move |record| match record.topic {
            Topic::ProfileDirectory | Topic::Profiles(_) => inbox.meet_stray(record),
            Topic::DocumentDirectory | Topic::Documents(_) | Topic::Locations => library.meet_stray(record),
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
            documents_forwarded: self.forwarded.load(Ordering::Relaxed),
            documents_stored: self.library.count().unwrap_or_default(),
            backlog,
            held_only_here,
        }
    }

    async fn sweep_for_good(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.relay.sweep();
            if let Err(error) = self.sweep().await {
                tracing::error!(%error, "cannot drop what has expired");
            }
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        while !self.library.expire()? {
            yield_now().await;
        }
        self.library.tidy_directory()?;
        self.inbox.sweep().await
    }
}
