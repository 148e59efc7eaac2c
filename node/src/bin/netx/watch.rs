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
const COMPLAINTS_KEPT_MAX: usize = 1000;

const PUBLISHED: &str = "published";
const REFUSED: &str = "refused";

/// When a file last changed, and its size.
type Stamp = (SystemTime, u64);

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((metadata.modified().ok()?, metadata.len()))
}

#[derive(Clone, Copy)]
struct Sighting {
    stamp: Stamp,
    since: Instant,
    has_failed: bool,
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
                    known.unwrap_or(Sighting { stamp, since: Instant::now(), has_failed: false }),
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
        (modified, _): Stamp,
        client: &Client,
        out: &mut Output,
    ) -> Result<Vec<String>> {
        // A file that is still here after a crash has the same key, and one that is dropped again has another.
        let key = blake3::hash(format!("{:?} {modified:?}", path.file_name()).as_bytes());
        let options = Shared { idempotency_key: Some(format!("watch-{key}")), ..self.options.clone() };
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

    /// An earlier file of the same name stays.
    fn move_to(&self, place: &str, path: &Path) -> Result<PathBuf> {
        let (folder, name) = (self.folder.join(place), path.file_name().unwrap_or_default());
        let now = jiff::Timestamp::now().as_millisecond();
        let numbered = (now..).map(|n| folder.join(name).with_added_extension(n.to_string()));
        let free = iter::once(folder.join(name))
            .chain(numbered)
            .find(|path| !path.exists())
            .expect("numbers do not end");
        let moved = fs::create_dir_all(&folder).and_then(|()| fs::rename(path, &free));
        moved.map(|()| free).with_context(|| format!("cannot move {}", inputs::shown(path)))
    }
}

impl Source for DropFolder {
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        self.look().with_context(|| format!("cannot read {}", inputs::shown(&self.folder)))?;
        let is_due =
            |it: &Sighting| it.since.elapsed() >= if it.has_failed { QUIET_BEFORE_REFUSAL } else { QUIET };
        let mut due = Vec::from_iter(self.seen.clone().into_iter().filter(|(_, sighting)| is_due(sighting)));
        due.sort_by_key(|(_, sighting)| sighting.stamp.0);
        let mut outcome = Outcome::Done;
        for (path, sighting) in due {
            let complaints = self.publish(&path, sighting.stamp, client, out).await?;
            if stamp(&path) != Some(sighting.stamp) || !complaints.is_empty() && !sighting.has_failed {
                self.seen.insert(path, Sighting { has_failed: true, ..sighting });
                continue;
            }
            let moved = self.move_to(if complaints.is_empty() { PUBLISHED } else { REFUSED }, &path)?;
            if let Some(first) = complaints.first() {
                write_whole(&moved.with_added_extension("error"), (complaints.join("\n") + "\n").as_bytes())?;
                outcome = inputs::complain(&moved, anyhow::anyhow!("{first}"));
            }
            self.seen.remove(&path);
        }
        Ok(outcome)
    }

    fn pause(&self) -> Duration {
        POLL_INTERVAL
    }

    fn is_waiting(&self) -> bool {
        !self.seen.is_empty()
    }
}
