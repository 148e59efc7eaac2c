//! What an operator is told: the log and `netx doctor`.

use std::fs;

use netx::{Finding, Invitation, Severity};
use serde_json::Value;

use crate::{
    common::run,
    support::{Member, eventually},
};

impl Member {
    #[track_caller]
    fn await_line(&self, words: &str) {
        eventually(words, || self.log().lines().any(|line| line.contains(words) && !line.contains("DEBUG")));
    }

    fn worst_finding(&self) -> Finding {
        let findings = run(self.command(&["doctor"]), b"").stdout;
        let findings = findings.lines().map(|line| serde_json::from_str::<Finding>(line).unwrap());
        findings.filter(|it| it.check != "disk").max_by_key(|it| it.severity).unwrap()
    }
}

#[test]
fn a_members_life_is_logged_with_its_label() {
    let mut hub = Member::new(None);
    let mut town = Member::new(None);
    hub.start(&[]);
    let ticket = hub.netx::<Invitation>(&["invite", "--label", "town"]).remove(0).ticket.to_string();
    town.start(&["--join", &ticket]);
    hub.await_line("made an invitation");
    hub.await_line("(town) has joined");
    assert_eq!(hub.worst_finding().severity, Severity::Ok);

    town.subscribe("/tick");
    town.await_line("made a subscription");
    town.kill();
    hub.await_line("(town) is down");
    let finding = hub.worst_finding();
    assert!(
        finding.severity == Severity::Fault && finding.summary.contains("(town)") && finding.advice.is_some(),
        "{finding:?}"
    );
    town.start(&[]);
    town.await_line("recovered from the journal");
    hub.await_line("(town) is back");
    hub.netx::<Value>(&["grant", "town", "--may", "read"]);
    hub.await_line("(town) has new rights, and may read");
    hub.netx::<Value>(&["revoke", "town"]);
    hub.await_line("(town) has been revoked");
    hub.netx::<Value>(&["backup", "backup"]);
    hub.await_line("wrote a backup");
    hub.netx::<Value>(&["export-key", "key"]);
    hub.await_line("exported the overlay's key");
    let key = fs::read_to_string(hub.home().join("key")).unwrap();
    assert!(!hub.log().contains(&ticket) && !hub.log().contains(key.trim()));
}

#[test]
fn repeated_refusals_take_one_line_that_quotes_nothing() {
    let mut node = Member::new(None);
    node.start(&[]);
    for _ in 0..5 {
        node.http("/v1/subscriptions/sesame?token=sesame");
    }
    let log = node.log();
    assert_eq!(log.matches("refused GET /v1/subscriptions/{name} from 127.0.0.1: 400").count(), 1, "{log}");
    assert!(!log.contains("sesame"));
}

#[test]
fn a_detached_nodes_log_is_rotated_and_has_its_start() {
    let node = Member::new(None);
    let start_and_stop = || {
        node.netx::<Value>(&["node", "--detach", "--http", "127.0.0.1:0"]);
        node.netx::<Value>(&["stop"]);
    };
    start_and_stop();
    let path = |name| node.home().join("data").join(name);
    assert!(fs::read_to_string(path("log")).unwrap().contains("is running"));
    fs::File::options().write(true).open(path("log")).unwrap().set_len(11 << 20).unwrap();
    start_and_stop();
    assert!(path("log.1").exists() && fs::metadata(path("log")).unwrap().len() < 10_000);
}

#[test]
fn a_hang_up_takes_up_a_token_from_the_settings() {
    let mut node = Member::new(None);
    node.start(&[]);
    fs::write(node.home().join("data/netx.toml"), "token = 'sesame'").unwrap();
    assert!(node.is_healthy());
    node.signal("HUP");
    node.await_line("reloaded");
    assert!(node.http("/v1/health").starts_with("HTTP/1.1 401"));
    node.terminate();
    node.start(&["--token", "flagged"]);
    assert!(node.refusal(&["reload"]).contains("overridden"));
}

#[test]
fn under_the_units_settings_a_first_start_founds_nothing_unasked() {
    assert!(include_str!("../../../packaging/netx.service").contains("\nEnvironment=NETX_FOUND=false\n"));
    let mut founder = Member::new(None);
    let mut service = Member::new(None);
    founder.start(&[]);
    let mut unasked = service.command(&["node"]);
    unasked.env("NETX_FOUND", "false");
    assert!(run(unasked, b"").stderr.contains("NETX_JOIN"));
    service.join(&founder, &["--found=false"]);
    service.terminate();
    service.start(&["--found=false"]);
    assert_eq!(service.status().overlay, founder.status().overlay);
}
