//! Reading a stream of events, and telling the node what became of each.

use std::{io, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use netx::Lacked;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use crate::{
    client::{Client, handlers::Handler},
    output::{Outcome, Output, members, say},
};

/// The node sends a keepalive every 10 seconds.
const SILENCE_MAX: Duration = Duration::from_secs(45);
/// Events that have already arrived are printed together, and take one acknowledgement.
const ROUND_EVENTS_MAX: usize = 256;

/// What a slow reader has taken is acknowledged after this long, without waiting for the rest of the round.
const ACKNOWLEDGEMENT_DELAY: Duration = Duration::from_millis(50);

/// What any line of the stream may have, whatever its type.
#[derive(Deserialize)]
struct Envelope {
    r#type: String,
    seq: Option<u64>,
    id: Option<String>,
    error: Option<netx::Error>,
    #[serde(default)]
    lacks: Vec<Lacked>,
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
    pub(crate) handler: Handler<'a>,
    /// Of a durable subscription.
    pub(crate) name: Option<&'a str>,
    /// The stream is of the events that were set aside, and so has an end.
    pub(crate) reads_dead_letters: bool,
    /// How many more documents to handle.
    pub(crate) wanted: u64,
    /// It is looked at between events, so that none is handled and left unacknowledged.
    pub(crate) deadline: Instant,
    /// The last event that is handled and not acknowledged, and when the first such was.
    pub(crate) unacknowledged: Option<(u64, Instant)>,
}

impl Consumer<'_> {
    pub(crate) async fn run(mut self, events: Response, out: &mut Output) -> Result<Outcome> {
        if self.name.is_some() && !self.handler.acts() {
            out.watch_reader();
        }
        let events = FramedRead::new(
            StreamReader::new(events.bytes_stream().map_err(io::Error::other)),
            LinesCodec::new(),
        );
        let mut rounds = events.ready_chunks(if self.handler.acts() { 1 } else { ROUND_EVENTS_MAX });
        let mut outcome = Outcome::Done;
        while self.wanted > 0 {
            let round = tokio::select! {
                biased;
                () = sleep_until(self.deadline) => bail!(TimedOut),
                round = timeout(SILENCE_MAX, rounds.next()) => round.ok().context("the node has gone silent")?,
            };
            let lines = match round {
                None if self.reads_dead_letters => break,
                round => round.context("the node ended the stream")?,
            };
            let taken = self.take_all(lines, out).await;
            let acknowledged = self.acknowledge().await;
            outcome = outcome.max(taken?);
            acknowledged?;
        }
        Ok(outcome)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        let Some((name, (seq, _))) = self.name.zip(self.unacknowledged.take()) else { return Ok(()) };
        let request = self.client.request(Method::POST, &["subscriptions", name, "ack"]);
        let acknowledged = self.client.send(request.json(&json!({ "seq": seq }))).await;
        acknowledged.map(drop).context("cannot acknowledge, so the last events will come again")
    }

    async fn take_all(
        &mut self,
        lines: Vec<Result<String, LinesCodecError>>,
        out: &mut Output,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::Done;
        for line in lines {
            if self.wanted == 0 {
                break;
            }
            outcome =
                outcome.max(self.take(&line.ok().context("the connection to the node broke")?, out).await?);
        }
        Ok(outcome)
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
        let envelope: Envelope =
            serde_json::from_str(line).context("the node sent something that is no event")?;
        if let Some(error) = envelope.error {
            bail!(error);
        }
        report_backfill(&envelope.lacks);
        if envelope.r#type == "publishers_gone" {
            report_publishers_gone();
        }
        let Some(seq) = envelope.seq else { return Ok(Outcome::Done) };
        let handled = self.handler.handle(line, out).await?;
        self.until_taken(out).await?;
        self.wanted -= u64::from(envelope.r#type == "document");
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
