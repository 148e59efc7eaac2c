//! `netx sub --shared`: handling the events that the node lends, and telling it of each.

use std::{collections::BTreeSet, num::NonZeroU32, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{
    Client,
    consumer::{Envelope, Progress, ROUND_EVENTS_MAX, SILENCE_MAX, TimedOut, disconnected, lines},
    handlers::{Handler, Job, Step},
};
use crate::output::{Outcome, Output, say};

/// What is done with an event.
struct Handled {
    seq: u64,
    attempt: u32,
    is_document: bool,
    outcome: Result<(), String>,
}

pub(crate) struct Worker<'a> {
    pub(crate) client: &'a Client,
    pub(crate) handler: &'a Handler<'a>,
    pub(crate) name: &'a str,
    pub(crate) jobs: NonZeroU32,
    pub(crate) ack_wait: Duration,
    /// No command is started after it.
    pub(crate) deadline: Instant,
    pub(crate) progress: &'a mut Progress,
}

async fn finish(job: Job<'_>, handled: Handled) -> Result<Handled> {
    Ok(Handled { outcome: job.run().await?, ..handled })
}

impl<'a> Worker<'a> {
    fn request(&self, route: &str) -> RequestBuilder {
        self.client.request(Method::POST, &["subscriptions", self.name, route])
    }

    /// It takes no more than it can start at once, so that the other workers get the rest.
    pub(crate) fn fetch(&self, out: &Output) -> RequestBuilder {
        let batch = match self.handler.acts() {
            true => self.jobs.get().into(),
            // What a pipe's reader leaves unread would come again with an attempt spent.
            false if out.is_watched() => 1,
            false => ROUND_EVENTS_MAX as u64,
        };
        let terms = [
            ("batch", batch.min(self.progress.wanted).max(1)),
            ("max_deliver", self.handler.attempts().get().into()),
        ];
        self.request("fetch")
            .query(&terms)
            .query(&[("ack_wait", humantime::format_duration(self.ack_wait).to_string())])
    }

    async fn tell(&self, route: &str, body: Value) -> Result<()> {
        self.client
            .send(self.request(route).json(&body))
            .await
            .map(drop)
            .context("the last events will come again")
    }

    pub(crate) async fn run(mut self, events: Response, out: &mut Output) -> Result<()> {
        let mut rounds = lines(events).ready_chunks(ROUND_EVENTS_MAX);
        let mut running = FuturesUnordered::new();
        // Each event that is being handled, with whether it is a document.
        let mut held = BTreeSet::new();
        let mut heard = Instant::now();
        let mut renewed = heard;
        // Commands that are running are left to end first.
        let mut ending = None;
        while !running.is_empty() || ending.is_none() && self.progress.wanted > 0 {
            let mut done = Vec::new();
            let room = self
                .progress
                .wanted
                .saturating_sub(held.iter().filter(|(_, is_document)| *is_document).count() as u64);
            tokio::select! {
                biased;
                Some(handled) = running.next() => done.push(handled?),
                () = sleep_until(renewed + self.ack_wait / 3), if !held.is_empty() => {
                    renewed = Instant::now();
                    self.tell("progress", json!({ "seqs": Vec::from_iter(held.iter().map(|&(seq, _)| seq)) })).await.ok();
                }
                () = sleep_until(self.deadline), if ending.is_none() => ending = Some(TimedOut.into()),
                round = rounds.next(), if ending.is_none() && room > 0 => {
                    heard = Instant::now();
                    if held.is_empty() {
                        renewed = heard;
                    }
                    let mut room = room;
                    for line in round.unwrap_or_else(|| vec![Err(disconnected("the node ended the stream"))]) {
                        match line.and_then(|line| self.begin(&line, &mut room, out)) {
                            Ok(Some((handled, None))) => done.push(handled),
                            // It came again while it is still being handled here.
                            Ok(Some((handled, Some(_)))) if !held.insert((handled.seq, handled.is_document)) => {}
                            Ok(Some((handled, Some(job)))) => running.push(finish(job, handled)),
                            Ok(None) => {}
                            Err(error) => ending = ending.or(Some(error)),
                        }
                    }
                }
                () = sleep_until(heard + SILENCE_MAX), if ending.is_none() && room > 0 => {
                    ending = Some(disconnected("the node has gone silent"));
                }
            }
            done.iter().for_each(|handled: &Handled| _ = held.remove(&(handled.seq, handled.is_document)));
            if let Err(error) = self.settle(done, out).await {
                ending = ending.or(Some(error));
            }
        }
        ending.map_or(Ok(()), Err)
    }

    /// None if a line is no event, or there is no room for it.
    fn begin(
        &self,
        line: &str,
        room: &mut u64,
        out: &mut Output,
    ) -> Result<Option<(Handled, Option<Job<'a>>)>> {
        let Envelope { r#type, seq, attempt, .. } = Envelope::open(line)?;
        let Some(seq) = seq.filter(|_| *room > 0) else { return Ok(None) };
        let handled = Handled {
            seq,
            attempt: attempt.unwrap_or(1),
            is_document: r#type == "document",
            outcome: Ok(()),
        };
        *room -= u64::from(handled.is_document);
        Ok(Some(match self.handler.prepare(line, out)? {
            Step::Ended(outcome) => (Handled { outcome, ..handled }, None),
            Step::Run(job) => (handled, Some(job)),
        }))
    }

    async fn settle(&mut self, done: Vec<Handled>, out: &mut Output) -> Result<()> {
        let seqs = Vec::from_iter(done.iter().filter(|it| it.outcome.is_ok()).map(|it| it.seq));
        if !seqs.is_empty() {
            out.flush()?;
            while !out.is_taken((self.ack_wait / 3).min(Duration::from_secs(1)))? {
                ensure!(Instant::now() < self.deadline, TimedOut);
                self.tell("progress", json!({ "seqs": seqs })).await?;
            }
            self.tell("ack", json!({ "seqs": seqs })).await?;
        }
        for Handled { seq, attempt, is_document, outcome } in done {
            let is_last = attempt >= self.handler.attempts().get();
            if let Err(failure) = &outcome {
                self.tell("nak", json!({ "seq": seq, "attempt": attempt, "failure": failure })).await?;
                if !is_last {
                    say!("netx: event {seq} comes again, because {failure}");
                    continue;
                }
                say!("netx: event {seq} is set aside, because {failure}; try it again with --aside");
                self.progress.outcome = Outcome::Failed;
            }
            self.progress.wanted = self.progress.wanted.saturating_sub(is_document.into());
        }
        Ok(())
    }
}
