//! What each format version stored opens whole. `fixtures/make` says what is in it.

use std::{fs, process::Command};

use netx::{Collection, SubscriptionStatus};
use netx_schemas::FOLDER_VERSION;
use serde_json::Value;

use crate::{
    common::run,
    support::{Member, eventually},
};

/// The old port may be another's by now, and nothing is to have expired.
const FLAGS: [&str; 4] = ["--listen", "127.0.0.1:0", "--retention", "1000years"];

fn unpacked(version: u32, name: &str) -> Member {
    let member = Member::new(None);
    let archive = format!("{}/tests/fixtures/folders-{version}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    assert!(
        Command::new("tar")
            .args(["-xzf", &archive, name])
            .current_dir(member.home())
            .status()
            .unwrap()
            .success()
    );
    if name == "backup" {
        member.netx::<Value>(&["restore", name]);
    } else {
        fs::rename(member.home().join(name), member.home().join("data")).unwrap();
    }
    member
}

fn carries_on(version: u32, subscriber: &str) {
    let mut subscriber = unpacked(version, subscriber);
    let mut publisher = unpacked(version, "publisher");
    publisher.start(&FLAGS);
    subscriber.join(&publisher, &FLAGS);
    assert_eq!(subscriber.status().label.unwrap(), "subscriber");
    assert!(publisher.status().has_overlay_key);
    assert_eq!(
        publisher.netx::<SubscriptionStatus>(&["subs"])[0].webhook.as_ref().unwrap().origin,
        "http://127.0.0.1:1"
    );

    let by_word = subscriber.netx::<Value>(&[
        "sub",
        "--words",
        "handled",
        "--since",
        "all",
        "--count",
        "1",
        "--timeout",
        "60",
    ]);
    assert_eq!(by_word[0]["publisher"], publisher.status().id.to_string());

    // The first has been published under that key.
    for word in ["owed", "new"] {
        fs::write(publisher.home().join("tick.xml"), format!("<tick>{word}</tick>\n")).unwrap();
        publisher.netx::<Value>(&["pub", "tick.xml", "--meta", "k=v", "--idempotency-key", "k"]);
    }
    let read = |more: &[&str]| {
        let events = subscriber.netx::<Value>(
            &[&["sub", "--name", "ticks", "--timeout", "60", "--select", "/tick"], more].concat(),
        );
        Vec::from_iter(
            events.iter().map(|event| event["selected"][0].as_str().unwrap_or_default().to_owned()),
        )
    };
    assert_eq!(read(&["--aside"]), ["failed"]);
    assert_eq!(read(&["--count", "3"]), ["unread", "owed", "new"]);
    for (words, count) in
        [(&["query", "/tick", "--where", "k=v"][..], 5), (&["search", "unread OR handled OR elm"], 3)]
    {
        eventually("all is found", || run(subscriber.command(words), b"").stdout.lines().count() == count);
    }
    if version >= 2 {
        let cancel = "<alert><identifier>2</identifier><sender>met</sender><msgType>Cancel</msgType><references>1</references></alert>";
        assert_eq!(run(publisher.command(&["pub", "-"]), cancel.as_bytes()).status, 0);
        let events = subscriber.netx::<Value>(&[
            "sub",
            "--name",
            "alerts",
            "--shared",
            "--count",
            "1",
            "--timeout",
            "60",
        ]);
        assert!(events[0]["xml"] == cancel && events[0]["replaces"][0].is_string(), "{events:?}");
    }
    publisher.kill();
    assert_eq!(
        subscriber.netx::<Collection>(&["collection", "list", "--where", "year=2005"])[0].documents_here,
        2
    );
    let alone = run(subscriber.command(&["query", "/paper = 'fen'", "--collection", "papers"]), b"");
    assert_eq!(alone.stdout.lines().count(), 1);
}

#[test]
fn the_data_folders_carry_on() {
    (1..=FOLDER_VERSION).for_each(|version| carries_on(version, "subscriber"));
}

#[test]
fn a_backup_carries_on() {
    (1..=FOLDER_VERSION).for_each(|version| carries_on(version, "backup"));
}
