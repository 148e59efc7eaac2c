//! The store, on fjall.
//!
//! There are two keyspaces, one for small rows and one for documents, and a key begins with its table's
//! number. One thread flushes the journal for all who wait. Another gives back the space of deleted rows.

pub(crate) mod copy;
mod reclaim;
mod sync;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    ops::Bound,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;
use fjall::{
    Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, Readable, Snapshot, compaction::Leveled,
};
use futures::{FutureExt, future::BoxFuture};
use netx_store::{Batch, KeyRange, Store, StoreError, Table};
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;

use self::sync::Synced;

/// fjall's limit, less the table's number.
const KEY_BYTES_MAX: usize = u16::MAX as usize - 1;
const MEMTABLE_BYTES_MAX: u64 = 16 << 20;
/// Small beside the reserve, so that a full disk has room to empty one.
const DOCUMENT_FILE_BYTES: u64 = 8 << 20;
/// The least that fjall allows.
const JOURNAL_BYTES_MAX: u64 = 64 << 20;
/// With only two, fjall's first thread spins for as long as the second compacts.
const WORKER_THREADS: usize = 4;
/// Keys are hashes, so each merge of new files rewrites the whole next level. fjall would do that at four.
const NEW_FILES_MERGED: u8 = 8;
const FREE_SPACE_AGE_MAX: Duration = Duration::from_millis(100);

fn failed(cause: impl Into<fjall::Error>) -> StoreError {
    StoreError::Failed(match cause.into() {
        fjall::Error::Io(cause) | fjall::Error::Storage(fjall::LsmError::Io(cause)) => cause.to_string(),
        fjall::Error::Poisoned => "an earlier write did not reach the disk; restart the node".into(),
        cause => format!("{cause:?}"),
    })
}

fn row_key(table: Table, key: &[u8]) -> Result<Vec<u8>, StoreError> {
    if key.len() > KEY_BYTES_MAX {
        let cause = format!("a key of {} bytes is past the limit of {KEY_BYTES_MAX}", key.len());
        return Err(StoreError::Failed(cause));
    }
    Ok([&[table as u8], key].concat())
}

pub(crate) struct Disk {
    engine: Arc<Engine>,
    reserve_bytes: u64,
    /// Free bytes as last measured, less what was written since.
    free: Mutex<Option<(Instant, u64)>>,
    syncer: Worker<Synced>,
    _reclaimer: Worker<()>,
    /// Last, so that it is released only once the database has closed.
    _lock: File,
}

impl Disk {
    /// Makes an empty store and closes it.
    pub(crate) fn create(path: &Path) -> Result<(), StoreError> {
        Engine::open(path).map(drop).map_err(failed)
    }

    /// Opens a store, and holds `lock` for as long as it is open.
    pub(crate) fn open(path: &Path, reserve_bytes: u64, lock: File) -> Result<Self, StoreError> {
        let engine = Arc::new(Engine::open(path).map_err(failed)?);
        Ok(Self {
            syncer: Worker::start("netx-sync", &engine, Engine::keep_syncing)?,
            _reclaimer: Worker::start("netx-reclaim", &engine, Engine::keep_reclaiming)?,
            engine,
            reserve_bytes,
            free: Mutex::default(),
            _lock: lock,
        })
    }

    /// Outside a snapshot, fjall shows the rows of a batch one by one. So does one that is taken during
    /// the commit, if a compaction has just ended.
    fn snapshot(&self) -> Snapshot {
        let _no_commit = self.engine.committing.read();
        self.engine.database.snapshot()
    }
}

impl Store for Disk {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let value = self.snapshot().get(&self.engine.space(table).rows, row_key(table, key)?);
        Ok(value.map_err(failed)?.map(Bytes::from_owner))
    }

    fn scan(
        &self,
        table: Table,
        (start, end): KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let bound = |bound, otherwise| match bound {
            Bound::Included(key) => row_key(table, key).map(Bound::Included),
            Bound::Excluded(key) => row_key(table, key).map(Bound::Excluded),
            Bound::Unbounded => Ok(otherwise),
        };
        let start = bound(start, Bound::Included(vec![table as u8]))?;
        let end = bound(end, Bound::Excluded(vec![table as u8 + 1]))?;
        let rows =
            self.snapshot().range(&self.engine.space(table).rows, (start, end)).take(limit).map(|row| {
                let (key, value) = row.into_inner().map_err(failed)?;
                Ok((Bytes::copy_from_slice(&key[1..]), Bytes::from_owner(value)))
            });
        rows.collect()
    }

    fn write(&self, Batch { mut changes }: Batch) -> Result<(), StoreError> {
        // fjall gives a whole batch one sequence number, and so no order to two changes of one row.
        changes.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        let mut writes = self.engine.database.batch();
        let mut bytes = 0;
        let mut deleted_from = Vec::new();
        for (table, key, value) in changes.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1)).filter_map(<[_]>::last)
        {
            let space = self.engine.space(*table);
            let key = row_key(*table, key)?;
            bytes += (key.len() + value.as_ref().map_or(0, Bytes::len)) as u64;
            match value {
                Some(value) => writes.insert(&space.rows, key, &value[..]),
                None => {
                    writes.remove(&space.rows, key);
                    deleted_from.push(space);
                }
            }
        }
        let committing = self.engine.committing.write();
        writes.commit().map_err(failed)?;
        drop(committing);
        for space in deleted_from {
            space.has_deletions.store(true, Ordering::Relaxed);
        }
        if let Some((_, free_bytes)) = &mut *self.free.lock() {
            // Once in the journal, and once more in a table.
            *free_bytes = free_bytes.saturating_sub(2 * bytes);
        }
        Ok(())
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        let (synced, outcome) = oneshot::channel();
        self.syncer.send(synced);
        outcome.map(|outcome| outcome.unwrap_or(Err(StoreError::Failed("it has closed".into())))).boxed()
    }

    fn check_room(&self, bytes: u64) -> Result<(), StoreError> {
        let mut free = self.free.lock();
        let free_bytes = match *free {
            Some((measured, free_bytes)) if measured.elapsed() < FREE_SPACE_AGE_MAX => free_bytes,
            _ => free.insert((Instant::now(), self.engine.free_bytes().map_err(failed)?)).1,
        };
        let needed_bytes = self.reserve_bytes.saturating_add(bytes);
        if free_bytes < needed_bytes {
            self.engine.has_refused.store(true, Ordering::Relaxed);
            return Err(StoreError::Full { free_bytes, needed_bytes });
        }
        Ok(())
    }
}

struct Space {
    rows: Keyspace,
    /// Whether rows may have been deleted since space was last reclaimed.
    has_deletions: AtomicBool,
}

struct Engine {
    small: Space,
    bulky: Space,
    database: Database,
    path: PathBuf,
    committing: RwLock<()>,
    /// Whether room was refused since reclaiming last looked.
    has_refused: AtomicBool,
}

impl Engine {
    fn open(path: &Path) -> fjall::Result<Self> {
        let database = Database::builder(path)
            .max_journaling_size(JOURNAL_BYTES_MAX)
            .worker_threads(WORKER_THREADS)
            .open()?;
        let space = |name, separation| {
            let options = KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES_MAX)
                .compaction_strategy(Arc::new(Leveled::default().with_l0_threshold(NEW_FILES_MERGED)));
            let rows = database.keyspace(name, || options.with_kv_separation(separation))?;
            fjall::Result::Ok(Space { rows, has_deletions: true.into() })
        };
        // Documents lie in files of their own in order of arrival (as in WiscKey), so that compaction does
        // not copy them and expiry frees whole files.
        let separation = KvSeparationOptions::default().age_cutoff(0.0).file_target_size(DOCUMENT_FILE_BYTES);
        let small = space("small", None)?;
        let bulky = space("bulky", Some(separation))?;
        Ok(Self {
            small,
            bulky,
            database,
            path: path.into(),
            committing: RwLock::default(),
            has_refused: false.into(),
        })
    }

    fn space(&self, table: Table) -> &Space {
        self.space_of(table.is_bulky())
    }

    fn space_of(&self, is_bulky: bool) -> &Space {
        if is_bulky { &self.bulky } else { &self.small }
    }

    /// What will be free once the memtables are on disk.
    fn free_bytes(&self) -> fjall::Result<u64> {
        Ok(fs4::available_space(&self.path)?.saturating_sub(self.database.write_buffer_size()))
    }
}

/// A thread that ends with its channel. Dropping this waits for that.
struct Worker<T>(Option<(mpsc::Sender<T>, JoinHandle<()>)>);

impl<T: Send + 'static> Worker<T> {
    fn start(
        name: &str,
        engine: &Arc<Engine>,
        work: fn(&Engine, &mpsc::Receiver<T>),
    ) -> Result<Self, StoreError> {
        let (sender, receiver) = mpsc::channel();
        let engine = engine.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || work(&engine, &receiver));
        Ok(Self(Some((sender, thread.map_err(failed)?))))
    }

    fn send(&self, message: T) {
        if let Some((sender, _)) = &self.0 {
            sender.send(message).ok();
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}
