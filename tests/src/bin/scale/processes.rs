//! The same deliveries in the simulator and among real processes on loopback.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use netx_tests::{Setup, noise, simulate};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Fallible, document, publish, subscribe, wait};

/// Node 0 publishes, and the next ten subscribe.
const NODES: usize = 30;
const SUBSCRIBERS: usize = 10;
const FANOUT: u16 = 2;

/// How many documents of which size. The first only lets the publisher learn of its subscribers.
const ROUNDS: [(usize, usize); 3] = [(20, 10), (200, 2_000), (1, 4_000_000)];

/// Both sides count for this long, so that upkeep weighs the same.
const ROUND_SECONDS: u64 = 8;

/// For each node, the documents and the bytes that it has received, and the bytes that it has sent.
type Counters = Vec<[u64; 3]>;

fn report(side: &str, snapshots: &[Counters]) {
    for (pair, (count, bytes)) in snapshots.windows(2).zip(&ROUNDS[1..]) {
        let sum = |nodes: std::ops::Range<usize>, counter: usize| -> f64 {
            nodes.map(|node| (pair[1][node][counter] - pair[0][node][counter]) as f64).sum()
        };
        let subscribers = 1..1 + SUBSCRIBERS;
        let total = (count * bytes) as f64;
        let each = sum(subscribers.clone(), 0) / (count * SUBSCRIBERS) as f64;
        let others = sum(subscribers.end..NODES, 0);
        let received = sum(subscribers, 1) / total / SUBSCRIBERS as f64;
        let sent = sum(0..1, 2) / total;
        println!(
            "| {count} of {} KB | {side} | {each:.2} | {others} | {received:.2} | {sent:.2} |",
            bytes / 1000
        );
    }
}

fn simulated(seed: u64) -> Vec<Counters> {
    let near = Duration::from_millis(1);
    simulate(
        seed,
        Setup { fanout: FANOUT, delay_max: near, sync_time_max: near, ..Setup::default() },
        async |world| {
            world.populate(NODES).await;
            for node in 1..=SUBSCRIBERS {
                subscribe(world, node, "s", "/all").await;
            }
            let counters = |node| {
                let status = world.running(node).expect("it is up").dissemination.status();
                let traffic = world.traffic(node);
                [status.documents_received, traffic.bytes_received, traffic.bytes_sent]
            };
            let mut snapshots = Vec::new();
            for (count, bytes) in ROUNDS {
                futures::future::join_all(
                    (0..count).map(|_| publish(world, 0, document(world, "all", bytes))),
                )
                .await;
                wait(ROUND_SECONDS).await;
                snapshots.push((0..NODES).map(counters).collect());
            }
            snapshots
        },
    )
}

struct Process<'a> {
    netx: &'a Path,
    home: TempDir,
    child: Child,
}

impl<'a> Process<'a> {
    fn start(netx: &'a Path, ticket: Option<&str>) -> Fallible<Self> {
        let home = tempfile::tempdir()?;
        let mut command = Command::new(netx);
        command.arg("--dir").arg(home.path()).args([
            "node",
            "--http",
            "127.0.0.1:0",
            "--fanout",
            &FANOUT.to_string(),
        ]);
        let child = command.envs(ticket.map(|ticket| ("NETX_JOIN", ticket))).stderr(Stdio::null()).spawn()?;
        let process = Self { netx, home, child };
        let began = Instant::now();
        while !process.home.path().join("api").exists() {
            if began.elapsed() > Duration::from_secs(60) {
                return Err("a node did not start".into());
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(process)
    }

    fn run(&self, words: &[&str]) -> Fallible<String> {
        let output = Command::new(self.netx).arg("--dir").arg(self.home.path()).args(words).output()?;
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout)?),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    fn counters(&self) -> Fallible<[u64; 3]> {
        let status: Value = serde_json::from_str(&self.run(&["--json", "status"])?)?;
        let counter = |name: &str| status[name].as_u64().ok_or("the status lacks a counter");
        Ok([counter("documents_received")?, counter("bytes_received")?, counter("bytes_sent")?])
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn real(netx: &Path) -> Fallible<Vec<Counters>> {
    let mut nodes = vec![Process::start(netx, None)?];
    let ticket = nodes[0].run(&["invite"])?;
    for _ in 1..NODES {
        nodes.push(Process::start(netx, Some(ticket.trim()))?);
    }
    for node in &nodes[1..=SUBSCRIBERS] {
        node.run(&["sub", "/all", "--name", "s", "--detach"])?;
    }
    let mut snapshots = Vec::new();
    for (count, bytes) in ROUNDS {
        let folder = tempfile::tempdir()?;
        for number in 0..count {
            fs::write(folder.path().join(format!("{number}.xml")), noise("all", bytes, number as u64))?;
        }
        nodes[0].run(&["pub", &folder.path().to_string_lossy()])?;
        thread::sleep(Duration::from_secs(ROUND_SECONDS));
        snapshots.push(nodes.iter().map(Process::counters).collect::<Fallible<_>>()?);
    }
    Ok(snapshots)
}

pub(crate) fn run(seed: u64, netx: &Path) -> Fallible {
    println!(
        "| Documents | Where | Copies each | Copies to others | A subscriber's bytes | Publisher's bytes |"
    );
    println!("|---|---|---|---|---|---|");
    report("simulator", &simulated(seed));
    report("processes", &real(netx)?);
    Ok(())
}
