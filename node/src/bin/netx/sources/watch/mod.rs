//! `netx pub --watch`: a drop folder. It is polled, which works on network shares too.
//!
//! Nothing tells that a writer has finished, and one that has a file open writes on after that is moved. So files
//! are followed wherever they have been moved, for as long as they exist.

mod file;
mod journal;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs, io, iter,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};

use self::{
    file::{Progress, Publisher, Reading, Stamp},
    journal::Journal,
};
use crate::{
    client::Client,
    files::write_whole,
    inputs,
    output::{Outcome, Output, say},
    sources::{Source, batch::PublishOptions, records::Reader, state_file},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A file is read once it has not changed for this long.
const QUIET: Duration = Duration::from_millis(500);
/// Or after this long, if it has records and keeps growing.
const GROWTH_WAIT: Duration = Duration::from_secs(2);
/// What is wrong with it counts only after this long, since its writer may just have paused.
const PATIENCE: Duration = Duration::from_secs(10);
/// Each reading begins at the start, so a file rests this many times as long as its old records took.
const REST_FACTOR: u32 = 4;
/// In each round, this many of the last files to be moved are looked at, and as many of the others in turn.
const FOLLOWED_A_ROUND: usize = 256;
/// This many files share a flush of the journal.
const FILES_A_FLUSH: usize = 64;
/// It leaves room for a number and `.error`.
const NAME_BYTES_MAX: usize = 230;

const PUBLISHED: &str = "published";
const REFUSED: &str = "refused";

/// A file that is not filed as it stands.
struct Pending {
    stamp: Stamp,
    changed: Instant,
    /// When the first change came that has not been read.
    unread_since: Option<Instant>,
    /// When it was first found to have a fault.
    faulty_since: Option<Instant>,
    rests_until: Instant,
    /// It stays where it is, and has been named for that.
    is_stuck: bool,
}

impl Pending {
    fn is_due(&self, has_records: bool) -> bool {
        let waited = |since: Option<Instant>, wait| since.is_some_and(|since| since.elapsed() >= wait);
        let is_ready = match self.unread_since {
            Some(_) => {
                self.changed.elapsed() >= QUIET || has_records && waited(self.unread_since, GROWTH_WAIT)
            }
            None if self.faulty_since.is_some() => self.changed.elapsed() >= PATIENCE,
            None => self.changed.elapsed() >= QUIET,
        };
        is_ready && Instant::now() >= self.rests_until
    }
}

/// Files are known by their paths within the folder.
pub(crate) struct DropFolder {
    folder: PathBuf,
    publisher: Publisher,
    journal: Journal,
    pending: BTreeMap<PathBuf, Pending>,
    last_filed: VecDeque<PathBuf>,
    /// Where the look at the other files goes on. None until all have had one.
    followed_to: Option<PathBuf>,
    left_alone: BTreeSet<PathBuf>,
}

impl DropFolder {
    pub(crate) fn open(
        folder: PathBuf,
        reader: Reader,
        options: PublishOptions,
        data_folder: &Path,
    ) -> Result<Self> {
        let unusable = || format!("cannot use the folder {}", inputs::shown(&folder));
        let whole =
            fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).with_context(unusable)?;
        let mut journal =
            Journal::open(state_file(data_folder, "watch", whole.as_os_str().as_encoded_bytes())?)?;
        // Later, its absence may mean that a share is not mounted yet.
        if journal.after(Path::new("")).next().is_none() {
            fs::create_dir_all(folder.join(PUBLISHED)).with_context(unusable)?;
        }
        forget_origins(&mut journal, &folder);
        Ok(Self {
            folder,
            publisher: Publisher { reader, options },
            journal,
            pending: BTreeMap::new(),
            last_filed: VecDeque::new(),
            followed_to: None,
            left_alone: BTreeSet::new(),
        })
    }

    fn look(&mut self) -> io::Result<()> {
        let mut names: BTreeSet<_> = self.pending.keys().chain(&self.last_filed).cloned().collect();
        let mut left_alone = BTreeSet::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = PathBuf::from(entry?.file_name());
            if name == Path::new(PUBLISHED) || name == Path::new(REFUSED) {
                continue;
            }
            let Some(reason) = self.reason_to_leave(&name) else {
                names.insert(name);
                continue;
            };
            if !self.left_alone.contains(&name) {
                say!("netx: {}: left alone, {reason}", inputs::shown(&self.folder.join(&name)));
            }
            left_alone.insert(name);
        }
        self.left_alone = left_alone;

        let count = if self.followed_to.is_some() { FOLLOWED_A_ROUND } else { usize::MAX };
        let after = self.journal.after(&self.followed_to.take().unwrap_or_default()).take(count);
        let followed = Vec::from_iter(after.map(|(name, _)| name.clone()));
        self.followed_to =
            Some(followed.last().filter(|_| followed.len() == count).cloned().unwrap_or_default());
        // A share that is not mounted looks like an empty folder, and nothing must be forgotten then.
        let is_mounted = self.folder.join(PUBLISHED).exists();
        names.into_iter().chain(followed).for_each(|name| self.look_at(name, is_mounted));
        Ok(())
    }

    fn reason_to_leave(&self, name: &Path) -> Option<&'static str> {
        if name.as_os_str().as_encoded_bytes().starts_with(b".") {
            Some("since its name begins with a dot")
        } else if !self.folder.join(name).metadata().map_or(true, |metadata| metadata.is_file()) {
            Some("since it is no file")
        } else {
            (!self.publisher.reader.files.takes(name)).then_some("since it is not *.xml; see --include")
        }
    }

    fn look_at(&mut self, name: PathBuf, is_mounted: bool) {
        let progress = self.journal.get(&name);
        let stamp = match self.folder.join(&name).metadata() {
            Ok(metadata) => Stamp::of(&metadata),
            Err(cause) => {
                if cause.kind() == io::ErrorKind::NotFound && is_mounted && progress.is_some() {
                    self.journal.set(&name, None);
                }
                self.pending.remove(&name);
                return;
            }
        };
        let now = Instant::now();
        match self.pending.get_mut(&name) {
            Some(pending) if pending.stamp != stamp => {
                pending.unread_since.get_or_insert(now);
                pending.stamp = stamp;
                pending.changed = now;
                if std::mem::take(&mut pending.is_stuck) {
                    pending.rests_until = now;
                }
            }
            None if progress.is_none_or(|progress| progress.filed != Some(stamp)) => {
                let unread_since = Some(now);
                let faulty_since = None;
                let pending = Pending {
                    stamp,
                    changed: now,
                    unread_since,
                    faulty_since,
                    rests_until: now,
                    is_stuck: false,
                };
                self.pending.insert(name, pending);
            }
            _ => {}
        }
    }

    /// Publishes what a file has gained. Returns what was found if it is ready to be filed.
    async fn read(&mut self, name: &Path, client: &Client, out: &mut Output) -> Result<Option<Reading>> {
        let (Some(pending), Some(progress)) = (self.pending.get_mut(name), self.journal.get(name)) else {
            return Ok(None);
        };
        let mut progress = progress.clone();
        let began = Instant::now();
        let is_settled = pending.changed.elapsed() >= PATIENCE;
        let gives_up = is_settled || pending.faulty_since.is_some_and(|since| since.elapsed() >= PATIENCE);
        let reading =
            self.publisher.publish(&self.folder.join(name), &mut progress, gives_up, client, out).await;
        self.journal.set(name, Some(progress));
        let reading = reading?;

        let is_sound = reading.complaints.is_empty();
        pending.unread_since = None;
        pending.faulty_since = pending.faulty_since.or(Some(began)).filter(|_| !is_sound);
        pending.rests_until = Instant::now() + reading.rereading * REST_FACTOR;
        Ok((is_settled || is_sound && pending.changed.elapsed() >= QUIET).then_some(reading))
    }

    /// Where a file belongs. An earlier file of the same name stays.
    fn destination(&self, name: &Path, reading: &Reading) -> PathBuf {
        let folder = Path::new(if reading.complaints.is_empty() { PUBLISHED } else { REFUSED });
        if name.starts_with(folder) {
            return name.into();
        }
        let own = name.file_name().unwrap_or_default().to_string_lossy();
        let usual = folder.join(&own[..own.floor_char_boundary(NAME_BYTES_MAX)]);
        let numbered =
            (jiff::Timestamp::now().as_millisecond()..).map(|n| usual.with_added_extension(n.to_string()));
        let is_free = |name: &PathBuf| !self.folder.join(name).exists() && self.journal.get(name).is_none();
        iter::once(usual.clone()).chain(numbered).find(is_free).expect("numbers do not end")
    }

    /// Moves files out of the way, each with what is wrong with it.
    fn file_away(&mut self, ready: Vec<(PathBuf, Reading)>) -> Result<Outcome> {
        let mut outcome = Outcome::Done;
        let mut moves = Vec::new();
        for (name, reading) in ready {
            if reading.is_unfinished {
                // A writer that appends by name would put the rest of the record into a new file.
                let cause = anyhow!("it ends too soon, so it stays here for its writer to finish");
                outcome = outcome.max(self.leave_stuck(&name, cause, Duration::from_hours(24)));
                continue;
            }
            let destination = self.destination(&name, &reading);
            let filed = self.pending.get(&name).map(|pending| pending.stamp);
            self.journal.set(&destination, self.journal.get(&name).cloned().map(|it| it.filed_as(filed)));
            moves.push((name, destination, reading));
        }
        // First, so that no crash leaves a moved file unknown.
        self.journal.sync()?;
        for (name, destination, Reading { complaints, .. }) in moves {
            let from = self.folder.join(&name);
            let to = self.folder.join(&destination);
            if name != destination {
                let moved = fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::rename(&from, &to));
                if let Err(cause) = moved.context("cannot move it") {
                    self.journal.set(&destination, None);
                    outcome = outcome.max(self.leave_stuck(&name, cause, PATIENCE));
                    continue;
                }
                self.journal.set(&name, None);
                if name.starts_with(REFUSED) {
                    fs::remove_file(from.with_added_extension("error")).ok();
                }
            }
            self.pending.remove(&name);
            if !self.last_filed.contains(&destination) {
                self.last_filed.push_front(destination);
                self.last_filed.truncate(FOLLOWED_A_ROUND);
            }
            if let Some(first) = complaints.first() {
                let written =
                    write_whole(&to.with_added_extension("error"), (complaints.join("\n") + "\n").as_bytes());
                outcome = inputs::complain(&to, written.err().unwrap_or_else(|| anyhow!("{first}")));
            }
        }
        self.journal.sync().map(|()| outcome)
    }

    /// Names a file that stays where it is, once, and tries it again after `rest` or when it changes.
    fn leave_stuck(&mut self, name: &Path, cause: anyhow::Error, rest: Duration) -> Outcome {
        if let Some(pending) = self.pending.get_mut(name) {
            pending.rests_until = pending.rests_until.max(Instant::now() + rest);
            if !std::mem::replace(&mut pending.is_stuck, true) {
                return inputs::complain(&self.folder.join(name), cause);
            }
        }
        Outcome::Failed
    }
}

/// After a crash within a move, the journal has a file in both places, and a new one may have taken its first name.
fn forget_origins(journal: &mut Journal, folder: &Path) {
    let all = || journal.after(Path::new(""));
    let unmoved = all().filter(|(name, _)| name.components().count() == 1);
    let unmoved = BTreeMap::from_iter(unmoved.map(|(name, progress)| (progress.id, name.clone())));
    let origin = |(name, progress): (&PathBuf, &Progress)| {
        unmoved.get(&progress.id).filter(|origin| *origin != name && folder.join(name).exists()).cloned()
    };
    for name in Vec::from_iter(all().filter_map(origin)) {
        journal.set(&name, None);
    }
}

impl Source for DropFolder {
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        self.look().with_context(|| format!("cannot read {}", inputs::shown(&self.folder)))?;
        let due = self.pending.iter().filter(|(_, pending)| pending.is_due(self.publisher.reader.splits()));
        let mut due = Vec::from_iter(due.map(|(name, pending)| (pending.stamp.modified, name.clone())));
        due.sort();
        let mut outcome = Outcome::Done;
        for files in due.chunks(FILES_A_FLUSH) {
            for (_, name) in files {
                if self.journal.get(name).is_none() {
                    self.journal.set(name, Some(Progress::new()));
                }
            }
            self.journal.sync()?;
            let mut ready = Vec::new();
            for (_, name) in files {
                ready.extend(self.read(name, client, out).await?.map(|reading| (name.clone(), reading)));
            }
            // One that has changed meanwhile is not done with.
            ready.retain(|(name, _)| {
                self.look_at(name.clone(), true);
                self.pending.get(name).is_some_and(|pending| pending.unread_since.is_none())
            });
            outcome = outcome.max(self.file_away(ready)?);
        }
        self.journal.sync().map(|()| outcome)
    }

    fn pause(&self) -> Duration {
        POLL_INTERVAL
    }

    fn is_waiting(&self) -> bool {
        self.pending.values().any(|pending| !pending.is_stuck)
    }
}
