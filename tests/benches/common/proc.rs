//! What Linux says that a process has used.

use std::{
    env,
    ffi::OsString,
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// Cargo tells a benchmark only of the binaries of its own package.
pub(crate) fn netx_binary() -> OsString {
    env::var_os("NETX_BINARY").expect("NETX_BINARY names a release build of netx, as ./bench arranges")
}

/// A process's user and system time, and that of its children that have ended.
pub(crate) fn cpu(process: &Path) -> Result<(Duration, Duration)> {
    let stat = fs::read_to_string(process.join("stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("no name")?;
    let time =
        |first| fields.split_whitespace().skip(first).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>();
    Ok((TICK * time(11)?, TICK * time(13)?))
}

pub(crate) fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return Ok(found);
        }
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
