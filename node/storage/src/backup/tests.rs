use netx_store::{Batch, Table};

use super::*;
use crate::testing::{noise, open, rows, set};

fn written(backup: Backup) -> Vec<u8> {
    let mut bytes = Vec::new();
    backup.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_backup_is_the_moment_at_which_it_was_taken() {
    let dir = tempfile::tempdir().unwrap();
    let original = dir.path().join("original");
    let store = open(&original).unwrap().store();
    (0..3000).for_each(|key| set(&*store, Table::Events, key, Some(noise(key, 500))));
    drop(store);

    let folder = open(&original).unwrap();
    let store = folder.store();
    folder.write("identity", b"secret").unwrap();
    set(&*store, Table::Events, 7, None);
    set(&*store, Table::Names, 1, Some("only in memory".into()));
    let unkept = store.create_file("no row".into()).unwrap();
    let contents = noise(0, (3 << 18) + 5);
    let file = store.create_file(contents.clone()).unwrap();
    let id = file.id();
    let mut batch = Batch::default();
    batch.keep_file(id);
    store.write(batch).unwrap();
    let tables = [Table::Events, Table::Names, Table::Files];
    let due = tables.map(|table| rows(&*store, table));

    let backup = Backup::of(&folder).unwrap();
    let mut batch = Batch::default();
    batch.drop_file(id);
    store.write(batch).unwrap();
    (0..3000).for_each(|key| set(&*store, Table::Events, key, None));
    drop((file, store, folder));
    let backup = written(backup);

    let copy = dir.path().join("copy");
    restore(&backup[..], &copy).unwrap();
    assert!(matches!(restore(&backup[..], &copy), Err(BackupError::Folder(FolderError::Occupied(_)))));
    let folder = open(&copy).unwrap();
    let store = folder.store();
    assert_eq!(tables.map(|table| rows(&*store, table)), due);
    assert_eq!(store.open_file(id).unwrap().read(0, contents.len()).unwrap(), contents);
    assert!(store.open_file(unkept.id()).is_err());
    assert!(store.create_file("new".into()).unwrap().id() > id);
    assert_eq!(folder.read("identity").unwrap().unwrap(), b"secret");
}

#[test]
fn no_cut_and_no_flipped_bit_gives_a_folder_that_opens() {
    let dir = tempfile::tempdir().unwrap();
    let folder = open(&dir.path().join("original")).unwrap();
    folder.write("token", b"t").unwrap();
    let file = folder.store().create_file("file".into()).unwrap();
    let mut batch = Batch::default();
    batch.keep_file(file.id());
    batch.put(Table::Names, "key", &1);
    folder.store().write(batch).unwrap();
    let backup = written(Backup::of(&folder).unwrap());

    let copy = dir.path().join("copy");
    for at in 0..backup.len() {
        let mut flipped = backup.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&backup[..at], &flipped] {
            let error = restore(damaged, &copy).unwrap_err();
            assert!(at < "netx backup 2\n".len() || matches!(error, BackupError::Damaged), "{at}: {error}");
            assert!(matches!(open(&copy), Err(FolderError::Version { .. })));
        }
    }
    assert!(matches!(restore(&b"netx backup 3\n"[..], &copy), Err(BackupError::LaterVersion)));
    restore(&backup[..], &copy).unwrap();
    open(&copy).unwrap();
}
