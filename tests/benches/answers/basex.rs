//! BaseX, run as a command, with its text and attribute indexes.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

/// Each query is run so often in one process, and the quickest counts.
const RUNS: usize = 5;

/// What it printed for some commands, with its own timings.
fn run(folder: &Path, commands: &str) -> Result<String> {
    let script = folder.join("script.bxs");
    fs::write(&script, commands)?;
    let settings = format!("-Xmx8g -Dorg.basex.path={0} -Dorg.basex.DBPATH={0}/basex", folder.display());
    let output =
        Command::new("basex").env("JAVA_ARGS", settings).env("HOME", folder).arg("-v").arg(script).output();
    let output = output.context("cannot run basex, which is Debian's package of that name")?;
    ensure!(output.status.success(), "basex: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The time at the end of a line such as `Query executed in 1.5 ms.`
fn timing(line: &str) -> Option<Duration> {
    let milliseconds: f64 = line.strip_suffix(" ms.")?.rsplit_once(" in ")?.1.parse().ok()?;
    Some(Duration::from_secs_f64(milliseconds / 1000.0))
}

/// The time that it takes, and the bytes on disk. Without namespaces its optimiser uses every index.
pub(crate) fn load(folder: &Path, dump: &Path) -> Result<(Duration, u64)> {
    let output = run(folder, &format!("SET STRIPNS true\nCREATE DB events {}", dump.display()))?;
    let files = WalkDir::new(folder.join("basex")).into_iter().flatten().filter_map(|it| it.metadata().ok());
    Ok((output.lines().find_map(timing).context("basex gave no time")?, files.map(|file| file.len()).sum()))
}

/// Each query's lines, and its time once it is warm.
pub(crate) fn ask(folder: &Path, queries: &[String]) -> Result<Vec<(Vec<String>, Duration)>> {
    let commands = String::from_iter(queries.iter().map(|query| format!("XQUERY {query}\n").repeat(RUNS)));
    let mut runs = Vec::new();
    let mut lines = Vec::new();
    for line in run(folder, &format!("OPEN events\n{commands}"))?.lines().filter(|line| !line.is_empty()) {
        match timing(line) {
            Some(time) if line.starts_with("Query") => runs.push((std::mem::take(&mut lines), time)),
            Some(_) => {}
            None => lines.push(line.to_owned()),
        }
    }
    ensure!(runs.len() == RUNS * queries.len(), "basex did not time every query");
    Ok(runs.chunks(RUNS).filter_map(|runs| runs.iter().min_by_key(|run| run.1).cloned()).collect())
}
