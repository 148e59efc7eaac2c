//! Runs many seeds of the simulator, or replays one with its log.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use clap::Parser;
use netx_tests::{Fault, Scenario, Tally, print_log};
use parking_lot::Mutex;
use tracing::Level;

/// Runs the protocol under random faults, and checks its promises.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// How many nodes there are at first
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(3..))]
    nodes: u16,
    /// How many simulated seconds users work before all is healed
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// The percentage of the nodes that is down at any moment
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..100))]
    churn: u8,
    /// The faults that a seed chooses from: all by default, and none if the list is empty
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    faults: Option<Vec<Fault>>,
    /// Switch the protocol's repair off, to see the checker fail
    #[arg(long)]
    no_repair: bool,
    /// How many seeds run at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Print what happens: info for users and faults, debug for the protocol, trace for every message
    #[arg(long, conflicts_with = "seeds")]
    log: Option<Level>,
}

fn main() -> ExitCode {
    let Arguments { seed: first, seeds, nodes, seconds, churn, faults, no_repair, jobs, log } =
        Arguments::parse();
    log.into_iter().for_each(print_log);
    let mut scenario = Scenario {
        nodes: nodes.into(),
        duration: Duration::from_secs(seconds.into()),
        churn_percent: churn.into(),
        ..Scenario::default()
    };
    scenario.faults = faults.unwrap_or(scenario.faults);
    scenario.setup.settings.repair = !no_repair;

    let taken = AtomicU64::new(0);
    let failed = AtomicU64::new(0);
    let tally = Mutex::new(Tally::default());
    let work = || {
        while let Some(offset) = Some(taken.fetch_add(1, Ordering::Relaxed)).filter(|&offset| offset < seeds)
        {
            let seed = first.wrapping_add(offset);
            let violations = match catch_unwind(AssertUnwindSafe(|| scenario.run(seed))) {
                Ok(report) => {
                    *tally.lock() += report.tally;
                    report.violations
                }
                Err(_) => vec!["it panicked".into()],
            };
            failed.fetch_add(u64::from(!violations.is_empty()), Ordering::Relaxed);
            violations.iter().for_each(|violation| println!("seed {seed}: {violation}"));
        }
    };
    std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner();
    println!("{failed} of {seeds} seeds failed: {}", tally.into_inner());
    ExitCode::from(u8::from(failed > 0))
}
