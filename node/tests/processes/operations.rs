//! The settings file, the log, running in the background, and moving a node.

use std::fs;

use netx::Hit;
use serde_json::Value;

use crate::{
    common::run,
    support::{Member, eventually, overlay},
};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let mut member = Member::new(None);
    fs::create_dir(member.home().join("data")).unwrap();
    let settings = "\u{feff}label = 'filed'\r\ndocument_bytes_max = 999\r\nlog-format = 'json'\r\nworker = true\r\nread-token = []";
    fs::write(member.home().join("data/netx.toml"), settings).unwrap();
    member.start(&["--label", "flagged", "--token", "t", "--read-token", "remembered"]);
    assert_eq!((member.status().label.unwrap(), member.status().document_bytes_max), ("flagged".into(), 999));
    member.terminate();
    let log = Vec::from_iter(member.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!([&log.last().unwrap()["message"], &log.last().unwrap()["level"]], ["stopped", "INFO"]);

    fs::write(member.home().join("data/netx.toml"), format!("{settings}\r\njoin-file = 'used'")).unwrap();
    let mut detaching = member.command(&["node", "--detach", "--listen", "127.0.0.1:0"]);
    detaching.env("NETX_DOCUMENT_BYTES_MAX", "777");
    assert_eq!(run(detaching, b"").status, 0);
    let status = member.status();
    let second = member.refusal(&["node", "--detach"]);
    let reading = run(member.command(&["status", "--token", "remembered"]), b"");
    member.netx::<Value>(&["stop"]);
    assert!(reading.stderr.contains("not this node's"), "{reading:?}");
    assert_eq!((status.label.unwrap(), status.document_bytes_max), ("filed".into(), 777));
    assert!(second.contains("another node is running"), "{second}");
    assert!(fs::read_to_string(member.home().join("data/log")).unwrap().contains("level"));
}

#[test]
fn a_fault_in_the_file_is_named_and_no_secret_is_quoted() {
    let member = Member::new(None);
    for (settings, cause) in [
        ("label = 'a'\ntoken = hunter2", "line 2"),
        ("fan-out = 3", "no setting \"fan-out\""),
        ("fanout = 'many'", "invalid value 'many' for '--fanout"),
        ("[http]\ntoken = 'hunter2'", "http must be a string"),
    ] {
        fs::write(member.home().join("bad.toml"), settings).unwrap();
        let refusal = member.refusal(&["node", "--config", "bad.toml"]);
        assert!(
            refusal.contains("in bad.toml: ") && refusal.contains(cause) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}

#[test]
fn a_backup_of_a_running_node_carries_on_elsewhere_and_misses_nothing() {
    let [publisher, mut old] = overlay(&[]);
    let mut new = Member::new(None);
    old.subscribe("/tick");
    publisher.publish(0..3);
    old.receive(1);
    fs::write(old.home().join("own.xml"), "<own>heirloom</own>").unwrap();
    old.netx::<Value>(&["pub", "own.xml"]);
    let backup = new.home().join("backup");
    old.netx::<Value>(&["backup", backup.to_str().unwrap()]);
    assert!(old.refusal(&["restore", backup.to_str().unwrap()]).contains("another node is running"));
    publisher.publish(3..5);
    old.kill();
    assert!(old.refusal(&["restore", backup.to_str().unwrap()]).contains("already holds a node"));

    let whole = fs::read(&backup).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bad, cause) in
        [(&whole[..whole.len() - 1], "damaged"), (&flipped, "damaged"), (b"<r/>", "not a backup")]
    {
        fs::write(new.home().join("bad"), bad).unwrap();
        assert!(new.refusal(&["restore", "bad"]).contains(cause));
    }
    assert!(new.refusal(&["node"]).contains("a restore that did not finish"));
    new.netx::<Value>(&["restore", "backup"]);
    new.start(&["--listen", "127.0.0.1:0"]);
    assert_eq!(new.id(), old.id());
    new.expect(1..5);
    eventually("its documents are found", || {
        run(publisher.command(&["search", "heirloom"]), b"").stdout.contains("own.xml")
    });
    assert_eq!(new.netx::<Hit>(&["query", "/own"]).len(), 1);
}

#[test]
fn the_folder_remembers_how_long_to_keep_things() {
    let mut member = Member::new(None);
    let mut lifetimes = |flags: &[&str]| {
        member.start(flags);
        let status = member.status();
        member.kill();
        format!("{} {:?}", status.retention, status.default_ttl)
    };
    assert_eq!(lifetimes(&["--retention", "2d", "--default-ttl", "3h"]), r#"2days Some("3h")"#);
    assert_eq!(lifetimes(&[]), r#"2days Some("3h")"#);
    assert_eq!(lifetimes(&["--default-ttl", ""]), "2days None");
    assert_eq!(lifetimes(&["--retention", ""]), "7days None");
    assert!(member.refusal(&["node", "--default-ttl", "0s"]).contains("longer than zero"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_detached_node_has_no_secret_in_the_process_list() {
    let [founder] = overlay(&[]);
    let ticket = founder.netx::<netx::Invitation>(&["invite"]).remove(0).ticket.to_string();
    let member = Member::new(None);
    let label = member.home().to_str().unwrap();
    let node = ["node", "--detach", "--http", "127.0.0.1:0", "--label", label, "--join", &ticket];
    member.netx::<Value>(
        &[&node[..], &["--token=hunter1", "--read-token", "hunter2", "--read-token=hunter3"]].concat(),
    );

    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
    let lines = Vec::from_iter(lines.filter(|line| line.contains(label)));
    let tokens = ["hunter1", "hunter2", "hunter3", "hunter4"];
    let statuses = tokens.map(|token| run(member.command(&["status", "--token", token]), b"").status);
    let overlay = member.status().overlay;
    member.netx::<Value>(&["stop"]);
    assert!(lines.len() == 1 && !lines[0].contains("hunter") && !lines[0].contains(&ticket), "{lines:?}");
    assert_eq!((statuses, overlay), ([0, 0, 0, 2], founder.status().overlay));

    member.netx::<Value>(&["node", "--detach", "--read-token", ""]);
    let cleared = run(member.command(&["status", "--token", "hunter2"]), b"");
    member.netx::<Value>(&["stop"]);
    assert_eq!(cleared.status, 2);
}
