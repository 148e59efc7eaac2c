//! Reading a stream of events, and telling the node what became of each.

use std::{io, pin::Pin, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Sleep, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    client::Client,
    handlers::Handler,
    output::{Outcome, Output, say},
};

/// The node sends a keepalive every 10 seconds.
const SILENCE_MAX: Duration = Duration::from_secs(45);
/// Events that have already arrived are printed together, and take one acknowledgement.
const ROUND_EVENTS_MAX: usize = 256;

/// What any line of the stream may have, whatever its type.
#[derive(Deserialize)]
struct Envelope {
    r#type: String,
    seq: Option<u64>,
    id: Option<String>,
    error: Option<netx::Error>,
}

pub(crate) struct Consumer<'a> {
    pub(crate) client: &'a Client,
    pub(crate) handler: Handler<'a>,
    /// Of a durable subscription.
    pub(crate) name: Option<&'a str>,
    /// The stream is of the events that were set aside, and so has an end.
    pub(crate) reads_aside: bool,
    /// How many more documents to handle.
    pub(crate) wanted: u64,
}

impl Consumer<'_> {
    /// None if the time was up. That is looked at between events, so that none is handled and left unacknowledged.
    pub(crate) async fn run(
        mut self,
        events: Response,
        mut time_is_up: Pin<&mut Sleep>,
        out: &mut Output,
    ) -> Result<Option<Outcome>> {
        let events = FramedRead::new(
            StreamReader::new(events.bytes_stream().map_err(io::Error::other)),
            LinesCodec::new(),
        );
        let mut rounds = events.ready_chunks(if self.handler.acts() { 1 } else { ROUND_EVENTS_MAX });
        let mut outcome = Outcome::Done;
        while self.wanted > 0 {
            let round = tokio::select! {
                biased;
                () = &mut time_is_up => return Ok(None),
                round = timeout(SILENCE_MAX, rounds.next()) => round.ok().context("the node has gone silent")?,
            };
            let lines = match round {
                None if self.reads_aside => break,
                round => round.context("the node ended the stream")?,
            };
            let (mut handled, mut ending) = (None, Ok(()));
            for line in lines {
                if self.wanted > 0 && ending.is_ok() {
                    let line = line.ok().context("the connection to the node broke");
                    ending = self.take(line, &mut handled, out).await.map(|one| outcome = outcome.max(one));
                }
            }
            if let Some((name, seq)) = self.name.zip(handled) {
                let request = self.client.request(Method::POST, &["subscriptions", name, "ack"]);
                let acknowledged = self.client.send(request.json(&json!({ "seq": seq }))).await;
                ending = ending.and(
                    acknowledged.map(drop).context("cannot acknowledge, so the last events will come again"),
                );
            }
            ending?;
        }
        Ok(Some(outcome))
    }

    /// Sets `handled` if the event is to be acknowledged.
    async fn take(
        &mut self,
        line: Result<String>,
        handled: &mut Option<u64>,
        out: &mut Output,
    ) -> Result<Outcome> {
        let line = line?;
        let envelope: Envelope =
            serde_json::from_str(&line).context("the node sent something that is no event")?;
        if let Some(error) = envelope.error {
            bail!(error);
        }
        let Some(seq) = envelope.seq else { return Ok(Outcome::Done) };
        let verdict = self.handler.handle(&line, out).await?;
        out.flush()?;
        self.wanted -= u64::from(envelope.r#type == "document");
        let aside =
            |method, name| self.client.request(method, &["subscriptions", name, "aside", &seq.to_string()]);
        match (verdict, self.name) {
            (Ok(()), Some(name)) if self.reads_aside => {
                drop(self.client.send(aside(Method::DELETE, name)).await?)
            }
            (Ok(()), _) => *handled = Some(seq),
            (Err(failure), Some(name)) => {
                self.client.send(aside(Method::PUT, name).json(&json!({ "failure": failure }))).await?;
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
