//! Running the `netx` binary, for both test programs.

use std::{
    ffi::OsStr,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// `netx WORDS...` in `folder`, without the settings of whoever runs the tests.
pub(crate) fn command(folder: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    command_under(&[], folder, words)
}

/// The same, started by a `launcher` such as `ip netns exec NAME`.
pub(crate) fn command_under(launcher: &[&str], folder: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    let line = [launcher, &[env!("CARGO_BIN_EXE_netx")]].concat();
    let mut command = Command::new(line[0]);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("NETX_")) {
        command.env_remove(name);
    }
    command.env("NO_PROXY", "*").current_dir(folder).args(&line[1..]).args(words);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn run(mut command: Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
