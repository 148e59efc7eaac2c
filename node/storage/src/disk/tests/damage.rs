use std::fs;

use walkdir::WalkDir;

use super::*;

fn read_all(store: &Path) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
    Disk::recover(store, 0, SMALL)?.0.scan(Table::Names, ALL, usize::MAX)
}

/// A checkpointed store, and its rows.
fn sample() -> (TempDir, Vec<(Bytes, Bytes)>) {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    (0..50).for_each(|key| set(&disk, Table::Names, key, Some(noise(key, 20))));
    checkpointer.checkpoint(disk.journal.close_file().unwrap(), 0).unwrap();
    let rows = rows(&disk, Table::Names);
    (dir, rows)
}

fn files_in(folder: &Path) -> Vec<std::path::PathBuf> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(folder).unwrap().into()).collect()
}

#[test]
fn no_missing_or_halved_file_loses_rows_in_silence() {
    let (dir, due) = sample();
    for name in files_in(dir.path()) {
        let contents = fs::read(dir.path().join(&name)).unwrap();
        for left in [None, Some(&contents[..contents.len() / 2])] {
            let copy = copy_of(dir.path());
            let path = copy.path().join(&name);
            left.map_or_else(|| fs::remove_file(&path), |left| fs::write(&path, left)).unwrap();
            match read_all(copy.path()) {
                Ok(rows) => assert_eq!(rows, due, "{name:?}"),
                Err(error) => assert!(error.to_string().contains(copy.path().to_str().unwrap()), "{error}"),
            }
        }
    }
}
