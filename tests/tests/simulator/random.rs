//! A quick set of random runs. The `simulate` binary runs more, and replays a seed that fails here.

use std::time::Duration;

use netx_tests::{Scenario, Tally};

fn run_clean(scenario: &Scenario, seeds: impl IntoIterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let report = scenario.run(seed);
        assert!(report.violations.is_empty(), "seed {seed} failed: {:#?}", report.violations);
        tally += report.tally;
    }
    assert!(tally.required > 100 && tally.hits > 10, "too little was checked: {tally}");
    tally
}

#[test]
fn the_promises_hold_under_random_faults() {
    let tally = run_clean(&Scenario::default(), 0..7);
    assert!(tally.faults > 40 && tally.admitted > 20, "{tally}");
}

#[test]
fn the_promises_hold_under_churn() {
    for churn_percent in [20, 70] {
        run_clean(&Scenario { churn_percent, faults: Vec::new(), nodes: 14, ..Scenario::default() }, 0..1);
    }
}

#[test]
fn the_promises_hold_at_a_hundred_nodes() {
    run_clean(&Scenario { nodes: 100, duration: Duration::from_secs(15), ..Scenario::default() }, 0..1);
}

#[test]
fn a_seed_replays_every_byte_at_the_same_time() {
    let scenario = Scenario { duration: Duration::from_secs(30), ..Scenario::default() };
    let report = scenario.run(1);
    assert_eq!(report, scenario.run(1));
    assert_ne!(report.fingerprint, scenario.run(2).fingerprint);
}

#[test]
fn the_checker_catches_the_protocol_without_repair() {
    let mut scenario = Scenario::default();
    scenario.setup.settings.repair = false;
    let violations = scenario.run(0).violations;
    assert!(violations.iter().any(|violation| violation.ends_with("is missing")), "{violations:#?}");
}
