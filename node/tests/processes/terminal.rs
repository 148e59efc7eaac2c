//! The commands as a person sees them, through `script`.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{common::run, support::Member};

fn on_terminal(node: &Member, line: &str, typed: &str) -> String {
    let line = format!("{} --dir data {line}", env!("CARGO_BIN_EXE_netx"));
    let mut script = Command::new("script");
    script.args(["--quiet", "--command", &line, "/dev/null"]).current_dir(node.home());
    script.stdin(Stdio::piped()).stdout(Stdio::piped());
    run(script, typed.as_bytes()).stdout
}

#[test]
fn a_terminal_gets_tables_and_questions() {
    let mut node = Member::new(None);
    node.start(&["--label", "harbour"]);
    assert!(on_terminal(&node, "subs", "").contains("no subscriptions"));
    assert!(on_terminal(&node, "query /tick", "").contains("no documents were found"));
    node.publish(0..1);
    let hits = on_terminal(&node, "query /tick", "");
    assert!(hits.starts_with("ID ") && hits.contains(&format!("{:.8} harbour", node.id())), "{hits}");
    assert!(on_terminal(&node, "members", "").starts_with("ID        LABEL    STATE"));

    node.netx::<Value>(&["collection", "add", "ticks", &node.write_ticks(1..3)]);
    for (typed, left) in [("\n", 1), ("y\n", 0)] {
        assert!(on_terminal(&node, "collection rm ticks", typed).contains("[y/N]"));
        assert_eq!(node.status().collections.len(), left);
    }
    std::fs::write(node.home().join("backup"), "earlier").unwrap();
    assert!(on_terminal(&node, "backup backup", "n\n").contains("Overwrite"));
    assert_eq!(std::fs::read(node.home().join("backup")).unwrap(), b"earlier");
}
