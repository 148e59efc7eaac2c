//! A publisher and a subscriber, with a link between them.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use netx::{Receipt, Status};

use crate::{
    member::Member,
    proc::wait_for,
    proxy::{Conditions, Proxy},
};

pub(crate) struct Pair {
    publisher: Member,
    subscriber: Member,
    proxy: Option<Proxy>,
    /// `netx sub`, and what it prints.
    reader: Child,
    events: BufReader<ChildStdout>,
}

impl Pair {
    pub(crate) fn start(conditions: Option<Conditions>) -> Result<Self> {
        let proxy = conditions.map(Proxy::start).transpose()?;
        let publisher =
            Member::start(&["--advertise", &proxy.as_ref().map(Proxy::address).unwrap_or_default()])?;
        let status: Status = serde_json::from_str(&publisher.run(&["--json", "status"])?)?;
        proxy.iter().for_each(|proxy| proxy.lead_to(status.listen));
        // The publisher cannot dial it, and so go round the proxy.
        let subscriber = Member::start(&["--outbound-only", "--join", publisher.run(&["invite"])?.trim()])?;
        subscriber.run(&["sub", "/alert", "--name", "alerts", "--detach"])?;
        let mut reader = subscriber.command(&["--json", "sub", "--name", "alerts"]);
        let mut reader = reader.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let events = BufReader::new(reader.stdout.take().context("it has no output")?);
        Ok(Self { publisher, subscriber, proxy, reader, events })
    }

    fn publish(&self, xml: &str) -> Result<Receipt> {
        let mut command = self.publisher.command(&["--json", "pub", "-"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().context("it has no input")?.write_all(xml.as_bytes())?;
        Ok(serde_json::from_slice(&child.wait_with_output()?.stdout)?)
    }

    /// Publishes a document, and returns the time from its receipt until the subscriber has printed it.
    pub(crate) fn deliver(&mut self, xml: &str) -> Result<Duration> {
        self.publish(xml)?;
        let began = Instant::now();
        ensure!(self.events.skip_until(b'\n')? > xml.len(), "the event is not the document");
        Ok(began.elapsed())
    }

    /// Publishes a document that nobody subscribes to, and returns the command by which the subscriber gets it.
    pub(crate) fn store(&self, xml: &str) -> Result<Command> {
        let id = self.publish(xml)?.id.to_string();
        wait_for("the document to be announced", || self.subscriber.run(&["query", "/archive"]).ok())?;
        let mut get = self.subscriber.command(&["get", &id]);
        get.stdout(Stdio::null());
        Ok(get)
    }

    /// Of both nodes.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        Ok(self.publisher.cpu()? + self.subscriber.cpu()?)
    }

    pub(crate) fn bytes_sent(&self) -> Option<u64> {
        self.proxy.as_ref().map(Proxy::bytes)
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        drop(self.reader.kill());
        drop(self.reader.wait());
    }
}
