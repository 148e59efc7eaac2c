use std::{
    collections::BTreeMap,
    ops::{Bound, RangeBounds},
    thread,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

const TABLES: [Table; 3] = [Table::Node, Table::Records, Table::Received];

struct Model {
    rows: BTreeMap<(Table, Vec<u8>), Bytes>,
    rng: SmallRng,
}

impl Model {
    fn new(seed: u64) -> Self {
        Self { rows: BTreeMap::new(), rng: SmallRng::seed_from_u64(seed) }
    }

    fn table(&mut self) -> Table {
        TABLES[self.rng.random_range(0..TABLES.len())]
    }

    fn key(&mut self) -> Vec<u8> {
        (0..self.rng.random_range(0..5)).map(|_| [0, 1, 255][self.rng.random_range(0..3)]).collect()
    }

    fn bound(&mut self) -> Bound<Vec<u8>> {
        match self.rng.random_range(0..3) {
            0 => Bound::Included(self.key()),
            1 => Bound::Excluded(self.key()),
            _ => Bound::Unbounded,
        }
    }

    /// Writes a random batch, and then checks a random scan and a random row.
    fn step(&mut self, store: &dyn Store) {
        let mut batch = Batch::default();
        for _ in 0..self.rng.random_range(0..6) {
            let row = (self.table(), self.key());
            let bytes = [0, 9, 1500][self.rng.random_range(0..3)];
            let value = self.rng.random_bool(0.5).then(|| noise(self.rng.random(), bytes));
            batch.changes.push((row.0, row.1.clone(), value.clone()));
            match value {
                Some(value) => self.rows.insert(row, value),
                None => self.rows.remove(&row),
            };
        }
        store.write(batch).unwrap();

        let table = self.table();
        let range = (self.bound(), self.bound());
        let limit = self.rng.random_range(0..9);
        let due: Vec<_> =
            self.rows_of(table).filter(|(key, _)| range.contains(&key.to_vec())).take(limit).collect();
        let range = (range.0.as_ref().map(Vec::as_slice), range.1.as_ref().map(Vec::as_slice));
        assert_eq!(store.scan(table, range, limit).unwrap(), due, "{range:?}");
        let row = (table, self.key());
        assert_eq!(store.get(table, &row.1).unwrap().as_ref(), self.rows.get(&row));
    }

    fn rows_of(&self, table: Table) -> impl Iterator<Item = (Bytes, Bytes)> {
        let rows = self.rows.iter().filter(move |((of, _), _)| *of == table);
        rows.map(|((_, key), value)| (key.clone().into(), value.clone()))
    }

    fn check_all(&self, store: &dyn Store) {
        for table in TABLES {
            assert_eq!(rows(store, table), self.rows_of(table).collect::<Vec<_>>());
        }
    }
}

#[test]
fn it_agrees_with_a_map_across_checkpoints_and_crashes() {
    for seed in 0..4 {
        let dir = created();
        let mut model = Model::new(seed);
        for _ in 0..6 {
            let (disk, mut checkpointer) = manual(dir.path());
            model.check_all(&disk);
            for _ in 0..300 {
                model.step(&disk);
                if model.rng.random_ratio(1, 20) {
                    let last = disk.rows.memtable.lock().last();
                    checkpointer.checkpoint(last.saturating_sub(model.rng.random_range(0..30)), 2).unwrap();
                }
            }
            if model.rng.random() {
                // As if it had crashed just before a checkpoint's last step.
                checkpointer.rows.move_to_trees(disk.journal.sync_blocking().unwrap()).unwrap();
            }
        }
    }
}

#[test]
fn it_agrees_with_a_map_while_checkpoints_and_compactions_run() {
    let dir = created();
    let mut model = Model::new(9);
    for _ in 0..4 {
        let disk = automatic(dir.path());
        model.check_all(&disk);
        for step in 0..2000 {
            model.step(&disk);
            if step % 20 == 0 {
                block_on(disk.sync()).unwrap();
            }
        }
    }
}

#[test]
fn neither_a_scan_nor_a_snapshot_sees_part_of_a_batch() {
    let dir = created();
    let (disk, mut checkpointer) = manual(dir.path());
    let disk = Arc::new(disk);
    // Each round deletes the rows of the one before, and sets others.
    let write = |round: u8| {
        let mut batch = Batch::default();
        (0..50).for_each(|row| batch.delete(Table::Events, [row, round % 2]));
        (0..50).for_each(|row| batch.put(Table::Events, [row, 1 - round % 2], &round));
        disk.write(batch).unwrap();
    };
    write(0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..200 {
                write(round);
                checkpoint_all(&disk, &mut checkpointer);
            }
        });
        while !writer.is_finished() {
            let scanned: Vec<_> = rows(&*disk, Table::Events).into_iter().map(|row| row.1).collect();
            let snapshot: Vec<_> = disk.snapshot().rows.map(|row| row.unwrap().1).collect();
            for values in [scanned, snapshot] {
                assert_eq!(values, vec![values[0].clone(); 50]);
            }
        }
    });
}
