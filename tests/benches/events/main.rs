//! What an event costs when each document matches 5,000 of one node's 100,000 subscriptions.
//!
//! `./bench events [--quick]`. It reads Linux's `/proc`.

#[path = "../common/alerts.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod alerts;
#[path = "../common/member.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod member;
#[path = "../common/proc.rs"]
mod proc;

use std::{
    fs,
    io::Write,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::{alerts::Workload, member::Member, proc::wait_for};

const SUBSCRIPTIONS: usize = 100_000;
const WORKLOAD: Workload = Workload { zones: 20, subscribers: 1 };
const MATCHES: usize = SUBSCRIPTIONS / WORKLOAD.zones;

struct Pair {
    publisher: Member,
    subscriber: Member,
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    published: u64,
}

impl Pair {
    fn start() -> Result<Self> {
        let publisher = Member::start(&[])?;
        let subscriber = Member::start(&["--join", publisher.run(&["invite"])?.trim()])?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let pair =
            Self { publisher, subscriber, runtime: tokio::runtime::Runtime::new()?, client, published: 0 };
        // The filters all differ, and every magnitude passes.
        let subscription = |n: usize| {
            let xpath =
                format!("/alert/info[area/zone = 'Z{}' and magnitude > 0.{n:06}]", n % WORKLOAD.zones);
            json!({ "name": n.to_string(), "xpath": xpath })
        };
        for first in (0..SUBSCRIPTIONS).step_by(1000) {
            let body = json!({ "subscriptions": Value::from_iter((first..first + 1000).map(subscription)) });
            pair.call(pair.client.patch(format!("{}/v1/subscriptions", pair.subscriber.url()?)).json(&body))?;
        }
        Ok(pair)
    }

    fn call(&self, request: reqwest::RequestBuilder) -> Result<Value> {
        self.runtime.block_on(async { Ok(request.send().await?.error_for_status()?.json().await?) })
    }

    /// Publishes, and waits until the first and the last subscription of each zone have stored all that they are owed.
    fn deliver(&mut self, documents: u64) -> Result<()> {
        let serials = self.published..self.published + documents;
        self.published = serials.end;
        let mut command = self.publisher.command(&["pub", "--split", "alert", "-"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let dump = String::from_iter(serials.map(|serial| WORKLOAD.alert(serial)));
        child.stdin.take().context("it has no input")?.write_all(dump.as_bytes())?;
        ensure!(child.wait()?.success(), "`pub` failed");
        let url = self.subscriber.url()?;
        for n in (0..WORKLOAD.zones).chain(SUBSCRIPTIONS - WORKLOAD.zones..SUBSCRIPTIONS) {
            let due =
                (0..self.published).filter(|&serial| WORKLOAD.zone(serial) == n % WORKLOAD.zones).count();
            wait_for("the events", || {
                let subscription = self.call(self.client.get(format!("{url}/v1/subscriptions/{n}"))).ok()?;
                (subscription["last_seq"] == due).then_some(())
            })?;
        }
        Ok(())
    }

    fn cpu(&self) -> Result<[Duration; 2]> {
        Ok([self.publisher.cpu()?, self.subscriber.cpu()?])
    }

    fn until_at_rest(&self) -> Result<()> {
        loop {
            let before = self.cpu()?.into_iter().sum::<Duration>();
            std::thread::sleep(Duration::from_secs(1));
            if self.cpu()?.into_iter().sum::<Duration>() - before < Duration::from_millis(50) {
                return Ok(());
            }
        }
    }

    fn measure(&mut self, name: &str, documents: u64, at_once: u64) -> Result<()> {
        self.until_at_rest()?;
        let cpu = self.cpu()?;
        let bytes = loopback_bytes()?;
        let began = Instant::now();
        (0..documents / at_once).try_for_each(|_| self.deliver(at_once))?;
        let events = documents as f64 * MATCHES as f64;
        let each = |time: Duration| time.as_secs_f64() * 1e6 / events;
        let elapsed = each(began.elapsed());
        let [publisher, subscriber] = self.cpu()?;
        let bytes = (loopback_bytes()? - bytes) as f64 / events;
        println!(
            "| {name} | {elapsed:.2} | {:.2} | {:.2} | {bytes:.1} |",
            each(publisher - cpu[0]),
            each(subscriber - cpu[1])
        );
        Ok(())
    }
}

fn loopback_bytes() -> Result<u64> {
    let devices = fs::read_to_string("/proc/net/dev")?;
    let line =
        devices.lines().find_map(|line| line.trim().strip_prefix("lo:")).context("there is no loopback")?;
    Ok(line.split_whitespace().next().context("it has no count")?.parse()?)
}

fn main() -> Result<()> {
    let documents = if std::env::args().any(|word| word == "--quick") { 1000 } else { 4000 };
    let mut pair = Pair::start()?;
    pair.deliver(100)?;
    println!("| For each event | Elapsed, µs | Publisher's CPU, µs | Subscriber's CPU, µs | Bytes sent |");
    println!("|---|--:|--:|--:|--:|");
    pair.measure("One document at a time", 100, 1)?;
    pair.measure("A stream", documents, documents)?;
    println!("The subscriber's memory peaked at {} MB.", pair.subscriber.peak_megabytes()?);
    Ok(())
}
