//! The life of a publisher's or a subscriber's process. It takes orders on standard input and answers on
//! standard output, a line of JSON each.

use std::{
    io,
    ops::Range,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{runtime::Builder, sync::mpsc, time::sleep};

use crate::{
    activemq, http, library, nats,
    workload::{self, Workload},
};

/// A subscriber acknowledges once for this many events.
pub(crate) const ACKNOWLEDGED_AT_ONCE: u64 = 500;
/// Long enough for a lone document to arrive before the next is published.
const PACE: Duration = Duration::from_millis(5);

/// How a process reaches the others.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Access {
    Library { folder: PathBuf, join: Option<String> },
    Http { url: String },
    Nats { port: u16 },
    ActiveMq { port: u16 },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) access: Access,
    pub(crate) workload: Workload,
    /// Which subscriber it is. None for the publisher.
    pub(crate) subscriber: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Makes the alerts, outside the time that is measured.
    Prepare(Range<u64>),
    /// Answered when all are acknowledged.
    Publish,
    /// Answered with the time at which each was published.
    PublishOneByOne,
    /// Answered when a keyword search has ended.
    Search,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) serial: u64,
    pub(crate) subscription: usize,
    pub(crate) time_us: u64,
}

pub(crate) trait Publisher {
    /// Ends when every document is acknowledged.
    async fn publish_all(&mut self, documents: Vec<Bytes>) -> Result<()>;

    async fn search(&self) -> Result<()> {
        anyhow::bail!("it has no search")
    }
}

/// Where a subscriber's tasks put what they get.
#[derive(Clone)]
pub(crate) struct Inbox(mpsc::UnboundedSender<Result<Arrival>>);

impl Inbox {
    pub(crate) fn take(&self, subscription: usize, alert: &str) {
        let arrival =
            workload::serial(alert).map(|serial| Arrival { serial, subscription, time_us: now_us() });
        drop(self.0.send(arrival.context("an alert is damaged")));
    }

    /// Runs a reader, whose failure fails the process.
    pub(crate) fn spawn<F>(&self, read: impl FnOnce(Self) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let failures = self.0.clone();
        let reading = read(self.clone());
        tokio::spawn(async move { reading.await.map_err(|error| failures.send(Err(error))) });
    }
}

pub(crate) fn play(Job { access, workload, subscriber }: Job) -> Result<()> {
    let mut runtime = match access {
        Access::Library { .. } => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let Some(subscriber) = subscriber else {
        return runtime.block_on(async {
            match access {
                Access::Library { folder, join } => {
                    let node = library::open(&folder, join).await?;
                    publish(node.invite()?.ticket, node, workload).await
                }
                Access::Http { url } => publish((), http::Client::new(url)?, workload).await,
                Access::Nats { port } => {
                    publish((), nats::Connection::with_stream(port).await?, workload).await
                }
                Access::ActiveMq { port } => {
                    publish((), activemq::Connection::open(port).await?, workload).await
                }
            }
        });
    };
    // As a task, because waking the main thread for each event would be a cost of this harness.
    runtime.block_on(runtime.spawn(subscribe(access, workload, subscriber)))?
}

async fn publish(greeting: impl Serialize, mut publisher: impl Publisher, workload: Workload) -> Result<()> {
    answer(&greeting)?;
    let mut alerts = Vec::new();
    while let Some(order) = next_order().await? {
        let mut times_us = Vec::new();
        match order {
            Order::Prepare(serials) => alerts = serials.map(|serial| workload.alert(serial).into()).collect(),
            Order::Publish => publisher.publish_all(std::mem::take(&mut alerts)).await?,
            Order::Search => publisher.search().await?,
            Order::PublishOneByOne => {
                for alert in alerts.drain(..) {
                    times_us.push(now_us());
                    publisher.publish_all(vec![alert]).await?;
                    sleep(PACE).await;
                }
            }
        }
        answer(&times_us)?;
    }
    Ok(())
}

/// Each order is how many alerts to wait for.
async fn subscribe(access: Access, workload: Workload, subscriber: usize) -> Result<()> {
    let subscriptions = workload.subscriptions(subscriber).collect();
    let (inbox, mut arrived) = mpsc::unbounded_channel();
    let inbox = Inbox(inbox);
    match access {
        Access::Library { folder, join } => {
            library::subscribe(library::open(&folder, join).await?, subscriptions, inbox).await?;
        }
        Access::Http { url } => http::Client::new(url)?.subscribe(subscriptions, inbox).await?,
        Access::Nats { port } => {
            let filters = if workload.zones == 1 { Vec::new() } else { subscriptions };
            nats::Connection::open(port).await?.subscribe(filters, inbox).await?;
        }
        Access::ActiveMq { port } => {
            activemq::Connection::open(port).await?.subscribe(subscriptions, inbox).await?
        }
    }
    answer(&())?;
    while let Some(count) = next_order::<usize>().await? {
        let mut arrivals = Vec::with_capacity(count);
        while arrivals.len() < count || !arrived.is_empty() {
            arrivals.push(arrived.recv().await.context("the subscriptions have ended")??);
        }
        answer(&arrivals)?;
    }
    Ok(())
}

async fn next_order<T: DeserializeOwned>() -> Result<Option<T>> {
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    Ok(line.as_deref().map(serde_json::from_str).transpose()?)
}

fn answer(value: &impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(value)?);
    Ok(())
}

fn now_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}
