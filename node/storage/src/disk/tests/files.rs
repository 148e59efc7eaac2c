use std::fs;

use super::*;

fn change(disk: &Disk, change: fn(&mut Batch, FileId), id: FileId) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    change(&mut batch, id);
    disk.write(batch)
}

fn is_on_disk(dir: &TempDir, id: FileId) -> bool {
    dir.path().join(format!("files/{:010}", id.0)).exists()
}

/// Waits until the files that have lost their last reference so far are deleted.
fn settle(dir: &TempDir, disk: &Disk) {
    let id = disk.create_file(Bytes::new()).unwrap().id();
    wait_until(|| !is_on_disk(dir, id));
}

#[test]
fn a_file_lives_while_it_has_a_row_or_a_handle() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    let file = disk.create_file("contents".into()).unwrap();
    let id = file.id();
    assert!(disk.open_file(id).is_err());
    change(&disk, Batch::keep_file, id).unwrap();
    drop(file);
    settle(&dir, &disk);

    let file = disk.open_file(id).unwrap();
    change(&disk, Batch::drop_file, id).unwrap();
    settle(&dir, &disk);
    assert!(disk.open_file(id).is_err());
    assert_eq!((file.bytes(), file.read(3, 5).unwrap()), (8, "tents".into()));
    change(&disk, Batch::keep_file, id).unwrap();
    drop(file);
    settle(&dir, &disk);
    assert!(is_on_disk(&dir, id));

    change(&disk, Batch::drop_file, id).unwrap();
    wait_until(|| !is_on_disk(&dir, id));
    assert_eq!(rows(&manual(copy_of(dir.path()).path()).0, Table::Files), []);
    assert!(
        change(&disk, Batch::keep_file, id).unwrap_err().to_string().contains("is not a part of the store")
    );
}

#[test]
fn a_start_deletes_the_files_without_a_row_and_reuses_no_id() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    let [kept, unkept] = ["kept", "unkept"].map(|contents| disk.create_file(contents.into()).unwrap());
    change(&disk, Batch::keep_file, kept.id()).unwrap();
    drop(disk);
    let ids = [kept, unkept].map(|file| file.id());

    let mut newest = ids[1];
    for takes_checkpoint in [false, true, false] {
        let (disk, mut checkpointer) = manual(dir.path());
        assert_eq!(ids.map(|id| is_on_disk(&dir, id)), [true, false]);
        assert_eq!(disk.open_file(ids[0]).unwrap().read(0, 4).unwrap(), "kept");
        let file = disk.create_file("brief".into()).unwrap();
        assert!(file.id() > newest);
        newest = file.id();
        change(&disk, Batch::keep_file, newest).unwrap();
        change(&disk, Batch::drop_file, newest).unwrap();
        drop(file);
        if takes_checkpoint {
            checkpoint_all(&disk, &mut checkpointer);
        }
    }
}

#[test]
fn a_short_or_missing_file_is_named() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    let file = disk.create_file("contents".into()).unwrap();
    let path = dir.path().join("files/0000000000");
    let complaint = |offset, length| file.read(offset, length).unwrap_err().to_string();
    assert!(complaint(1, usize::MAX).ends_with(&format!("{} is damaged: it is cut short", path.display())));
    fs::remove_file(&path).unwrap();
    assert!(complaint(0, 1).ends_with(&format!("{} is damaged: it is missing", path.display())));
}

#[cfg(target_os = "linux")]
#[test]
fn many_handles_take_few_descriptors() {
    let dir = created();
    let (disk, _) = manual(dir.path());
    let files: Vec<_> = (0..300).map(|seed| disk.create_file(noise(seed, 9)).unwrap()).collect();
    assert!((0..).zip(&files).all(|(seed, file)| file.read(0, 9).unwrap() == noise(seed, 9)));
    let open = fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|link| fs::read_link(link.path()));
    assert!(open.filter(|path| path.starts_with(dir.path())).count() < 128);
}
