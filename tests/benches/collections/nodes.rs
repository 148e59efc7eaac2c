//! `netx node` processes.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::proc::{name_and_cpu, netx_binary, wait_for};

/// It is ended when dropped.
pub(crate) struct Member {
    process: Child,
    folder: TempDir,
}

fn command(folder: &TempDir) -> Command {
    let mut command = Command::new(netx_binary());
    command.arg("--dir").arg(folder.path()).env("NETX_LOG", "netx=warn").stderr(Stdio::inherit());
    command
}

impl Member {
    pub(crate) fn start(flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let process = command(&folder).args(["node", "--http", "127.0.0.1:0"]).args(flags).spawn()?;
        let member = Self { process, folder };
        wait_for("a node to start", || member.folder.path().join("api").exists().then_some(()))?;
        Ok(member)
    }

    pub(crate) fn run(&self, words: &[&str]) -> Result<String> {
        let output = command(&self.folder).args(words).stderr(Stdio::piped()).output()?;
        ensure!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn task(&self) -> PathBuf {
        format!("/proc/{}", self.process.id()).into()
    }

    pub(crate) fn cpu(&self) -> Result<Duration> {
        Ok(name_and_cpu(&self.task())?.1)
    }

    pub(crate) fn peak_megabytes(&self) -> Result<u64> {
        let status = fs::read_to_string(self.task().join("status"))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(peak.context("no peak is reported")?.parse::<u64>()? / 1024)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
