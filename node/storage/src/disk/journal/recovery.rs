//! Reading the journal, and telling a torn tail from damage.
//!
//! A power cut may keep any of the pages that were written since the last sync, so a good frame after a bad one proves
//! nothing by itself. But each frame says how far the journal was synced before it, and a sync is always followed by
//! a frame. A bad frame is damage if a later one says that it had been synced, or if its file has lost its margin.
//! Otherwise it is a torn tail.

use std::{fs::File, ops::Range};

use netx_store::Damage;

use super::{
    folder::{ClosedFile, JournalFolder},
    frame::{Frame, Seed, is_cut},
};
use crate::disk::{
    error::{self, At, DiskError, noting},
    manifest::Manifest,
    row::Change,
};

/// The end of the last file's batches, which nothing but the file itself tells.
const OPEN_END: u64 = u64::MAX;

/// What reading a journal found.
#[derive(Default)]
pub(in crate::disk) struct Reading {
    /// Each is the loss of some batches.
    pub(in crate::disk) damage: Vec<Damage>,
    last: u64,
    needed: Vec<ClosedFile>,
    obsolete: Vec<u64>,
}

/// Gives `apply` each batch after the checkpoint, and returns the last one's number. They are all on disk by then.
/// A damaged journal is left as it is.
pub(in crate::disk) fn replay(
    folder: &JournalFolder,
    manifest: &Manifest,
    apply: impl FnMut(u64, Vec<Change>),
) -> Result<u64, DiskError> {
    let Reading { damage, last, needed, obsolete } = read(folder, manifest, apply)?;
    damage.into_iter().next().map_or(Ok(()), Err)?;
    for file in needed {
        // After kill -9, what was just read may be only in the system's memory.
        let path = folder.files.entry(file.first);
        File::options().write(true).open(&path).and_then(|file| file.sync_data()).at(&path)?;
        folder.add_closed(file);
    }
    obsolete.into_iter().try_for_each(|first| folder.files.remove_file(first))?;
    Ok(last)
}

/// Gives `apply` each sound batch after the checkpoint, those past any damage too. It changes no file.
pub(in crate::disk) fn read(
    folder: &JournalFolder,
    manifest: &Manifest,
    mut apply: impl FnMut(u64, Vec<Change>),
) -> Result<Reading, DiskError> {
    let due = manifest.checkpointed + 1;
    let mut reading = Reading { last: manifest.checkpointed, ..Reading::default() };
    let files = noting(folder.files.list(), &mut reading.damage)?.unwrap_or_default();
    let covered = files.partition_point(|&first| first <= due).saturating_sub(1);
    reading.obsolete = files[..covered].to_vec();
    let mut path = folder.path().to_owned();
    if let Some(&first) = files.first().filter(|&&first| first > due) {
        reading.damage.push(Damage::new(&path, describe(due..first)));
    }
    for (index, &first) in files.iter().enumerate().skip(covered) {
        path = folder.files.entry(first);
        let Some(contents) = noting(error::read(&path), &mut reading.damage)? else { continue };
        // A file that a write failed in may have more, which the next has again.
        let batches = first..files.get(index + 1).copied().unwrap_or(OPEN_END);
        let before = reading.last;
        let lost = read_file(&contents, folder.seed(first), batches, |sequence, changes| {
            if sequence >= due {
                apply(sequence, changes);
                reading.last = sequence;
            }
        });
        let lost = lost.into_iter().map(|lost| lost.start.max(due)..lost.end).filter(|lost| !lost.is_empty());
        reading.damage.extend(lost.map(|lost| Damage::new(&path, describe(lost))));
        if reading.last == before {
            reading.obsolete.push(first);
        } else {
            reading.needed.push(ClosedFile { first, last: reading.last, bytes: contents.len() as u64 });
        }
    }
    if reading.last < manifest.synced && reading.damage.is_empty() {
        reading.damage.push(Damage::new(path, describe(reading.last + 1..manifest.synced + 1)));
    }
    Ok(reading)
}

fn describe(lost: Range<u64>) -> String {
    match lost.end {
        OPEN_END => format!("the batches from {} on are lost", lost.start),
        end if end == lost.start + 1 => format!("batch {} is lost", lost.start),
        end => format!("batches {} to {} are lost", lost.start, end - 1),
    }
}

/// Gives `take` the sound ones among a file's batches, and returns those that are lost.
fn read_file(
    mut rest: &[u8],
    seed: Seed,
    mut batches: Range<u64>,
    mut take: impl FnMut(u64, Vec<Change>),
) -> Vec<Range<u64>> {
    let mut lost = Vec::new();
    while !batches.is_empty() {
        let due = batches.start;
        let frame = Frame::parse(rest, seed).filter(|frame| frame.sequence == due && !frame.is_end_mark());
        if let Some((bytes, changes)) = frame.and_then(|frame| Some((frame.bytes(), frame.changes()?))) {
            take(due, changes);
            rest = &rest[bytes..];
            batches.start += 1;
            continue;
        }
        let later =
            || (0..rest.len()).filter_map(|offset| Some((offset, Frame::parse(&rest[offset..], seed)?)));
        if batches.end == OPEN_END && !is_cut(rest, seed) && later().all(|(_, frame)| frame.synced < due) {
            break;
        }
        let next = later().find(|(_, frame)| frame.sequence > due);
        let (offset, sequence) = next.map_or((0, batches.end), |(offset, frame)| (offset, frame.sequence));
        rest = &rest[offset..];
        batches.start = sequence.min(batches.end);
        lost.push(due..batches.start);
    }
    lost
}
