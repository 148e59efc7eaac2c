//! A publisher, a subscriber, and two nodes that only hold shards.

use std::{
    io::{BufWriter, Write},
    process::Stdio,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{alerts::Workload, member::Member};

pub(crate) const ROLES: [&str; 4] = ["Publisher", "Subscriber", "Holder", "Holder"];
pub(crate) const ALERTS: Workload = Workload { zones: 1000, subscribers: 1 };

/// By then an idle node has sealed its tail and dropped its journal.
const REST: Duration = Duration::from_secs(60);

/// In the order of [`ROLES`].
pub(crate) struct Overlay(pub(crate) Vec<Member>);

impl Overlay {
    pub(crate) fn start() -> Result<Self> {
        let mut members = vec![Member::start(&[])?];
        for _ in 1..ROLES.len() {
            members.push(Member::start(&["--join", members[0].run(&["invite"])?.trim()])?);
        }
        Ok(Self(members))
    }

    /// Pipes documents into `netx pub`, and returns their size.
    pub(crate) fn publish(&self, flags: &[&str], mut documents: impl Iterator<Item = String>) -> Result<u64> {
        let mut command = self.0[0].command(&["pub", "-"]);
        let mut child = command.args(flags).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let mut input = BufWriter::with_capacity(1 << 16, child.stdin.take().context("it has no input")?);
        let written =
            documents.try_fold(0, |sum, xml| writeln!(input, "{xml}").map(|()| sum + xml.len() as u64));
        drop(input);
        ensure!(child.wait()?.success(), "publishing failed");
        Ok(written?)
    }

    pub(crate) fn rest(&self) {
        thread::sleep(REST);
    }
}

pub(crate) fn megabytes(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / 1e6)
}
