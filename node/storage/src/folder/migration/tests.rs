use std::fs;

use bytes::Bytes;
use netx_store::{Batch, FileId, Table};

use super::*;
use crate::{
    Folder, restore,
    testing::{copy_of, noise, open, rows, samples_of_format_1, set},
};

/// `Received` was among the bulky.
const TABLES: [Table; 5] =
    [Table::Node, Table::Records, Table::Subscriptions, Table::Events, Table::Received];

fn contents(store: &dyn Store) -> [Vec<(Bytes, Bytes)>; 5] {
    TABLES.map(|table| rows(store, table))
}

fn old_contents(folder: &Path) -> [Vec<(Bytes, Bytes)>; 5] {
    assert_eq!(read_version(folder).unwrap(), Some(1));
    contents(&OldStore::open(&folder.join(OLD_STORE)).unwrap())
}

fn copy_rows(_: &Path, old: Arc<dyn Store>, new: Arc<dyn Store>) -> Result<(), StoreError> {
    assert!(contents(&*new).iter().all(Vec::is_empty));
    assert!(old.write(Batch::default()).is_err());
    let mut batch = Batch::default();
    for table in TABLES {
        for (key, value) in rows(&*old, table) {
            assert_eq!(old.get(table, &key)?.as_ref(), Some(&value));
            batch.changes.push((table, key.into(), Some(value)));
        }
    }
    let file = new.create_file("a segment".into())?;
    batch.keep_file(file.id());
    new.write(batch)
}

#[track_caller]
fn assert_migrated(folder: &Folder, due: &[Vec<(Bytes, Bytes)>; 5]) {
    assert_eq!(&contents(&*folder.store()), due);
    assert_eq!(folder.store().open_file(FileId(0)).unwrap().read(2, 7).unwrap(), "segment");
    assert_eq!(read_version(folder.path()).unwrap(), Some(2));
    assert!(OLD_FOLDERS.iter().chain(&[STORE_UNFINISHED]).all(|name| !folder.path().join(name).exists()));
}

#[test]
fn real_folders_and_a_real_backup_are_migrated() {
    let samples = samples_of_format_1();
    restore(fs::File::open(samples.path().join("backup")).unwrap(), &samples.path().join("restored"))
        .unwrap();
    for name in ["publisher", "subscriber", "restored"] {
        let path = samples.path().join(name);
        let due = old_contents(&path);
        assert!(!due[0].is_empty());
        assert!(name != "subscriber" || due.iter().all(|rows| !rows.is_empty()));
        assert_migrated(&Folder::open(&path, 0, copy_rows).unwrap(), &due);
        assert_migrated(&open(&path).unwrap(), &due);
        assert!(path.join("identity").exists());
    }
}

#[test]
fn a_failed_attempt_leaves_the_old_folder_and_nothing_else() {
    let samples = samples_of_format_1();
    let path = samples.path().join("subscriber");
    let due = old_contents(&path);
    let assert_undone = |outcome: Result<Folder, FolderError>, cause| {
        let error = outcome.err().unwrap();
        assert!(
            matches!(error, FolderError::Migration { .. }) && error.to_string().contains(cause),
            "{error}"
        );
        assert_eq!(old_contents(&path), due);
        assert!(
            path.join("text").exists() && !path.join(STORE).exists() && !path.join(STORE_UNFINISHED).exists()
        );
    };
    let give_up =
        |folder: &Path, old, new| copy_rows(folder, old, new).and(Err(StoreError::Failed("no".into())));
    assert_undone(Folder::open(&path, 0, give_up), "failed: no");
    assert_undone(Folder::open(&path, 1 << 60, copy_rows), "the disk is full");
    assert_migrated(&Folder::open(&path, 0, copy_rows).unwrap(), &due);
}

#[test]
fn a_crash_at_any_step_loses_nothing() {
    let samples = samples_of_format_1();
    let path = samples.path().join("subscriber");
    let due = old_contents(&path);

    let mut before_switch = Vec::new();
    let crash_midway = |folder: &Path, old, new: Arc<dyn Store>| {
        before_switch.push(copy_of(folder));
        copy_rows(folder, old, new.clone())?;
        futures::executor::block_on(new.sync())?;
        before_switch.push(copy_of(folder));
        Ok(())
    };
    build(&path, 0, crash_midway).unwrap();
    before_switch.push(copy_of(&path));
    durable::rename(&path, STORE_UNFINISHED, STORE).unwrap();
    before_switch.push(copy_of(&path));
    for crashed in before_switch {
        assert_eq!(old_contents(crashed.path()), due);
        assert_migrated(&Folder::open(crashed.path(), 0, copy_rows).unwrap(), &due);
    }

    write_version(&path, FOLDER_VERSION).unwrap();
    for deleted in ["text", "private-text", "store/keyspaces", OLD_STORE] {
        assert_migrated(&open(copy_of(&path).path()).unwrap(), &due);
        clear(&path.join(deleted)).unwrap();
    }
}

#[test]
fn a_migration_may_write_far_more_than_fits_in_memory() {
    let samples = samples_of_format_1();
    let value = noise(1, 4 << 20);
    let flood = |_: &Path, _, new: Arc<dyn Store>| {
        (0..40).for_each(|key| set(&*new, Table::Received, key, Some(value.clone())));
        Ok(())
    };
    let store = Folder::open(&samples.path().join("publisher"), 0, flood).unwrap().store();
    assert_eq!(
        store.raw_rows(Table::Received, &[], &[]).filter(|row| row.as_ref().unwrap().1 == value).count(),
        40
    );
}
