//! Subscriptions whose events the node posts to a URL.

pub mod client;
mod sender;

use std::{fmt, num::NonZeroU32, sync::Arc};

use dashmap::{DashMap, Entry};
use data_encoding::BASE64;
use futures::future::BoxFuture;
use netx_dissemination::Dissemination;
use netx_store::{Batch, Store, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use self::sender::{Endpoint, SECRET_PREFIX, WebhookSender};
use crate::{
    Error, WebhookStatus,
    api::{consumer_lock::ConsumerLocks, dead_letters::DeadLetters},
};

/// With the waits between them, this is about five minutes.
const ATTEMPTS_DEFAULT: NonZeroU32 = NonZeroU32::new(10).unwrap();

/// Where to post a subscription's events. A URL converts into one.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// An http or https URL.
    url: String,
    /// `whsec_` and then a key in base64. Without it, the present one stays, or one is made.
    secret: Option<String>,
    /// How often an event may fail before it is set aside.
    attempts: Option<NonZeroU32>,
}

impl Webhook {
    /// Posts each event as JSON, signed as Standard Webhooks says.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), secret: None, attempts: None }
    }

    /// Signs with this key: `whsec_` and then base64. Without it, the present one stays, or one is made.
    #[must_use]
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Some(secret.into()), ..self }
    }

    /// How often an event may fail before it is set aside, 10 by default. An outage does not count.
    #[must_use]
    pub fn attempts(self, attempts: NonZeroU32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }
}

impl From<&str> for Webhook {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

/// Its URL may be a secret too.
impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("attempts", &self.attempts).finish_non_exhaustive()
    }
}

/// A row of [`Table::Webhooks`].
#[derive(Serialize, Deserialize)]
struct Row {
    url: String,
    secret: String,
    attempts: NonZeroU32,
}

struct Running {
    status: Arc<Mutex<WebhookStatus>>,
    ended: CancellationToken,
}

/// Runs a task until the node stops.
pub(crate) type Spawn = Box<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// Keeps the webhooks in the store, and runs a sender for each.
pub(crate) struct Webhooks {
    store: Arc<dyn Store>,
    dissemination: Arc<Dissemination>,
    locks: Arc<ConsumerLocks>,
    dead_letters: Arc<DeadLetters>,
    spawn: Spawn,
    /// By subscription. An entry is held through each change of it.
    running: DashMap<String, Running>,
}

impl Webhooks {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        dissemination: Arc<Dissemination>,
        locks: Arc<ConsumerLocks>,
        dead_letters: Arc<DeadLetters>,
        spawn: Spawn,
    ) -> Self {
        Self { store, dissemination, locks, dead_letters, spawn, running: DashMap::new() }
    }

    /// Starts those of the last run, and drops those whose subscription is gone.
    pub(crate) fn resume(&self) -> Result<(), Error> {
        for row in self.store.rows(Table::Webhooks, &[], &[]) {
            let (name, row) = row.map(|(name, row)| (String::from_utf8_lossy(&name).into_owned(), row))?;
            self.replace(&name, self.dissemination.subscription(&name).is_ok().then_some(&row), false)?;
        }
        Ok(())
    }

    pub(crate) fn status(&self, name: &str) -> Option<WebhookStatus> {
        self.running.get(name).map(|running| running.status.lock().clone())
    }

    /// Returns the signing secret. The store has yet to be flushed.
    pub(crate) fn set(
        &self,
        name: &str,
        Webhook { url, secret, attempts }: Webhook,
    ) -> Result<String, Error> {
        let present = self.store.load::<Row>(Table::Webhooks, name.as_bytes())?.map(|row| row.secret);
        let fresh = || format!("{SECRET_PREFIX}{}", BASE64.encode(&rand::random::<[u8; 32]>()));
        let row = Row {
            url,
            secret: secret.or(present).unwrap_or_else(fresh),
            attempts: attempts.unwrap_or(ATTEMPTS_DEFAULT),
        };
        self.replace(name, Some(&row), true)?;
        Ok(row.secret)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<(), Error> {
        if self.running.contains_key(name) { self.replace(name, None, false) } else { Ok(()) }
    }

    fn replace(&self, name: &str, row: Option<&Row>, retries_dead_letters: bool) -> Result<(), Error> {
        let endpoint = row.map(Endpoint::of).transpose()?;
        let mut batch = Batch::default();
        match row {
            Some(row) => batch.put(Table::Webhooks, name, row),
            None => batch.delete(Table::Webhooks, name),
        }
        let entry = self.running.entry(name.into());
        self.store.commit(batch)?;
        if let Entry::Occupied(earlier) = &entry {
            earlier.get().ended.cancel();
        }
        match (endpoint, entry) {
            (Some(endpoint), entry) => drop(entry.insert(self.start(name, endpoint, retries_dead_letters))),
            (None, Entry::Occupied(earlier)) => drop(earlier.remove()),
            (None, Entry::Vacant(_)) => {}
        }
        Ok(())
    }

    fn start(&self, name: &str, endpoint: Endpoint, retries_dead_letters: bool) -> Running {
        let lock = self.locks.of(name);
        let status = Arc::new(Mutex::new(WebhookStatus { origin: endpoint.origin(), failure: None }));
        let running = Running { status: status.clone(), ended: lock.removed.child_token() };
        let sender = WebhookSender {
            name: name.into(),
            endpoint,
            status,
            dissemination: self.dissemination.clone(),
            dead_letters: self.dead_letters.clone(),
        };
        let delivering = running.ended.clone().run_until_cancelled_owned(async move {
            let _consuming = lock.consumer.lock().await;
            sender.run(retries_dead_letters).await;
        });
        (self.spawn)(Box::pin(async { _ = delivering.await }));
        running
    }
}
