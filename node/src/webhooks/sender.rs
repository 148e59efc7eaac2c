//! Posting one subscription's events in order, signed as Standard Webhooks says.

use std::{error::Error as _, num::NonZeroU32, sync::Arc, time::Duration};

use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use netx_dissemination::Dissemination;
use parking_lot::Mutex;
use reqwest::{Client, Response, Url, header::CONTENT_TYPE, redirect::Policy};
use sha2::Sha256;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use super::{Row, client};
use crate::{Error, ErrorCode, Event, WebhookStatus, api::dead_letters::DeadLetters, backoff::Backoff};

pub(super) const SECRET_PREFIX: &str = "whsec_";
/// A process has about 1,024 descriptors, however many webhooks it has. So many keep a connection each.
static KEPT_CONNECTIONS: Semaphore = Semaphore::const_new(32);
/// The others connect for each event, so many at a time.
static BRIEF_CONNECTIONS: Semaphore = Semaphore::const_new(32);

const KEY_BYTES_MIN: usize = 16;

const CONNECT_WAIT: Duration = Duration::from_secs(10);
const REPLY_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Endpoint {
    client: Client,
    /// With one, its connection stays open between events.
    kept_connection: Option<SemaphorePermit<'static>>,
    url: Url,
    key: Hmac<Sha256>,
    attempts: NonZeroU32,
}

struct Failure {
    cause: String,
    kind: FailureKind,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum FailureKind {
    /// The endpoint got the event, which may then be at fault.
    Attempt,
    /// Any event would have failed.
    Outage,
    /// The endpoint wants no more events.
    Gone,
}

impl Failure {
    fn of_reply(reply: &Response) -> Self {
        let kind = match reply.status().as_u16() {
            410 => FailureKind::Gone,
            429 | 502..=504 => FailureKind::Outage,
            _ => FailureKind::Attempt,
        };
        Self {
            cause: format!("it answered {}", reply.status()),
            kind,
            retry_after: client::retry_after(reply),
        }
    }
}

impl Endpoint {
    /// No error quotes the URL or the secret.
    pub(super) fn of(row: &Row) -> Result<Self, Error> {
        let bad = |complaint: &str| Error::new(ErrorCode::BadRequest, complaint);
        let url = Url::parse(&row.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad("a webhook's URL begins with http:// or https://"))?;
        let key = row.secret.strip_prefix(SECRET_PREFIX).and_then(|key| BASE64.decode(key.as_bytes()).ok());
        let key =
            key.filter(|key| key.len() >= KEY_BYTES_MIN).and_then(|key| Hmac::new_from_slice(&key).ok());
        let key =
            key.ok_or_else(|| bad("a webhook's secret is whsec_ and then at least 16 bytes in base64"))?;

        let kept_connection = KEPT_CONNECTIONS.try_acquire().ok();
        let client = || {
            client::builder()
                .pool_max_idle_per_host(kept_connection.is_some().into())
                .no_proxy()
                .redirect(Policy::none())
                .connect_timeout(CONNECT_WAIT)
                .timeout(REPLY_WAIT)
        };
        // Where the system has no certificates, the node still starts, and each attempt names the cause.
        let trusting = (url.scheme() == "https").then(|| client().build().ok()).flatten();
        let client = trusting.map_or_else(|| client().tls_certs_only([]).build(), Ok);
        Ok(Self {
            client: client.map_err(|cause| bad(&cause.to_string()))?,
            kept_connection,
            url,
            key,
            attempts: row.attempts,
        })
    }

    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn signature(&self, id: &str, time: i64, body: &[u8]) -> String {
        let mac = self.key.clone().chain_update(format!("{id}.{time}.")).chain_update(body);
        format!("v1,{}", BASE64.encode(&mac.finalize().into_bytes()))
    }

    async fn post(&self, subscription: &str, event: &Event) -> Result<(), Failure> {
        let _turn = match self.kept_connection {
            Some(_) => None,
            None => BRIEF_CONNECTIONS.acquire().await.ok(),
        };
        let body = serde_json::to_vec(event).expect("an event's keys are all text");
        let time = Timestamp::now().as_second();
        let id = format!(
            "msg_{:.32}",
            blake3::Hasher::new().update(subscription.as_bytes()).update(&body).finalize().to_hex()
        );
        let request = (self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json"))
            .header("webhook-signature", self.signature(&id, time, &body))
            .header("webhook-timestamp", time)
            .header("webhook-id", id);
        match request.body(body).send().await.map_err(reqwest::Error::without_url) {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(Failure::of_reply(&reply)),
            Err(error) => {
                let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                let kind = if error.is_connect() { FailureKind::Outage } else { FailureKind::Attempt };
                Err(Failure { cause: root.unwrap_or(&error).to_string(), kind, retry_after: None })
            }
        }
    }
}

pub(super) struct WebhookSender {
    pub(super) name: String,
    pub(super) endpoint: Endpoint,
    pub(super) status: Arc<Mutex<WebhookStatus>>,
    pub(super) dissemination: Arc<Dissemination>,
    pub(super) dead_letters: Arc<DeadLetters>,
}

impl WebhookSender {
    pub(super) async fn run(&self, retries_dead_letters: bool) {
        if retries_dead_letters && let Err(error) = self.retry_dead_letters().await {
            self.report(Some(error.to_string()));
        }
        loop {
            if let Err(error) = self.deliver_next().await {
                self.report(Some(error.to_string()));
                sleep(Backoff::PAUSE_MAX).await;
            }
        }
    }

    fn report(&self, failure: Option<String>) {
        let mut status = self.status.lock();
        if let Some(cause) = failure.as_ref().filter(|_| status.failure != failure) {
            tracing::warn!(subscription = self.name, cause, "a webhook fails");
        }
        status.failure = failure;
    }

    async fn retry_dead_letters(&self) -> Result<(), Error> {
        let mut seq = 0;
        while let Some(earlier) = self.dead_letters.next(&self.name, seq)? {
            seq = earlier.event.seq();
            match self.deliver(&earlier.event, NonZeroU32::MIN).await {
                Ok(()) => self.dead_letters.forget(&self.name, seq).await?,
                Err(cause) => self.dead_letters.put(&self.name, &earlier.event, &cause)?,
            }
        }
        Ok(())
    }

    async fn deliver_next(&self) -> Result<(), Error> {
        let Self { dissemination, name, .. } = self;
        let handled = dissemination.subscription(name)?.acknowledged;
        dissemination.wait_for_events(name, handled).await?;
        for stored in dissemination.events(name, handled, 1)? {
            let seq = stored.seq;
            if let Some(event) = Event::from_stored(stored)?
                && let Err(cause) = self.deliver(&event, self.endpoint.attempts).await
            {
                self.dead_letters.put(name, &event, &cause)?;
            }
            dissemination.acknowledge(name, seq).await?;
        }
        Ok(())
    }

    async fn deliver(&self, event: &Event, attempts: NonZeroU32) -> Result<(), String> {
        let mut left = attempts.get();
        let mut backoff = Backoff::default();
        while let Err(Failure { cause, kind, retry_after }) = self.endpoint.post(&self.name, event).await {
            if kind == FailureKind::Gone {
                self.report(Some(format!("{cause}, so events wait until the webhook is set again or ended")));
                return std::future::pending().await;
            }
            self.report(Some(cause.clone()));
            left -= u32::from(kind == FailureKind::Attempt);
            let retry_after = retry_after.unwrap_or_default();
            if left == 0 {
                // The wait was asked of the next event too.
                sleep(retry_after).await;
                return Err(cause);
            }
            sleep(backoff.next_pause().max(retry_after)).await;
        }
        self.report(None);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that Standard Webhooks' libraries test themselves with.
    #[test]
    fn it_signs_as_the_standard_does() {
        let secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".into();
        let endpoint =
            Endpoint::of(&Row { url: "http://127.0.0.1".into(), secret, attempts: NonZeroU32::MIN }).unwrap();
        let signature =
            endpoint.signature("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
