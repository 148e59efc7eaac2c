//! Four workers that share a backlog and acknowledge each event, beside a JetStream pull consumer.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Instant,
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::{select_all, try_join_all};
use reqwest::Method;

use crate::{
    http::Client,
    nats::Connection,
    percentile, ratio,
    role::Publisher,
    system::{System, nats, start_broker, start_node},
    workload::{Workload, serial},
};

const WORKERS: usize = 4;

/// How many events a worker takes at once, and how many there are in a round.
const CASES: [(u64, u64); 2] = [(100, 40_000), (1, 4_000)];

/// What the workers of one round have done.
pub(crate) struct Tally {
    unclaimed: AtomicU64,
    unacknowledged: AtomicU64,
    serials: AtomicU64,
}

impl Tally {
    fn new(count: u64) -> Self {
        Self { unclaimed: count.into(), unacknowledged: count.into(), serials: 0.into() }
    }

    /// False if there are not so many left.
    pub(crate) fn claim(&self, count: u64) -> bool {
        self.unclaimed
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(count))
            .is_ok()
    }

    pub(crate) fn handle(&self, alert: &str) {
        self.serials.fetch_add(serial(alert).unwrap_or(0), Ordering::Relaxed);
    }

    /// True if those were the last.
    pub(crate) fn acknowledged(&self, count: u64) -> bool {
        self.unacknowledged.fetch_sub(count, Ordering::Relaxed) == count
    }
}

/// Events a second, once it is seen that each was handled once.
async fn timed(count: u64, work: impl AsyncFnOnce(&Tally) -> Result<()>) -> Result<f64> {
    let tally = Tally::new(count);
    let began = Instant::now();
    work(&tally).await?;
    let rate = count as f64 / began.elapsed().as_secs_f64();
    ensure!(tally.serials.into_inner() == (1..=count).sum::<u64>(), "not every event was handled once");
    Ok(rate)
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(rounds: usize) -> Result<()> {
    println!("\nFour workers that share a backlog\n");
    if !System::Nats.is_installed() {
        println!("NATS is not installed.");
        return Ok(());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut servers = Vec::new();
    let port = start_broker(nats, folder.path(), &mut servers)?;
    let mut node = Client::new(start_node(&folder.path().join("node"), &mut None, &mut servers)?)?;
    node.call(Method::PUT, "subscriptions/workers", r#"{"xpath": "/alert"}"#).await?;
    let mut broker = Connection::with_stream(port).await?;
    broker.add_pull_consumer().await?;

    println!("| Batch | NATS JetStream, events a second | netx |\n|---|---|---|");
    let mut published = 0;
    for (batch, count) in CASES {
        let workload = Workload { zones: 1, subscribers: 1 };
        let alerts = Vec::from_iter((1..=count).map(|serial| Bytes::from(workload.alert(serial))));
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..rounds {
            broker.publish_all(alerts.clone()).await?;
            let workers = try_join_all((0..WORKERS).map(|number| Connection::worker(port, number))).await?;
            let pull = async |tally: &Tally| {
                try_join_all(workers.into_iter().map(|it| it.pull(batch, tally))).await.map(drop)
            };
            rates[0].push(timed(count, pull).await?);

            node.publish_all(alerts.clone()).await?;
            published += count;
            node.until_event("workers", published).await?;
            let fetch = async |tally: &Tally| {
                select_all((0..WORKERS).map(|_| Box::pin(node.work(batch, tally)))).await.0
            };
            rates[1].push(timed(count, fetch).await?);
        }
        let [peers, own] = rates.map(|rates| percentile(&rates, 50).unwrap_or_default());
        println!("| {batch} | {peers:.0} | {own:.0} ({}x) |", ratio(own / peers));
    }
    Ok(())
}
