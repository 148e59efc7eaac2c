//! How fast a large document crosses a slow or lossy link between two real nodes, and what it does to alerts.
//!
//! `./bench link [loopback] [lossy] [narrow] [shallow] [--quick]`. It reads Linux's `/proc`.

#[path = "../common/member.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod member;
mod pair;
#[path = "../common/proc.rs"]
mod proc;
#[path = "../../../node/tests/common/proxy.rs"]
mod proxy;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use netx_tests::noise;

use self::{pair::Pair, proxy::Conditions};

const DOCUMENT_BYTES: usize = 10_000_000;
const ALERT_PAUSE: Duration = Duration::from_millis(100);
const IDLE_ALERTS: usize = 9;

/// A link of 100 ms. With a `queue_ms`, it carries 1 MB/s.
const fn link(loss: f64, queue_ms: Option<u64>) -> Option<Conditions> {
    let bottleneck = match queue_ms {
        Some(queue_ms) => Some((1_000_000, Duration::from_millis(queue_ms))),
        None => None,
    };
    Some(Conditions { round_trip: Duration::from_millis(100), loss, bottleneck })
}

const LINKS: [(&str, Option<Conditions>); 4] = [
    ("loopback", None),
    ("lossy", link(0.01, None)),
    ("narrow", link(0.01, Some(1000))),
    ("shallow", link(0.0, Some(20))),
];

fn main() -> Result<()> {
    let mut words = Vec::from_iter(std::env::args().skip(1));
    let bytes = DOCUMENT_BYTES / if words.iter().any(|word| word == "--quick") { 5 } else { 1 };
    words.retain(|word| !word.starts_with('-'));
    println!(
        "| Link | Delivery, s | KB/s | CPU, s | Bytes sent per byte | Alert, idle, ms | Beside a `get`, ms | Slowest, ms |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut chosen =
        LINKS.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name));
    chosen.try_for_each(|&(name, conditions)| measure(name, conditions, bytes))
}

fn measure(name: &str, conditions: Option<Conditions>, bytes: usize) -> Result<()> {
    let mut pair = Pair::start(conditions)?;
    let idle = (0..IDLE_ALERTS).map(|_| pair.deliver("<alert/>")).collect::<Result<_>>()?;

    let cpu = pair.cpu()?;
    let sent = pair.bytes_sent();
    let seconds = pair.deliver(&noise("alert", bytes, 0))?.as_secs_f64();
    let cpu = (pair.cpu()? - cpu).as_secs_f64();
    let sent = pair.bytes_sent().zip(sent).map(|(after, before)| (after - before) as f64 / bytes as f64);

    let busy = alerts_beside_get(&mut pair, bytes)?;
    println!(
        "| {name} | {seconds:.1} | {:.0} | {cpu:.2} | {} | {} | {} | {} |",
        bytes as f64 / 1000.0 / seconds,
        sent.map_or_else(String::new, |sent| format!("{sent:.2}")),
        median_and_most(idle).0,
        median_and_most(busy.clone()).0,
        median_and_most(busy).1,
    );
    Ok(())
}

/// A publisher's alerts wait for its own large delivery, to stay in order. They do not wait for a `get`.
fn alerts_beside_get(pair: &mut Pair, bytes: usize) -> Result<Vec<Duration>> {
    let mut get = pair.store(&noise("archive", bytes, 1))?;
    let getting = thread::spawn(move || get.status());
    let mut delays = Vec::new();
    while delays.is_empty() || !getting.is_finished() {
        let began = Instant::now();
        delays.push(pair.deliver("<alert/>")?);
        thread::sleep(ALERT_PAUSE.saturating_sub(began.elapsed()));
    }
    let status = getting.join().map_err(|_| anyhow!("`get` panicked"))??;
    anyhow::ensure!(status.success(), "`get` failed");
    Ok(delays)
}

/// In milliseconds.
fn median_and_most(mut delays: Vec<Duration>) -> (u128, u128) {
    delays.sort_unstable();
    (delays[delays.len() / 2].as_millis(), delays[delays.len() - 1].as_millis())
}
