//! Subscriptions whose events the node posts to a URL.

pub mod client;
mod courier;

use std::{collections::HashMap, fmt, num::NonZeroU32, sync::Arc};

use data_encoding::BASE64;
use netx_rendezvous::Batch;
use netx_schemas::Table;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use self::courier::{Courier, Endpoint, SECRET_PREFIX};
use crate::{Error, Node, WebhookStatus};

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

/// By subscription. Held through each change.
#[derive(Default)]
pub(crate) struct Webhooks(Mutex<HashMap<String, Running>>);

impl Webhooks {
    pub(crate) fn status(&self, name: &str) -> Option<WebhookStatus> {
        self.0.lock().get(name).map(|running| running.status.lock().clone())
    }
}

impl Node {
    /// Makes this node the subscription's consumer, also after a restart, and returns the signing secret.
    ///
    /// An event is acknowledged when the URL answers with success. Those that were set aside are tried once more.
    pub async fn set_webhook(&self, name: &str, webhook: impl Into<Webhook>) -> Result<String, Error> {
        self.subscription(name)?;
        let (Webhook { url, secret, attempts }, store) = (webhook.into(), self.0.folder.store());
        let present = store.load::<Row>(Table::Webhooks, name.as_bytes())?.map(|row| row.secret);
        let fresh = || format!("{SECRET_PREFIX}{}", BASE64.encode(&rand::random::<[u8; 32]>()));
        let row = Row {
            url,
            secret: secret.or(present).unwrap_or_else(fresh),
            attempts: attempts.unwrap_or(ATTEMPTS_DEFAULT),
        };
        self.replace_webhook(name, Some(&row), true)?;
        self.while_running(store.sync()).await.map(|()| row.secret)
    }

    /// Stops posting a subscription's events. They wait for its next consumer.
    pub async fn remove_webhook(&self, name: &str) -> Result<(), Error> {
        self.subscription(name)?;
        self.forget_webhook(name)?;
        self.while_running(self.0.folder.store().sync()).await
    }

    pub(crate) fn forget_webhook(&self, name: &str) -> Result<(), Error> {
        self.0.webhooks.status(name).map_or(Ok(()), |_| self.replace_webhook(name, None, false))
    }

    pub(crate) fn resume_webhooks(&self) -> Result<(), Error> {
        for row in self.0.folder.store().rows(Table::Webhooks, &[], &[]) {
            let (name, row) = row.map(|(name, row)| (String::from_utf8_lossy(&name).into_owned(), row))?;
            self.replace_webhook(&name, self.subscription(&name).is_ok().then_some(&row), false)?;
        }
        Ok(())
    }

    fn replace_webhook(&self, name: &str, row: Option<&Row>, retries_aside: bool) -> Result<(), Error> {
        let (endpoint, mut batch) = (row.map(Endpoint::of).transpose()?, Batch::default());
        let mut webhooks = self.0.webhooks.0.lock();
        match row {
            Some(row) => batch.put(Table::Webhooks, name, row),
            None => batch.delete(Table::Webhooks, name),
        }
        self.0.folder.store().commit(batch)?;
        webhooks.remove(name).into_iter().for_each(|running| running.ended.cancel());
        let Some(endpoint) = endpoint else { return Ok(()) };

        // It holds no `Node`, so that dropping the last one still ends it.
        let seat = self.0.seats.of(name);
        let status = Arc::new(Mutex::new(WebhookStatus { origin: endpoint.origin(), failure: None }));
        let running = Running { status: status.clone(), ended: seat.removed.child_token() };
        let courier = Courier { name: name.into(), endpoint, status, aside: self.0.aside.clone() };
        let delivering = running.ended.clone().run_until_cancelled_owned(async move {
            let _consuming = seat.consumer.lock().await;
            courier.run(retries_aside).await;
        });
        self.0.rendezvous.overlay.tasks.spawn(async { _ = delivering.await });
        webhooks.insert(name.into(), running);
        Ok(())
    }
}
