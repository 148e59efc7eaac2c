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
    let (status, second) = (member.status(), member.refusal(&["node", "--detach"]));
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
    let ([publisher, mut old], mut new) = (overlay(&[]), Member::new(None));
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
