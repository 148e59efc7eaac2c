use std::{fs, path::PathBuf};

use super::*;

fn journal_files(store: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(store.join("journal")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

/// Writes one row to each of two tables.
fn write_batch(disk: &Disk, number: u8) {
    let mut batch = Batch::default();
    batch.put(Table::Names, [number], &number);
    batch.put(Table::Events, [number], &"event");
    disk.write(batch).unwrap();
}

/// How many batches a store has. They must be the first, and whole.
fn batches_in(store: &Path) -> Result<usize, DiskError> {
    let (disk, _) = Disk::recover(store, 0, SMALL)?;
    let [names, events] = [Table::Names, Table::Events].map(|table| rows(&disk, table));
    assert!(names.iter().map(|(key, _)| usize::from(key[0])).eq(0..events.len()));
    Ok(names.len())
}

/// Where the frames end, and the zeros that the file was grown by begin.
fn used_bytes(journal: &[u8]) -> usize {
    journal.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

#[test]
fn a_cut_is_named_unless_it_costs_no_batch() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    (0..6).for_each(|number| write_batch(&disk, number));
    drop(disk);
    let file = journal_files(dir.path()).remove(0);
    let whole = fs::read(&file).unwrap();
    for length in 0..whole.len().min(used_bytes(&whole) + 100) {
        fs::write(&file, &whole[..length]).unwrap();
        match batches_in(dir.path()) {
            Ok(count) => assert_eq!(count, 6, "cut at {length}"),
            Err(error) => assert!(error.to_string().starts_with(&format!("{} is damaged", file.display()))),
        }
        assert_eq!(fs::read(&file).unwrap(), whole[..length]);
    }
}

#[test]
fn a_flipped_bit_in_what_was_synced_is_named_and_left_as_it_is() {
    let dir = created();
    for numbers in [0..2, 2..4] {
        let (disk, _) = manual(dir.path());
        numbers.for_each(|number| write_batch(&disk, number));
    }
    for file in journal_files(dir.path()) {
        let whole = fs::read(&file).unwrap();
        let end_mark_bytes = 40;
        for at in 0..used_bytes(&whole) - end_mark_bytes {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            fs::write(&file, &flipped).unwrap();
            let error = batches_in(dir.path()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("{} is damaged", file.display())), "{error}");
            assert_eq!(fs::read(&file).unwrap(), flipped);
        }
        fs::write(&file, whole).unwrap();
    }
    assert_eq!(batches_in(dir.path()).unwrap(), 4);
}

#[test]
fn a_hole_in_what_was_never_synced_is_a_torn_tail() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    write_batch(&disk, 0);
    block_on(disk.sync()).unwrap();
    (1..5).for_each(|number| write_batch(&disk, number));
    // They reach the system though nobody syncs.
    wait_until(|| disk.journal.memory_bytes() == 0);

    let crashed = copy_of(dir.path());
    let file = journal_files(crashed.path()).remove(0);
    let mut torn = fs::read(&file).unwrap();
    let frame_bytes = used_bytes(&torn).div_ceil(5);
    torn[2 * frame_bytes..][..frame_bytes].fill(0);
    fs::write(&file, torn).unwrap();
    assert_eq!(batches_in(crashed.path()).unwrap(), 2);
    // The frames after the hole do not come back once their numbers fit again.
    write_batch(&manual(crashed.path()).0, 2);
    assert_eq!(batches_in(crashed.path()).unwrap(), 3);
}

#[test]
fn a_missing_journal_file_or_tree_is_noticed() {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    for number in 0..3 {
        write_batch(&disk, number);
        disk.journal.close_file().unwrap();
    }
    checkpointer.checkpoint(1, 0).unwrap();
    drop(disk);
    for lost in 0..2 {
        let copy = copy_of(dir.path());
        fs::remove_file(&journal_files(copy.path())[lost]).unwrap();
        assert!(batches_in(copy.path()).unwrap_err().to_string().ends_with(" lost"));
    }
    fs::remove_dir_all(dir.path().join("tables/08")).unwrap();
    assert!(batches_in(dir.path()).unwrap_err().to_string().ends_with("08 is damaged: it is missing"));
}

#[test]
fn a_journal_that_cannot_be_written_ends_the_store_and_names_the_file() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    fs::remove_dir(dir.path().join("journal")).unwrap();
    write_batch(&disk, 0);
    let failure = block_on(disk.sync()).unwrap_err();
    assert!(failure.to_string().contains("00000000000000000001"), "{failure}");
    assert_eq!(block_on(disk.health.failed()), failure);
    assert_eq!(disk.write(Batch { changes: vec![(Table::Names, vec![], None)] }), Err(failure));
}

/// Opening a pipe waits for its reader, as a write waits for a disk that hangs.
#[cfg(unix)]
#[test]
fn a_stalled_disk_blocks_no_caller() {
    use futures::FutureExt;

    let dir = created();
    let (disk, _) = manual(dir.path());
    let pipe = dir.path().join("journal/unfinished");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    (0..=u8::MAX).for_each(|number| write_batch(&disk, number));
    assert_eq!(rows(&disk, Table::Names).len(), 256);
    assert_eq!(disk.check_room(0), Ok(()));
    assert_eq!(disk.sync().now_or_never(), None);
    let _reader = fs::File::open(&pipe).unwrap();
    fs::remove_file(&pipe).unwrap();
}
