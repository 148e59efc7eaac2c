//! The how-tos and the README, run as they are written. A `text` block is what the `sh` block before it prints.

use std::{env, fs, path::Path, process::Command};

use crate::common::{PATIENCE, command, run};

const MARK: &str = "--- end of block ---\n";

fn follow(page: &str) {
    let home = tempfile::tempdir().unwrap();
    let mut steps = Vec::<(&str, Option<&str>)>::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if !script.starts_with("cargo") => steps.push((script, None)),
            ("text", printed) => steps.last_mut().unwrap().1 = Some(printed),
            _ => {}
        }
    }
    let script: String = steps.iter().map(|(script, _)| format!("{script}\nprintf %s '{MARK}'\n")).collect();
    let binaries = Path::new(env!("CARGO_BIN_EXE_netx")).parent().unwrap().display();
    let mut shell = Command::new("timeout");
    shell.arg((2 * PATIENCE).as_secs().to_string()).args(["bash", "-eu", "-o", "pipefail", "-c", &script]);
    let ran = shell
        .env_clear()
        .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()))
        .current_dir(&home)
        .output();

    for folder in
        fs::read_dir(&home).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.join("api").exists())
    {
        run(command(&folder, &["--dir", ".", "stop"]), b"");
    }
    let ran = ran.unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert!(steps.iter().any(|(_, due)| due.is_some()));
    for ((script, due), printed) in steps.into_iter().zip(String::from_utf8(ran.stdout).unwrap().split(MARK))
    {
        assert_eq!(printed, due.unwrap_or(printed), "{script}");
    }
}

#[test]
fn the_readme() {
    follow(include_str!("../../../README.md"));
}

#[test]
fn an_alert_hub() {
    follow(include_str!("../../../docs/how-to/alerts.md"));
}

#[test]
fn windows_events() {
    follow(include_str!("../../../docs/how-to/windows.md"));
}

#[test]
fn astronomy_on_a_laptop() {
    follow(include_str!("../../../docs/how-to/astronomy.md"));
}

#[test]
fn a_standby() {
    follow(include_str!("../../../docs/how-to/standby.md"));
}

#[test]
fn a_hunt() {
    follow(include_str!("../../../docs/how-to/hunt.md"));
}
