//! Reading a stream of events, and telling the node what became of each.

use std::{io, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use netx::{Lacked, NodeId};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    client::{Client, Disconnected, handlers::Handler, recent::Recent},
    output::{Outcome, Output, members, say},
};

/// The node sends a keepalive every 10 seconds.
pub(super) const SILENCE_MAX: Duration = Duration::from_secs(45);
/// Events that have already arrived are printed together, and take one acknowledgement.
pub(super) const ROUND_EVENTS_MAX: usize = 256;

/// What a slow reader has taken is acknowledged after this long, without waiting for the rest of the round.
const ACKNOWLEDGEMENT_DELAY: Duration = Duration::from_millis(50);

/// What any line of the stream may have, whatever its type.
#[derive(Deserialize)]
pub(super) struct Envelope {
    pub(super) r#type: String,
    pub(super) seq: Option<u64>,
    pub(super) attempt: Option<u32>,
    id: Option<String>,
    publisher: Option<NodeId>,
    published: Option<Timestamp>,
    error: Option<netx::Error>,
    #[serde(default)]
    lacks: Vec<Lacked>,
}

impl Envelope {
    /// Reads a line, and acts on it if it is no event.
    pub(super) fn open(line: &str) -> Result<Self> {
        let mut envelope: Self =
            serde_json::from_str(line).context("the node sent something that is no event")?;
        if let Some(error) = envelope.error.take() {
            bail!(error);
        }
        report_backfill(&envelope.lacks);
        if envelope.r#type == "publishers_gone" {
            report_publishers_gone();
        }
        Ok(envelope)
    }
}

pub(super) fn lines(reply: Response) -> impl Stream<Item = Result<String>> + Unpin {
    let lines =
        FramedRead::new(StreamReader::new(reply.bytes_stream().map_err(io::Error::other)), LinesCodec::new());
    lines.map_err(|_| disconnected("the connection to the node broke"))
}

pub(super) fn disconnected(cause: &str) -> anyhow::Error {
    Disconnected(cause.into()).into()
}

/// What lasts from one connection to the next.
pub(crate) struct Progress {
    /// How many more documents to handle.
    pub(crate) wanted: u64,
    pub(crate) outcome: Outcome,
    /// For an unnamed subscription that may have to be made again.
    pub(crate) recent: Option<Recent>,
}

/// Names the members whose earlier matches `--since` cannot have yet.
pub(crate) fn report_backfill(lacks: &[Lacked]) {
    if !lacks.is_empty() {
        say!("netx: any earlier matches on these members come only once they answer:{}", members(lacks));
    }
}

pub(crate) fn report_publishers_gone() {
    say!("netx: all the publishers that the subscription names have left or been revoked");
}

/// The time that was given has run out.
#[derive(Debug, thiserror::Error)]
#[error("timed out")]
pub(crate) struct TimedOut;

pub(crate) struct Consumer<'a> {
    pub(crate) client: &'a Client,
    pub(crate) handler: &'a Handler<'a>,
    /// Of a durable subscription.
    pub(crate) name: Option<&'a str>,
    /// The stream is of the events that were set aside, and so has an end.
    pub(crate) reads_dead_letters: bool,
    pub(crate) progress: &'a mut Progress,
    /// It is looked at between events, so that none is handled and left unacknowledged.
    pub(crate) deadline: Instant,
    /// The last event that is handled and not acknowledged, and when the first such was.
    pub(crate) unacknowledged: Option<(u64, Instant)>,
}

impl Consumer<'_> {
    pub(crate) async fn run(mut self, events: Response, out: &mut Output) -> Result<()> {
        let mut rounds = lines(events).ready_chunks(if self.handler.acts() { 1 } else { ROUND_EVENTS_MAX });
        while self.progress.wanted > 0 {
            let round = tokio::select! {
                biased;
                () = sleep_until(self.deadline) => bail!(TimedOut),
                round = timeout(SILENCE_MAX, rounds.next()) => round.map_err(|_| disconnected("the node has gone silent"))?,
            };
            let lines = match round {
                None if self.reads_dead_letters => break,
                round => round.ok_or_else(|| disconnected("the node ended the stream"))?,
            };
            let taken = self.take_all(lines, out).await;
            let acknowledged = self.acknowledge().await;
            taken.and(acknowledged)?;
        }
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<()> {
        let Some((name, (seq, _))) = self.name.zip(self.unacknowledged.take()) else { return Ok(()) };
        let request = self.client.request(Method::POST, &["subscriptions", name, "ack"]);
        let acknowledged = self.client.send(request.json(&json!({ "seq": seq }))).await;
        acknowledged.map(drop).context("cannot acknowledge, so the last events will come again")
    }

    async fn take_all(&mut self, lines: Vec<Result<String>>, out: &mut Output) -> Result<()> {
        for line in lines {
            if self.progress.wanted == 0 {
                break;
            }
            let outcome = self.take(&line?, out).await?;
            self.progress.outcome = self.progress.outcome.max(outcome);
        }
        Ok(())
    }

    async fn until_taken(&mut self, out: &mut Output) -> Result<()> {
        out.flush()?;
        loop {
            if self.unacknowledged.is_some_and(|(_, since)| since.elapsed() >= ACKNOWLEDGEMENT_DELAY) {
                self.acknowledge().await?;
            }
            if out.is_taken(ACKNOWLEDGEMENT_DELAY)? {
                return Ok(());
            }
            ensure!(Instant::now() < self.deadline, TimedOut);
        }
    }

    async fn take(&mut self, line: &str, out: &mut Output) -> Result<Outcome> {
        let envelope = Envelope::open(line)?;
        let is_new = match (&mut self.progress.recent, envelope.published.zip(envelope.publisher)) {
            (Some(recent), Some(publication)) => recent.note(publication, Timestamp::now()),
            (Some(recent), None) if envelope.r#type == "keepalive" => {
                recent.note_quiet(Timestamp::now());
                true
            }
            _ => true,
        };
        let Some(seq) = envelope.seq.filter(|_| is_new) else { return Ok(Outcome::Done) };
        let handled = self.handler.handle(line, out).await?;
        self.until_taken(out).await?;
        self.progress.wanted -= u64::from(envelope.r#type == "document");
        let dead_letter =
            |method, name| self.client.request(method, &["subscriptions", name, "aside", &seq.to_string()]);
        match (handled, self.name) {
            (Ok(()), Some(name)) if self.reads_dead_letters => {
                drop(self.client.send(dead_letter(Method::DELETE, name)).await?)
            }
            (Ok(()), _) => {
                let since = self.unacknowledged.map_or_else(Instant::now, |(_, since)| since);
                self.unacknowledged = Some((seq, since));
            }
            (Err(failure), Some(name)) => {
                self.client.send(dead_letter(Method::PUT, name).json(&json!({ "failure": failure }))).await?;
                say!("netx: event {seq} is set aside, because {failure}; try it again with --aside");
                return Ok(Outcome::Failed);
            }
            (Err(failure), None) => {
                say!("netx: gave up on {}, because {failure}", envelope.id.unwrap_or(envelope.r#type));
                return Ok(Outcome::Failed);
            }
        }
        Ok(Outcome::Done)
    }
}
