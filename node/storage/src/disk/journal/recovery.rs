//! Reading the journal at a start, and telling a torn tail from damage.
//!
//! A power cut may keep any of the pages that were written since the last sync, so a good frame after a bad one proves
//! nothing by itself. But each frame says how far the journal was synced before it, and a sync is always followed by
//! a frame. A bad frame is damage if a later one says that it had been synced, and otherwise a torn tail.

use std::{fs::File, io::Read};

use super::{
    folder::{ClosedFile, JournalFolder},
    frame::{Frame, Seed},
};
use crate::disk::{
    error::{At, DiskError},
    manifest::Manifest,
    row::Change,
};

/// Gives `apply` each batch after the checkpoint, and returns the last one's number. They are all on disk by then.
/// A damaged journal is left as it is.
pub(in crate::disk) fn replay(
    folder: &JournalFolder,
    manifest: &Manifest,
    mut apply: impl FnMut(u64, Vec<Change>),
) -> Result<u64, DiskError> {
    let mut last = manifest.checkpointed;
    let files = folder.files.list()?;
    let covered = files.partition_point(|&first| first <= last + 1).saturating_sub(1);
    let mut obsolete = files[..covered].to_vec();
    let mut path = folder.files.path().to_owned();
    let mut contents = Vec::new();
    for (index, &first) in files.iter().enumerate().skip(covered) {
        if first > last + 1 {
            return Err(DiskError::damaged(&path, format!("batches {} to {} are lost", last + 1, first - 1)));
        }
        path = folder.files.entry(first);
        let mut file = File::options().read(true).write(true).open(&path).at(&path)?;
        contents.clear();
        file.read_to_end(&mut contents).at(&path)?;

        let before = last;
        let seed = folder.seed(first);
        let tail = replay_file(&contents, seed, first, &mut last, &mut apply);
        // Any other file is judged by where the next begins.
        if index == files.len() - 1 && was_synced(last + 1, tail, seed) {
            let offset = contents.len() - tail.len();
            return Err(DiskError::damaged(&path, format!("it cannot be read from byte {offset} on")));
        }
        if last == before {
            obsolete.push(first);
        } else {
            // After kill -9, what was just read may be only in the system's memory.
            file.sync_data().at(&path)?;
            folder.add_closed(ClosedFile { first, last, bytes: contents.len() as u64 });
        }
    }
    if last < manifest.synced {
        return Err(DiskError::damaged(
            &path,
            format!("batches {} to {} are lost", last + 1, manifest.synced),
        ));
    }
    obsolete.into_iter().try_for_each(|first| folder.files.remove_file(first))?;
    Ok(last)
}

/// Applies the batches after `last`, and moves that on. Returns what follows the last good frame.
fn replay_file<'a>(
    mut contents: &'a [u8],
    seed: Seed,
    first: u64,
    last: &mut u64,
    apply: &mut impl FnMut(u64, Vec<Change>),
) -> &'a [u8] {
    for sequence in first.. {
        let frame = Frame::parse(contents, seed);
        let Some(frame) = frame.filter(|frame| frame.sequence == sequence && !frame.is_end_mark()) else {
            break;
        };
        if sequence > *last {
            let Some(changes) = frame.changes() else { break };
            apply(sequence, changes);
            *last = sequence;
        }
        contents = &contents[frame.bytes()..];
    }
    contents
}

fn was_synced(sequence: u64, tail: &[u8], seed: Seed) -> bool {
    (0..tail.len())
        .filter_map(|offset| Frame::parse(&tail[offset..], seed))
        .any(|frame| frame.synced >= sequence)
}
