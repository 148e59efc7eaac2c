use std::{collections::BTreeMap, ops::RangeBounds};

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{reclaim::flush, *};
use crate::folder::Folder;

const ALL: KeyRange<'_> = (Bound::Unbounded, Bound::Unbounded);

fn open(dir: &tempfile::TempDir) -> Disk {
    Disk::open(dir.path(), 0, tempfile::tempfile().unwrap()).unwrap()
}

#[tokio::test]
async fn it_agrees_with_a_map_across_restarts() {
    let dir = tempfile::tempdir().unwrap();
    let mut rng = SmallRng::seed_from_u64(1);
    let tables = [Table::Node, Table::Leases, Table::Documents, Table::References];
    let key = |rng: &mut SmallRng| -> Vec<u8> {
        (0..rng.random_range(0..3)).map(|_| [0, 1, 255][rng.random_range(0..3)]).collect()
    };
    let bound = |rng: &mut SmallRng| match rng.random_range(0..3) {
        0 => Bound::Included(key(rng)),
        1 => Bound::Excluded(key(rng)),
        _ => Bound::Unbounded,
    };
    let mut model = BTreeMap::new();
    for _ in 0..3 {
        let store = open(&dir);
        for round in 0..400 {
            let table = tables[rng.random_range(0..tables.len())];
            let range = (bound(&mut rng), bound(&mut rng));
            let limit = rng.random_range(0..9);
            let rows = model.iter().filter(|((t, key), _)| *t == table && range.contains(key)).take(limit);
            let due: Vec<(Bytes, Bytes)> =
                rows.map(|((_, key), value)| (Vec::clone(key).into(), Bytes::clone(value))).collect();
            let range = (range.0.as_ref().map(Vec::as_slice), range.1.as_ref().map(Vec::as_slice));
            assert_eq!(store.scan(table, range, limit).unwrap(), due, "{range:?}");
            let row = (table, key(&mut rng));
            assert_eq!(store.get(table, &row.1).unwrap().as_ref(), model.get(&row));

            let mut batch = Batch::default();
            for _ in 0..6 {
                let value = rng.random_bool(0.7).then(|| Bytes::from(key(&mut rng).repeat(600)));
                let key = key(&mut rng);
                batch.changes.push((table, key.clone(), value.clone()));
                match value {
                    Some(value) => model.insert((table, key), value),
                    None => model.remove(&(table, key)),
                };
            }
            store.write(batch).unwrap();
            if round % 100 == 99 {
                futures::future::try_join_all((0..8).map(|_| store.sync())).await.unwrap();
                flush(&store.engine.space(table).rows).unwrap();
            }
        }
    }
}

#[test]
fn an_overlong_key_refuses_its_whole_batch() {
    let dir = tempfile::tempdir().unwrap();
    let store = Folder::open(dir.path(), crate::RESERVE_BYTES_DEFAULT).unwrap().store();
    let write = |key_bytes| {
        let mut batch = Batch::default();
        batch.put(Table::Names, "short", &1);
        batch.put(Table::Names, vec![0; key_bytes], &2);
        store.write(batch)
    };
    assert!(write(KEY_BYTES_MAX + 1).unwrap_err().to_string().contains("past the limit of 65534"));
    assert!(store.get(Table::Names, &vec![0; KEY_BYTES_MAX + 1]).is_err());
    assert_eq!(store.scan(Table::Names, ALL, 9).unwrap(), []);
    write(KEY_BYTES_MAX).unwrap();
    assert_eq!(store.scan(Table::Names, ALL, 9).unwrap().len(), 2);
}

#[test]
fn room_is_refused_within_the_reserve() {
    let dir = tempfile::tempdir().unwrap();
    let room = |reserve, bytes| Folder::open(dir.path(), reserve).unwrap().store().check_room(bytes);
    assert_eq!(room(0, 1000), Ok(()));
    assert!(
        matches!(room(1 << 60, 5), Err(StoreError::Full { needed_bytes, .. }) if needed_bytes == (1 << 60) + 5)
    );
    assert!(matches!(room(1, u64::MAX), Err(StoreError::Full { .. })));
}

#[test]
fn an_idle_store_gives_back_the_space_of_deleted_rows() {
    let dir = tempfile::tempdir().unwrap();
    let disk = open(&dir);
    let value = |n: u32| {
        let mut value = vec![0u8; 20_000];
        SmallRng::seed_from_u64(n.into()).fill(&mut value[..]);
        Bytes::from(value)
    };
    let tables = [Table::Documents, Table::Log];
    let change = |table, n: u32, value| {
        disk.write(Batch { changes: vec![(table, n.to_be_bytes().into(), value)] }).unwrap();
    };
    let used_bytes = || -> u64 {
        let files = walkdir::WalkDir::new(dir.path().join("keyspaces")).into_iter().flatten();
        files
            .filter_map(|file| file.metadata().ok())
            .filter(|file| file.is_file())
            .map(|file| file.len())
            .sum()
    };
    for table in tables {
        for n in 0..200 {
            change(table, n, Some(value(n)));
        }
        flush(&disk.engine.space(table).rows).unwrap();
    }
    assert!(used_bytes() > 8_000_000);
    for table in tables {
        (0..200).filter(|n| n % 10 != 0).for_each(|n| change(table, n, None));
    }
    let deadline = Instant::now() + Duration::from_secs(120);
    while used_bytes() > 1_000_000 {
        assert!(Instant::now() < deadline, "{} bytes are still in use", used_bytes());
        thread::sleep(Duration::from_millis(50));
    }
    for table in tables {
        let kept = disk.scan(table, ALL, 999).unwrap().into_iter().map(|(_, value)| value);
        assert!(kept.eq((0..200).step_by(10).map(value)));
    }
}

#[test]
fn a_reader_never_sees_part_of_a_batch() {
    let dir = tempfile::tempdir().unwrap();
    let disk = open(&dir);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..200u32 {
                let mut batch = Batch::default();
                (0..50).for_each(|key| batch.put(Table::Log, [key], &round));
                disk.write(batch).unwrap();
            }
        });
        while !writer.is_finished() {
            let rows = disk.scan(Table::Log, ALL, 99).unwrap();
            assert!(rows.is_empty() || rows.iter().filter(|row| row.1 == rows[0].1).count() == 50);
        }
    });
}

#[tokio::test]
async fn a_sync_goes_to_the_journal_that_has_the_last_write() {
    let dir = tempfile::tempdir().unwrap();
    let disk = open(&dir);
    let first = disk.engine.newest_journal().unwrap();
    let write =
        |value| disk.write(Batch { changes: vec![(Table::Documents, vec![1], Some(value))] }).unwrap();
    let mut noise = vec![0u8; 1 << 20];
    SmallRng::seed_from_u64(3).fill(&mut noise[..]);
    (0..65).for_each(|_| write(noise.clone().into()));
    write("the last in this journal".into());
    flush(&disk.engine.bulky.rows).unwrap();

    write("in the next".into());
    disk.sync().await.unwrap();
    let newest = disk.engine.newest_journal().unwrap();
    assert_ne!(newest, first);
    assert!(std::fs::read(newest).unwrap().windows(11).any(|bytes| bytes == b"in the next"));
}
