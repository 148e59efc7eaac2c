//! Publishing what one file has gained since it was last read.

use std::{
    iter,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use indicatif::ProgressBar;
use netx::Receipt;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::{
    client::Client,
    output::Output,
    sources::{
        batch::{PublishOptions, publish_all},
        is_passing,
        receipts::show,
        records::{Documents, Origin, Reader},
    },
};

const COMPLAINTS_MAX: usize = 1000;

/// What tells one state of a file from another. Moving the file leaves it the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// Since 1970.
    pub(super) modified: Duration,
    bytes: u64,
    inode: u64,
}

impl Stamp {
    pub(super) fn of(metadata: &std::fs::Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        Self { modified: modified.unwrap_or_default(), bytes: metadata.len(), inode }
    }
}

/// The first so many records of a file, with a hash that tells whether the file still begins with them.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Prefix {
    records: u64,
    hash: [u8; 16],
}

impl Prefix {
    fn push(&mut self, record: &[u8]) {
        self.records += 1;
        blake3::Hasher::new().update(&self.hash).update(record).finalize_xof().fill(&mut self.hash);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    /// In its records' idempotency keys. A file that is still here after a crash has the same one, and one that is
    /// dropped again has another.
    pub(super) id: u64,
    /// The state in which it was read to its end and moved.
    pub(super) filed: Option<Stamp>,
    done: Prefix,
    /// Why the node refused some of those.
    refusals: Vec<String>,
}

/// What was found in a file as it stands.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) complaints: Vec<String>,
    /// It ends within a record, or before its root does.
    pub(super) is_unfinished: bool,
    /// How long it took to pass the records that were done.
    pub(super) rereading: Duration,
}

impl Reading {
    fn add(&mut self, origin: &Origin, cause: anyhow::Error) {
        self.is_unfinished |= cause.downcast_ref().is_some_and(netx::Error::is_truncation);
        complain(&mut self.complaints, origin, cause);
    }
}

fn complain(complaints: &mut Vec<String>, origin: &Origin, cause: anyhow::Error) {
    if complaints.len() < COMPLAINTS_MAX {
        complaints.push(format!("{:#}", origin.locate(cause)));
    }
}

pub(super) struct Publisher {
    pub(super) reader: Reader,
    pub(super) options: PublishOptions,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { id: rand::random(), filed: None, done: Prefix::default(), refusals: Vec::new() }
    }

    pub(super) fn filed_as(self, filed: Option<Stamp>) -> Self {
        Self { filed, ..self }
    }
}

impl Publisher {
    fn open(&self, path: &Path) -> Documents {
        self.reader.clone().read_all(iter::once((path.into(), Ok(()))), ProgressBar::hidden())
    }

    /// Publishes the records that are new. It stops at one that has no end, unless it is to give up on those.
    pub(super) async fn publish(
        &self,
        path: &Path,
        progress: &mut Progress,
        gives_up: bool,
        client: &Client,
        out: &mut Output,
    ) -> Result<Reading> {
        let documents = self.open(path);
        let done = progress.done;
        let (rest, mut reading) = match spawn_blocking(move || skip(documents, done)).await? {
            Ok(skipped) => skipped,
            Err(reading) if !reading.complaints.is_empty() && !gives_up => return Ok(reading),
            // It has been written afresh. Its records are news, unless it was refused and has now been mended.
            Err(_) => {
                let is_mended = path.parent().is_some_and(|folder| folder.ends_with(super::REFUSED));
                *progress = Progress { id: progress.id.wrapping_add((!is_mended).into()), ..Progress::new() };
                (self.open(path), Reading::default())
            }
        };
        let (prefixes, sent) = std::sync::mpsc::channel();
        let mut prefix = progress.done;
        let mut has_stopped = false;
        let rest = rest.take_while(move |(_, record)| {
            let goes_on = !has_stopped;
            has_stopped |= record.is_err() && !gives_up;
            record.iter().for_each(|record| prefix.push(record));
            goes_on && prefixes.send(record.is_ok().then_some(prefix)).is_ok()
        });
        let options = PublishOptions {
            idempotency_key: Some(format!("watch-{:016x}", progress.id)),
            first_number: Some(progress.done.records),
            ..self.options.clone()
        };
        let report = |origin: Origin, receipt: Result<Receipt>, _| {
            match (sent.recv()?, receipt) {
                (_, Err(cause)) if is_passing(&cause) => return Err(cause),
                (None, receipt) => receipt.err().into_iter().for_each(|cause| reading.add(&origin, cause)),
                (Some(prefix), Ok(receipt)) => {
                    progress.done = prefix;
                    show(&origin, &receipt, out)?;
                }
                (Some(prefix), Err(cause)) => {
                    progress.done = prefix;
                    complain(&mut progress.refusals, &origin, cause);
                }
            }
            Ok(())
        };
        publish_all(Box::new(rest), options, client, report).await?;
        reading.complaints.splice(..0, progress.refusals.clone());
        Ok(reading)
    }
}

/// What follows the records that are done, and what was wrong among those. It fails if the file has other records now.
fn skip(mut documents: Documents, done: Prefix) -> Result<(Documents, Reading), Reading> {
    let mut reading = Reading::default();
    let mut prefix = Prefix::default();
    let began = Instant::now();
    while prefix.records < done.records {
        match documents.next() {
            Some((_, Ok(record))) => prefix.push(&record),
            Some((origin, Err(cause))) => reading.add(&origin, cause),
            None => return Err(reading),
        }
    }
    reading.rereading = began.elapsed();
    if prefix == done { Ok((documents, reading)) } else { Err(Reading::default()) }
}
