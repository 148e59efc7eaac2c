//! `netx pub --watch`: a drop folder. It is polled, which works on network shares too.

use std::{
    collections::BTreeMap,
    fs, io, iter,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use crate::{
    batch::{Shared, publish_all},
    client::Client,
    files::write_whole,
    inputs,
    output::{Outcome, Output},
    publish::show,
    records::{Origin, Reader},
    source::{Source, is_passing},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A file is read once it has not changed for this long.
const QUIET: Duration = Duration::from_millis(500);
/// It is refused only after this long, since its writer may just have paused.
const QUIET_BEFORE_REFUSAL: Duration = Duration::from_secs(10);
/// It leaves room for a number and `.error`.
const NAME_BYTES_MAX: usize = 230;
const COMPLAINTS_KEPT_MAX: usize = 1000;

const PUBLISHED: &str = "published";
const REFUSED: &str = "refused";

/// What tells one state of a file from another, and from a copy that keeps its time.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    modified: SystemTime,
    bytes: u64,
    /// Where the system says, when it came into its place.
    placed: (i64, i64),
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    #[cfg(unix)]
    let placed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let placed = (0, 0);
    Some(Stamp { modified: metadata.modified().ok()?, bytes: metadata.len(), placed })
}

#[derive(Clone, Copy)]
struct Sighting {
    stamp: Stamp,
    since: Instant,
    /// How long it must be unchanged to be read. None if it is done with, and could not be moved.
    quiet: Option<Duration>,
}

pub(crate) struct DropFolder {
    folder: PathBuf,
    reader: Reader,
    options: Shared,
    seen: BTreeMap<PathBuf, Sighting>,
}

impl DropFolder {
    pub(crate) fn open(folder: PathBuf, reader: Reader, options: Shared) -> Result<Self> {
        fs::create_dir_all(folder.join(PUBLISHED))
            .with_context(|| format!("cannot use the folder {}", inputs::shown(&folder)))?;
        Ok(Self { folder, reader, options, seen: BTreeMap::new() })
    }

    fn look(&mut self) -> io::Result<()> {
        let mut seen = BTreeMap::new();
        for entry in fs::read_dir(&self.folder)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let is_wanted = inputs::has_ending(&path, self.reader.endings())
                && !name.as_encoded_bytes().starts_with(b".");
            if let Some(stamp) = stamp(&path).filter(|_| is_wanted) {
                let known = self.seen.get(&path).copied().filter(|known| known.stamp == stamp);
                seen.insert(
                    path,
                    known.unwrap_or(Sighting { stamp, since: Instant::now(), quiet: Some(QUIET) }),
                );
            }
        }
        self.seen = seen;
        Ok(())
    }

    /// Publishes a file, and returns what is wrong with it.
    async fn publish(
        &self,
        path: &Path,
        stamp: Stamp,
        client: &Client,
        out: &mut Output,
    ) -> Result<Vec<String>> {
        // A file that is still here after a crash has the same key, and one that is dropped again has another.
        let key = blake3::hash(format!("{:?} {stamp:?}", path.file_name()).as_bytes());
        let options = Shared {
            idempotency_key: Some(format!("watch-{key}")),
            numbers_keys: true,
            ..self.options.clone()
        };
        let documents =
            self.reader.clone().read_all(iter::once((path.into(), Ok(()))), ProgressBar::hidden());
        let mut complaints = Vec::new();
        let report = |origin: Origin, receipt, _| match receipt {
            Ok(receipt) => show(&origin, &receipt, out),
            Err(cause) if is_passing(&cause) => Err(cause),
            Err(cause) => {
                complaints.extend(
                    (complaints.len() < COMPLAINTS_KEPT_MAX).then(|| format!("{:#}", origin.place(cause))),
                );
                Ok(())
            }
        };
        publish_all(documents, options, client, report).await.map(|()| complaints)
    }

    /// Moves a file out of the way, with what is wrong with it. An earlier file of the same name stays.
    fn file_away(&self, path: &Path, complaints: &[String]) -> Result<Outcome> {
        let folder = self.folder.join(if complaints.is_empty() { PUBLISHED } else { REFUSED });
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let usual = folder.join(&name[..name.floor_char_boundary(NAME_BYTES_MAX)]);
        let numbered =
            (jiff::Timestamp::now().as_millisecond()..).map(|n| usual.with_added_extension(n.to_string()));
        let free = iter::once(usual.clone())
            .chain(numbered)
            .find(|path| !path.exists())
            .expect("numbers do not end");
        fs::create_dir_all(&folder).and_then(|()| fs::rename(path, &free)).context("cannot move it")?;
        let Some(first) = complaints.first() else { return Ok(Outcome::Done) };
        write_whole(&free.with_added_extension("error"), (complaints.join("\n") + "\n").as_bytes())?;
        Ok(inputs::complain(&free, anyhow::anyhow!("{first}")))
    }
}

impl Source for DropFolder {
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        self.look().with_context(|| format!("cannot read {}", inputs::shown(&self.folder)))?;
        let is_due = |it: &Sighting| it.quiet.is_some_and(|quiet| it.since.elapsed() >= quiet);
        let mut due = Vec::from_iter(self.seen.clone().into_iter().filter(|(_, sighting)| is_due(sighting)));
        due.sort_by_key(|(_, sighting)| sighting.stamp.modified);
        let mut outcome = Outcome::Done;
        for (path, sighting) in due {
            let complaints = self.publish(&path, sighting.stamp, client, out).await?;
            if stamp(&path) != Some(sighting.stamp) || !complaints.is_empty() && sighting.quiet == Some(QUIET)
            {
                self.seen.insert(path, Sighting { quiet: Some(QUIET_BEFORE_REFUSAL), ..sighting });
                continue;
            }
            let filed = self.file_away(&path, &complaints);
            outcome = outcome.max(filed.unwrap_or_else(|cause| inputs::complain(&path, cause)));
            self.seen.insert(path, Sighting { quiet: None, ..sighting });
        }
        Ok(outcome)
    }

    fn pause(&self) -> Duration {
        POLL_INTERVAL
    }

    fn is_waiting(&self) -> bool {
        self.seen.values().any(|sighting| sighting.quiet.is_some())
    }
}
