//! Making a store, and bringing one back to where it was.

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
};

use netx_store::{StoreError, Table};

use super::{
    Disk,
    checkpointer::{Checkpointer, Requests},
    error::{At, DiskError},
    files::{self, Files, file_of},
    health::Health,
    journal::{self, Journal, JournalFolder},
    limits::Limits,
    manifest::Manifest,
    room::Room,
    row,
    rows::{Memtable, Rows},
    trees::{self, Trees, keep_compacting},
    worker::Worker,
};

impl Disk {
    /// Makes an empty store.
    pub(crate) fn create(path: &Path) -> Result<(), StoreError> {
        for folder in
            [JournalFolder::new(path, 0).path(), trees::folder_of(path).path(), files::folder_of(path).path()]
        {
            fs::create_dir_all(folder).at(folder)?;
        }
        Ok(Manifest { salt: rand::random(), ..Manifest::default() }.write(path)?)
    }

    /// Opens a store, and holds `lock` for as long as it is open.
    pub(crate) fn open(path: &Path, reserve_bytes: u64, lock: Option<File>) -> Result<Self, StoreError> {
        let (mut disk, checkpointer) = Self::recover(path, reserve_bytes, Limits::DEFAULT)?;
        disk.start_upkeep(checkpointer)?;
        disk.lock = lock;
        Ok(disk)
    }

    /// A store that takes no checkpoints and does not compact, and the checkpointer that is to serve it.
    pub(super) fn recover(
        path: &Path,
        reserve_bytes: u64,
        limits: Limits,
    ) -> Result<(Self, Checkpointer), DiskError> {
        let manifest = Manifest::read(path)?;
        let folder = JournalFolder::new(path, manifest.salt);
        let mut memtable = Memtable::after(manifest.checkpointed);
        let last =
            journal::replay(&folder, &manifest, |sequence, changes| memtable.apply(sequence, changes))?;
        if let batches @ 1.. = last - manifest.checkpointed {
            tracing::info!(batches, "recovered from the journal, since the last run did not stop cleanly");
        }
        let journal = Arc::new(Journal::new(folder, last));

        let newest_file = memtable.last_key(Table::Files as u8).and_then(|key| file_of(key));
        let next_file = newest_file.map_or(0, |id| id.0.saturating_add(1)).max(manifest.next_file);
        let health = Arc::new(Health::default());
        let trees = Arc::new(Trees::open(path, &manifest.trees, &health)?);
        let rows = Arc::new(Rows::new(memtable, trees.clone(), limits.slow_seek));
        let kept = rows.scan(&row::keys_of(Table::Files as u8), usize::MAX)?;
        let kept: Vec<_> = kept.iter().filter_map(|(key, _)| file_of(key)).collect();
        let (files, unreferenced) = Files::open(path, &health, &kept, next_file)?;
        let files = Arc::new(files);

        let requests = Arc::new(Requests::default());
        let writer = Worker::start(
            "netx-journal",
            &health,
            (journal.clone(), requests.clone(), health.clone()),
            move |(journal, requests, health)| journal.run(&limits, &requests.signal, health),
            |(journal, ..)| journal.close(),
        )?;
        let deleter = Worker::start(
            "netx-delete",
            &health,
            (files.clone(), journal.clone()),
            move |(files, journal)| files.keep_deleting(&unreferenced, journal),
            |(files, _)| files.close(),
        )?;
        let disk = Self {
            workers: vec![deleter, writer],
            rows: rows.clone(),
            journal: journal.clone(),
            files: files.clone(),
            checkpointer: requests,
            room: Room::new(path.into(), reserve_bytes),
            limits,
            health: health.clone(),
            lock: None,
        };
        Ok((disk, Checkpointer { path: path.into(), manifest, limits, rows, trees, journal, files, health }))
    }

    pub(super) fn start_upkeep(&mut self, checkpointer: Checkpointer) -> Result<(), DiskError> {
        let interval = self.limits.upkeep_interval;
        let compactor = Worker::start(
            "netx-compact",
            &self.health,
            checkpointer.trees.clone(),
            move |trees| keep_compacting(trees, interval),
            |trees| trees.compactor().close(),
        )?;
        let checkpointer = Worker::start(
            "netx-checkpoint",
            &self.health,
            self.checkpointer.clone(),
            |requests| checkpointer.run(requests),
            |requests| requests.signal.close(),
        )?;
        self.workers.splice(..0, [compactor, checkpointer]);
        Ok(())
    }
}
