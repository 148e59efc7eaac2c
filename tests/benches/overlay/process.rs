//! Child processes, and what Linux says that they have used.

use std::{
    collections::BTreeMap,
    ffi::OsString,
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
    proc::{PATIENCE, name_and_cpu},
    role::Job,
};

/// The argument before a [`Job`], which makes this program one of its own children.
pub(crate) const ROLE: &str = "--role";

/// How the names of the threads that index text begin: netx's own, and tantivy's.
const TEXT_THREADS: [&str; 5] = ["netx-text", "thrd-tantivy", "segment_updater", "merge_thread", "docstore"];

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

    pub(crate) fn usage(&self) -> Result<Usage> {
        let folder = Path::new("/proc").join(self.child.id().to_string());
        // A thread may end while they are listed.
        let threads = fs::read_dir(folder.join("task"))?.flatten().filter_map(|task| {
            let (name, cpu, _) = name_and_cpu(&task.path()).ok()?;
            (!TEXT_THREADS.iter().any(|text| name.starts_with(text))).then(|| (task.file_name(), cpu))
        });
        Ok(Usage { other_threads: threads.collect(), cpu: name_and_cpu(&folder)?.1 })
    }
}

/// User and system time so far.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    /// Of each living thread that does not index text.
    other_threads: BTreeMap<OsString, Duration>,
}

impl Usage {
    pub(crate) fn add(mut self, other: Self) -> Self {
        self.other_threads.extend(other.other_threads);
        Self { cpu: self.cpu + other.cpu, ..self }
    }

    /// tantivy's threads end with each commit, so their time is found as what the others did not use.
    pub(crate) fn text_since(&self, earlier: &Self) -> Duration {
        let used = |(id, cpu): (_, &Duration)| {
            cpu.saturating_sub(earlier.other_threads.get(id).copied().unwrap_or_default())
        };
        (self.cpu - earlier.cpu).saturating_sub(self.other_threads.iter().map(used).sum())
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
