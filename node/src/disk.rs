//! The store, on fjall.
//!
//! There are two keyspaces, one for small rows and one for documents, and a key begins with its table's
//! number. One thread flushes the journal for all who wait. Another gives back the space of deleted rows,
//! which fjall alone does only under further writes.

use std::{
    collections::BTreeMap,
    fs::File,
    ops::Bound,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;
use fjall::{
    AbstractTree, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode, Readable,
};
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{Batch, KeyRange, Store, StoreError};
use netx_schemas::Table;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// fjall's limit, less the table's number.
const KEY_BYTES_MAX: usize = u16::MAX as usize - 1;
const MEMTABLE_BYTES_MAX: u64 = 16 << 20;
/// The least that fjall allows.
const JOURNAL_BYTES_MAX: u64 = 64 << 20;
const FREE_SPACE_AGE_MAX: Duration = Duration::from_millis(100);

const RECLAIM_PAUSE_MIN: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 10 });
/// Reclaiming rests this many times as long as it worked.
const RECLAIM_REST: u32 = 30;
/// A smaller keyspace has too little to give back.
const RECLAIM_BYTES_MIN: u64 = 1 << 20;
/// A row outside every table. Writing it gives fjall something to flush.
const FLUSH_MARK: [u8; 1] = [u8::MAX];

type Synced = oneshot::Sender<Result<(), StoreError>>;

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
}

impl Store for Disk {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        // Outside a snapshot, fjall shows the rows of a batch one by one.
        let value = self.engine.database.snapshot().get(&self.engine.space(table).rows, row_key(table, key)?);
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
        let rows = self.engine.space(table).rows.range((start, end)).take(limit).map(|row| {
            let (key, value) = row.into_inner().map_err(failed)?;
            Ok((Bytes::copy_from_slice(&key[1..]), Bytes::from_owner(value)))
        });
        rows.collect()
    }

    fn write(&self, batch: Batch) -> Result<(), StoreError> {
        // fjall gives a whole batch one sequence number, and so no order to two changes of one row.
        let mut latest = BTreeMap::new();
        for (table, key, value) in batch.changes {
            latest.insert(row_key(table, &key)?, (self.engine.space(table), value));
        }
        let mut writes = self.engine.database.batch();
        let mut bytes = 0;
        for (key, (space, value)) in latest {
            bytes += (key.len() + value.as_ref().map_or(0, Bytes::len)) as u64;
            match value {
                Some(value) => writes.insert(&space.rows, key, &value[..]),
                None => {
                    writes.remove(&space.rows, key);
                    space.has_deletions.store(true, Ordering::Relaxed);
                }
            }
        }
        writes.commit().map_err(failed)?;
        self.engine.unsynced.store(true, Ordering::SeqCst);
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
        if free_bytes < needed_bytes { Err(StoreError::Full { free_bytes, needed_bytes }) } else { Ok(()) }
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
    unsynced: AtomicBool,
}

impl Engine {
    fn open(path: &Path) -> fjall::Result<Self> {
        let database = Database::builder(path).max_journaling_size(JOURNAL_BYTES_MAX).open()?;
        let space = |name, separation| {
            let options = KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES_MAX);
            let rows = database.keyspace(name, || options.with_kv_separation(separation))?;
            fjall::Result::Ok(Space { rows, has_deletions: true.into() })
        };
        // Documents lie in files of their own in order of arrival (as in WiscKey), so that compaction does
        // not copy them and expiry frees whole files. Any file with enough garbage may be rewritten.
        let separation = KvSeparationOptions::default().age_cutoff(1.0);
        let (small, bulky) = (space("small", None)?, space("bulky", Some(separation))?);
        Ok(Self { small, bulky, database, path: path.into(), unsynced: false.into() })
    }

    fn space(&self, table: Table) -> &Space {
        if table.is_bulky() { &self.bulky } else { &self.small }
    }

    /// What will be free once the memtables are on disk.
    fn free_bytes(&self) -> fjall::Result<u64> {
        Ok(fs4::available_space(&self.path)?.saturating_sub(self.database.write_buffer_size()))
    }

    fn keep_syncing(&self, requests: &mpsc::Receiver<Synced>) {
        let mut outcome = Ok(());
        while let Ok(first) = requests.recv() {
            let group: Vec<_> = [first].into_iter().chain(requests.try_iter()).collect();
            if self.unsynced.swap(false, Ordering::SeqCst) {
                outcome = self.database.persist(PersistMode::SyncData).map_err(failed);
            }
            for synced in group {
                synced.send(outcome.clone()).ok();
            }
        }
    }

    fn keep_reclaiming(&self, closing: &mpsc::Receiver<()>) {
        let mut pause = RECLAIM_PAUSE_MIN;
        while closing.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let started = Instant::now();
            for space in [&self.bulky, &self.small] {
                if let Err(cause) = self.reclaim(space) {
                    tracing::warn!("cannot give back the space of deleted rows: {}", failed(cause));
                }
            }
            pause = RECLAIM_PAUSE_MIN.max(started.elapsed() * RECLAIM_REST);
        }
    }

    fn reclaim(&self, Space { rows, has_deletions }: &Space) -> fjall::Result<()> {
        let bytes = rows.disk_space() + rows.tree.active_memtable().size();
        if bytes < RECLAIM_BYTES_MIN || !has_deletions.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        flush(rows)?;
        let (deleted, all) = (rows.tree.tombstone_count(), rows.approximate_len() as u64);
        // A single document may be large, and costs little to drop. Small rows must be many.
        let passes = match rows.is_kv_separated() {
            // The first pass finds the garbage in the documents' files, and the second drops it.
            true if deleted > 0 || rows.fragmented_blob_bytes() > rows.disk_space() / 4 => 2,
            false if deleted > all / 8 => 1,
            _ => return Ok(()),
        };
        for _ in 0..passes {
            // Compaction writes before it frees, and must not fill the disk under the journal.
            if self.free_bytes()? < compaction_bytes(rows) {
                has_deletions.store(true, Ordering::Relaxed);
                break;
            }
            rows.major_compact()?;
            // Superseded files are unlinked only at a later flush.
            flush(rows)?;
        }
        Ok(())
    }
}

/// About how much a compaction of the whole keyspace writes.
fn compaction_bytes(rows: &Keyspace) -> u64 {
    let tables: u64 = rows.tree.current_version().iter_levels().map(|level| level.size()).sum();
    let dead_share = 2.0 * rows.tree.tombstone_count() as f64 / rows.approximate_len().max(1) as f64;
    // A file of documents is rewritten once a quarter of it is garbage.
    let garbage = rows.fragmented_blob_bytes();
    let moved = (3 * garbage).min(rows.disk_space().saturating_sub(garbage));
    (tables as f64 * (1.0 - dead_share)) as u64 + moved
}

fn flush(rows: &Keyspace) -> fjall::Result<()> {
    rows.insert(FLUSH_MARK, [])?;
    rows.rotate_memtable()?;
    // fjall's own wait never ends if the flush fails.
    let deadline = Instant::now() + Duration::from_secs(10);
    while rows.sealed_memtable_count() > 0 && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use std::ops::RangeBounds;

    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::folder::Folder;

    const ALL: KeyRange<'_> = (Bound::Unbounded, Bound::Unbounded);

    #[tokio::test]
    async fn it_agrees_with_a_map_across_restarts() {
        let dir = tempfile::tempdir().unwrap();
        let mut rng = SmallRng::seed_from_u64(1);
        let tables = [Table::Node, Table::Leases, Table::Documents, Table::Holdings];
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
            let folder = Folder::open(dir.path()).unwrap();
            let store = folder.store();
            for round in 0..400 {
                let table = tables[rng.random_range(0..tables.len())];
                let (range, limit) = ((bound(&mut rng), bound(&mut rng)), rng.random_range(0..9));
                let rows =
                    model.iter().filter(|((t, key), _)| *t == table && range.contains(key)).take(limit);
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
                }
            }
        }
    }

    #[test]
    fn an_overlong_key_refuses_its_whole_batch() {
        let dir = tempfile::tempdir().unwrap();
        let store = Folder::open(dir.path()).unwrap().store();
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
        let room = |reserve, bytes| {
            Folder::open_with_reserve(dir.path(), reserve).unwrap().store().check_room(bytes)
        };
        assert_eq!(room(0, 1000), Ok(()));
        assert!(
            matches!(room(1 << 60, 5), Err(StoreError::Full { needed_bytes, .. }) if needed_bytes == (1 << 60) + 5)
        );
        assert!(matches!(room(1, u64::MAX), Err(StoreError::Full { .. })));
    }

    #[test]
    fn an_idle_store_gives_back_the_space_of_deleted_rows() {
        let dir = tempfile::tempdir().unwrap();
        let disk = Disk::open(dir.path(), 0, tempfile::tempfile().unwrap()).unwrap();
        let mut rng = SmallRng::seed_from_u64(2);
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
                let mut value = vec![0u8; 20_000];
                rng.fill(&mut value[..]);
                change(table, n, Some(value.into()));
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
            assert_eq!(disk.scan(table, ALL, 999).unwrap().len(), 20);
        }
    }
}
