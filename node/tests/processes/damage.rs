//! Damage to a real node's files: what the node says, what it costs, and what a repair brings back.

use std::{
    fs,
    path::{Path, PathBuf},
};

use netx::{Checked, Event, GapReason, Hit};
use serde_json::Value;

use crate::{
    common::run,
    support::{Member, eventually, overlay},
};

const TICKS: usize = 3000;

fn largest_in(folder: &Path) -> PathBuf {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    files.max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

fn change(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

/// Text that does not compress away, so that the documents' file is the largest.
fn publish_noisy(member: &Member) {
    let tick =
        |number: usize| format!("<tick n='{number}'>{}</tick>", netx::DocumentId::of(&number.to_le_bytes()));
    fs::write(member.home().join("ticks.xml"), String::from_iter((0..TICKS).map(tick))).unwrap();
    member.netx::<Value>(&["pub", "ticks.xml", "--split", "tick"]);
}

#[test]
fn a_flipped_bit_among_documents_costs_one_block_and_is_shown_everywhere() {
    let [mut publisher, asker] = overlay(&["--label", "site"]);
    publish_noisy(&publisher);
    publisher.terminate();
    let file = largest_in(&publisher.home().join("data/db/files"));
    change(&file, |bytes| bytes[1000] ^= 1);
    let damaged = fs::read(&file).unwrap();
    publisher.start(&[]);

    let mut ran = None;
    eventually("most are found", || {
        !ran.insert(run(asker.command(&["query", "/tick"]), b"")).stdout.is_empty()
    });
    let ran = ran.unwrap();
    let found = ran.stdout.lines().count();
    assert!(ran.status == 3 && (TICKS * 8 / 10..TICKS).contains(&found), "{found}: {}", ran.stderr);
    assert!(ran.stderr.contains(&format!("{} (site)", publisher.id())), "{}", ran.stderr);
    assert!(publisher.log().contains(&format!("{} is damaged", name(&file))));
    assert!(!publisher.is_healthy() && publisher.http("/v1/health").contains(name(&file)));
    assert!(publisher.http("/metrics").contains("\nnetx_damaged_files 1\n"));
    assert!(publisher.refusal(&["check"]).contains("another node is running"));

    publisher.terminate();
    assert_eq!(fs::read(&file).unwrap(), damaged);
    assert!(publisher.refusal(&["check"]).contains("netx check --repair"));
    let checked: Checked = publisher.netx(&["check", "--repair"]).remove(0);
    assert!(checked.lost[0].starts_with(&format!("{} of a segment's", TICKS - found)), "{checked:?}");
    publisher.start(&[]);
    assert!(publisher.is_healthy());
    assert_eq!(publisher.netx::<Hit>(&["query", "/tick"]).len(), found);
}

#[test]
fn a_subscriber_whose_journal_was_cut_is_sent_everything_again_after_a_repair() {
    let [publisher, mut subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    publisher.publish(0..300);
    eventually("all are acknowledged", || publisher.status().backlog == 0);
    subscriber.kill();
    let file = largest_in(&subscriber.home().join("data/db/journal"));
    change(&file, |bytes| bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() / 2));

    let refusal = subscriber.refusal(&["node"]);
    assert!(refusal.contains(name(&file)) && refusal.contains("netx check --repair"), "{refusal}");
    let checked: Checked = subscriber.netx(&["check", "--repair"]).remove(0);
    assert!(checked.lost.iter().any(|loss| loss.contains("\"ticks\"")), "{checked:?}");
    subscriber.start(&[]);
    let events = subscriber.netx::<Event>(&["sub", "--name", "ticks", "--count", "300", "--timeout", "60"]);
    assert!(events.iter().any(|event| matches!(event, Event::Gap { reason: GapReason::Damage, .. })));
    let xml = |event| if let Event::Document(document) = event { Some(document.xml) } else { None };
    assert_eq!(std::collections::BTreeSet::from_iter(events.into_iter().filter_map(xml)).len(), 300);
}

#[test]
fn a_backup_is_checked_without_restoring_it() {
    let [member] = overlay(&[]);
    member.publish(0..3);
    member.netx::<Value>(&["backup", "backup"]);
    assert_eq!(member.netx::<Checked>(&["check", "backup"]), [Checked::default()]);
    change(&member.home().join("backup"), |bytes| *bytes.iter_mut().nth_back(99).unwrap() ^= 1);
    assert!(member.refusal(&["check", "backup"]).contains("backup is damaged"));
}

#[test]
fn a_revoked_node_is_unhealthy_and_tells_those_who_publish() {
    let [founder, member] = overlay(&[]);
    assert!(member.is_healthy());
    founder.netx::<Value>(&["revoke", &member.id().to_string()]);
    eventually("it knows", || !member.is_healthy());
    let ran = run(member.command(&["pub", "-"]), b"<tick/>");
    assert!(ran.stderr.contains("no peers") && ran.stderr.contains("revoked"), "{ran:?}");
}
