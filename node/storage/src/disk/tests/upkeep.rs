use super::*;

#[test]
fn rows_that_change_again_soon_never_reach_a_tree() {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    for key in 0..100 {
        set(&disk, Table::Received, key, Some(noise(key, 5000)));
        set(&disk, Table::Counters, 0, Some(noise(key, 8)));
    }
    let through = disk.journal.sync_blocking().unwrap();
    (0..100).for_each(|key| set(&disk, Table::Received, key, None));
    set(&disk, Table::Counters, 0, None);
    checkpointer.checkpoint(through, 0).unwrap();
    checkpoint_all(&disk, &mut checkpointer);
    assert_eq!(checkpointer.trees.iter().count(), 0);
}

#[test]
fn an_idle_store_gives_back_the_space_of_deleted_and_replaced_rows() {
    let dir = created();
    let disk = automatic(dir.path());
    let has_no_journal = || bytes_in(&dir.path().join("journal")) == 0;
    let tables = [Table::Received, Table::Events];
    for key in 0..200 {
        tables.into_iter().for_each(|table| set(&disk, table, key, Some(noise(key, 20_000))));
    }
    block_on(disk.sync()).unwrap();
    wait_until(has_no_journal);
    assert!(bytes_in(dir.path()) > 8_000_000);

    for key in (0..200u64).filter(|key| !key.is_multiple_of(10)) {
        set(&disk, Table::Received, key, None);
        set(&disk, Table::Events, key, Some(Bytes::new()));
    }
    wait_until(|| has_no_journal() && bytes_in(dir.path()) < 1_000_000);
    for table in tables {
        let kept = rows(&disk, table).into_iter().map(|(_, value)| value).filter(|value| !value.is_empty());
        assert!(kept.eq((0..200).step_by(10).map(|key| noise(key, 20_000))));
    }
}

#[test]
fn a_store_that_was_closed_has_no_journal() {
    let dir = created();
    assert!(bytes_in(dir.path()) < 100);
    set(&Disk::open(dir.path(), 0, None).unwrap(), Table::Names, 1, Some("name".into()));
    assert_eq!(bytes_in(&dir.path().join("journal")), 0);
    assert_eq!(rows(&manual(dir.path()).0, Table::Names).len(), 1);
}
