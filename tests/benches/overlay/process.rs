//! Child processes, and what Linux says that they have used.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    proc::{PATIENCE, cpu},
    role::Job,
};

/// The argument before a [`Job`], which makes this program one of its own children.
pub(crate) const ROLE: &str = "--role";

/// It is ended when dropped.
pub(crate) struct Process {
    child: Child,
    answers: mpsc::Receiver<io::Result<String>>,
}

impl Process {
    pub(crate) fn server(command: &mut Command, log: &Path) -> Result<Self> {
        let log = fs::File::create(log)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {command:?}"))?,
            answers: mpsc::channel().1,
        })
    }

    pub(crate) fn role(job: &Job) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([ROLE, &serde_json::to_string(job)?]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let output = BufReader::new(child.stdout.take().context("it has no standard output")?);
        let (lines, answers) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|line| lines.send(line)));
        Ok(Self { child, answers })
    }

    pub(crate) fn tell(&mut self, order: &impl Serialize) -> Result<()> {
        let input = self.child.stdin.as_mut().context("a server takes no orders")?;
        Ok(input.write_all(format!("{}\n", serde_json::to_string(order)?).as_bytes())?)
    }

    pub(crate) fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        let line = self.answers.recv_timeout(PATIENCE).context("a process gave no answer")??;
        Ok(serde_json::from_str(&line)?)
    }

    /// User and system time so far.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        Ok(cpu(&Path::new("/proc").join(self.child.id().to_string()))?.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// All that has crossed the loopback interface, with its TCP, UDP and IP headers.
pub(crate) fn loopback_bytes() -> Result<u64> {
    let interfaces = fs::read_to_string("/proc/net/dev")?;
    let counters = interfaces.lines().find_map(|line| line.trim_start().strip_prefix("lo:"));
    Ok(counters.and_then(|line| line.split_whitespace().next()).context("there is no loopback")?.parse()?)
}
