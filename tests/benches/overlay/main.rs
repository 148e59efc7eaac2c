//! Real nodes beside ActiveMQ and NATS JetStream, with every publisher and subscriber in a process of its own.
//!
//! `./bench overlay [thousand] [sixteen] [one] [workers] [library] [searched] [http] [nats] [activemq] [--quick]`
//!
//! It reads Linux's `/proc`, and counts all bytes on loopback, so `bench` gives it a network namespace.

mod activemq;
mod http;
mod library;
mod nats;
#[path = "../common/proc.rs"]
mod proc;
mod process;
mod role;
mod system;
mod trial;
mod workers;
#[path = "../common/alerts.rs"]
mod workload;

use anyhow::{Result, ensure};

use crate::{
    system::System,
    trial::{Totals, Trial},
    workload::Workload,
};

/// As in the `netx` command. The peers' clients have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const ALERTS_A_ROUND: u64 = 20_000;
/// It takes only some dozens a second.
const ALERTS_A_ROUND_ACTIVEMQ: u64 = 60;
const LONE_ALERTS_A_ROUND: u64 = 200;

struct Scenario {
    name: &'static str,
    title: &'static str,
    workload: Workload,
    peer: System,
}

const SCENARIOS: [Scenario; 3] = [
    Scenario {
        name: "thousand",
        title: "1,000 XPath subscriptions in one subscriber",
        workload: Workload { zones: 1000, subscribers: 1 },
        peer: System::ActiveMq,
    },
    Scenario {
        name: "sixteen",
        title: "16 subscribers that each want a sixteenth",
        workload: Workload { zones: 16, subscribers: 16 },
        peer: System::Nats,
    },
    Scenario {
        name: "one",
        title: "One subscriber that wants everything",
        workload: Workload { zones: 1, subscribers: 1 },
        peer: System::Nats,
    },
];

const SYSTEMS: [(&str, System); 5] = [
    ("library", System::Library),
    ("searched", System::Searched),
    ("http", System::Http),
    ("nats", System::Nats),
    ("activemq", System::ActiveMq),
];

fn main() -> Result<()> {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, job] = &words[..]
        && flag == process::ROLE
    {
        return role::play(serde_json::from_str(job)?);
    }
    let rounds = if words.iter().any(|word| word == "--quick") { 1 } else { ROUNDS };
    words.retain(|word| !word.starts_with('-'));
    let scenarios = [&SCENARIOS.map(|it| it.name)[..], &["workers"]].concat();
    let systems = SYSTEMS.map(|it| it.0);
    for word in &words {
        let is_known = scenarios.contains(&&**word) || systems.contains(&&**word);
        ensure!(is_known, "{word:?} is none of {scenarios:?} and {systems:?}");
    }
    let is_named = |name: &&str| words.iter().any(|word| word == name);
    let is_chosen = |name: &str, kind: &[&str]| is_named(&name) || !kind.iter().any(is_named);
    for scenario in SCENARIOS.iter().filter(|it| is_chosen(it.name, &scenarios)) {
        println!("\n{}\n", scenario.title);
        let mut entrants = vec![scenario.peer, System::Library, System::Searched, System::Http];
        entrants.retain(|&system| SYSTEMS.iter().any(|it| it.1 == system && is_chosen(it.0, &systems)));
        for absent in entrants.extract_if(.., |system| !system.is_installed()) {
            println!("{} is not installed.\n", absent.name());
        }
        report(scenario, &run(scenario, entrants, rounds)?);
    }
    if is_chosen("workers", &scenarios) {
        workers::run(rounds)?;
    }
    Ok(())
}

/// The systems take turns, so that whatever else the machine does falls on all alike.
fn run(scenario: &Scenario, systems: Vec<System>, rounds: usize) -> Result<Vec<Trial>> {
    let count = |system| if system == System::ActiveMq { ALERTS_A_ROUND_ACTIVEMQ } else { ALERTS_A_ROUND };
    let start = |system| Trial::start(system, scenario.workload, count(system) / 4);
    let mut trials: Vec<_> = systems.into_iter().map(start).collect::<Result<_>>()?;
    for _ in 0..rounds {
        for trial in &mut trials {
            if scenario.workload.zones == 1 {
                trial.trickle(LONE_ALERTS_A_ROUND)?;
            }
            trial.flood(count(trial.system))?;
        }
    }
    Ok(trials)
}

fn percentile(values: &[f64], percent: usize) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() * percent / 100).copied()
}

type Column = (&'static str, fn(&Totals) -> Option<f64>);

const COLUMNS: [Column; 6] = [
    ("Documents a second", |it| percentile(&it.rates, 50)),
    ("Cores busy, %", |it| Some(100.0 * percentile(&it.cores, 50)?)),
    ("CPU a document, µs", |it| Some(it.cpu.as_secs_f64() * 1e6 / it.documents as f64)),
    ("Bytes a document", |it| Some(it.bytes as f64 / it.documents as f64)),
    ("Latency p50, µs", |it| percentile(&it.latencies_us, 50)),
    ("Latency p99, µs", |it| percentile(&it.latencies_us, 99)),
];

/// A Markdown table, with each figure's ratio to the peer's.
fn report(scenario: &Scenario, trials: &[Trial]) {
    let peer = trials.iter().find(|trial| trial.system == scenario.peer);
    let has_figures = |(_, figure): &&Column| trials.iter().any(|trial| figure(&trial.totals).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(has_figures).collect();
    println!("| | {} |", columns.iter().map(|column| column.0).collect::<Vec<_>>().join(" | "));
    println!("|---|{}", "---|".repeat(columns.len()));
    for trial in trials {
        let cell = |(_, figure): &&Column| {
            let peers = peer.filter(|peer| peer.system != trial.system).and_then(|peer| figure(&peer.totals));
            match (figure(&trial.totals), peers) {
                (Some(own), Some(peers)) => format!("{own:.0} ({}x)", ratio(own / peers)),
                (Some(own), None) => format!("{own:.0}"),
                (None, _) => String::new(),
            }
        };
        println!(
            "| {} | {} |",
            trial.system.name(),
            columns.iter().map(cell).collect::<Vec<_>>().join(" | ")
        );
    }
}

/// To three significant digits, or whole.
fn ratio(ratio: f64) -> String {
    format!("{ratio:.*}", (2.0 - ratio.log10().floor()).clamp(0.0, 6.0) as usize)
}
