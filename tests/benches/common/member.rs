//! `netx node` processes.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::proc::{cpu, netx_binary, wait_for};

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

fn spawn(folder: &TempDir, flags: &[&str]) -> Result<Child> {
    Ok(command(folder).args(["node", "--http", "127.0.0.1:0"]).args(flags).spawn()?)
}

impl Member {
    pub(crate) fn start(flags: &[&str]) -> Result<Self> {
        // Not the system's temporary folder, which may be in memory.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let member = Self { process: spawn(&folder, flags)?, folder };
        member.url().map(|_| member)
    }

    /// That of its HTTP API, once it is up.
    pub(crate) fn url(&self) -> Result<String> {
        wait_for("a node to start", || {
            Some(fs::read_to_string(self.folder.path().join("api")).ok()?.trim().into())
        })
    }

    /// Kills it, and begins to start it again.
    pub(crate) fn crash_and_start(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        fs::remove_file(self.folder.path().join("api"))?;
        self.process = spawn(&self.folder, &[])?;
        Ok(())
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = command(&self.folder);
        command.args(words);
        command
    }

    /// The blocks that its data folder takes.
    pub(crate) fn disk_bytes(&self) -> u64 {
        let files =
            WalkDir::new(self.folder.path()).into_iter().flatten().filter_map(|it| it.metadata().ok());
        files.map(|file| 512 * file.blocks()).sum()
    }

    pub(crate) fn run(&self, words: &[&str]) -> Result<String> {
        let output = self.command(words).stderr(Stdio::piped()).output()?;
        ensure!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn task(&self) -> PathBuf {
        format!("/proc/{}", self.process.id()).into()
    }

    pub(crate) fn cpu(&self) -> Result<Duration> {
        Ok(cpu(&self.task())?.0)
    }

    fn memory(&self, figure: &str) -> Result<u64> {
        let status = fs::read_to_string(self.task().join("status"))?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(figure)?.split_whitespace().next());
        Ok(1024 * kilobytes.context("no memory is reported")?.parse::<u64>()?)
    }

    pub(crate) fn resident_bytes(&self) -> Result<u64> {
        self.memory("VmRSS:")
    }

    pub(crate) fn peak_megabytes(&self) -> Result<u64> {
        Ok(self.memory("VmHWM:")? / 1_000_000)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
