mod files;
mod journal;
mod model;
mod upkeep;

use std::{path::Path, time::Duration};

use futures::executor::block_on;
use tempfile::TempDir;

use super::{checkpointer::Checkpointer, row::KEY_BYTES_MAX, *};
use crate::testing::{ALL, bytes_in, copy_of, noise, rows, set, wait_until};

const SMALL: Limits = Limits {
    memtable_bytes: 64 << 10,
    journal_file_bytes: 16 << 10,
    upkeep_interval: Duration::from_millis(20),
    slow_seek: Duration::ZERO,
};

fn created() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    Disk::create(dir.path()).unwrap();
    dir
}

/// A store that takes a checkpoint only when told to. Dropping it is like kill -9 just after a sync.
fn manual(path: &Path) -> (Disk, Checkpointer) {
    Disk::recover(path, 0, SMALL).unwrap()
}

fn automatic(path: &Path) -> Disk {
    let (mut disk, checkpointer) = manual(path);
    disk.start_upkeep(checkpointer).unwrap();
    disk
}

fn checkpoint_all(disk: &Disk, checkpointer: &mut Checkpointer) {
    checkpointer.checkpoint(disk.journal.close_file().unwrap(), 2).unwrap();
}

#[test]
fn an_overlong_key_refuses_its_whole_batch() {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    let write = |key_bytes| {
        let mut batch = Batch::default();
        batch.put(Table::Names, "short", &1);
        batch.put(Table::Names, vec![255; key_bytes], &2);
        disk.write(batch)
    };
    assert!(write(KEY_BYTES_MAX + 1).unwrap_err().to_string().contains("past the limit of 65534"));
    assert!(disk.get(Table::Names, &vec![0; KEY_BYTES_MAX + 1]).is_err());
    assert_eq!(rows(&disk, Table::Names), []);
    write(KEY_BYTES_MAX).unwrap();
    checkpoint_all(&disk, &mut checkpointer);
    let store: &dyn Store = &disk;
    assert_eq!(rows(store, Table::Names).len(), 2);
    let after_longest = (std::ops::Bound::Excluded(&[255; KEY_BYTES_MAX][..]), ALL.1);
    assert_eq!(store.scan(Table::Names, after_longest, 9).unwrap(), []);
}

#[test]
fn room_is_refused_within_the_reserve() {
    let dir = created();
    let room = |reserve, bytes| Disk::open(dir.path(), reserve, None).unwrap().check_room(bytes);
    assert_eq!(room(0, 1000), Ok(()));
    assert!(
        matches!(room(1 << 60, 5), Err(StoreError::Full { needed_bytes, .. }) if needed_bytes == (1 << 60) + 5)
    );
    assert!(matches!(room(1, u64::MAX), Err(StoreError::Full { .. })));
}

#[test]
fn writes_are_refused_while_too_much_waits_in_memory() {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    let value = Bytes::from(vec![0; 16 << 20]);
    let write = |key| disk.write(Batch { changes: vec![(Table::Received, vec![key], Some(value.clone()))] });
    (0..6).try_for_each(write).unwrap();
    assert!(disk.check_room(0).is_err());
    (6..8).try_for_each(write).unwrap();
    assert!(write(8).unwrap_err().to_string().contains("the disk is not keeping up"));
    assert_eq!(disk.get(Table::Received, &[8]), Ok(None));
    checkpoint_all(&disk, &mut checkpointer);
    write(8).unwrap();
}
