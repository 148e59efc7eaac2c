//! The immutable files.
//!
//! A file's row and each handle on it hold one reference. When the last goes, a thread waits until the journal is on
//! disk, and with it the row's deletion, and then deletes the file.

mod handle;
mod reference;

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Read},
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use netx_store::{FileId, StoreError, StoredFile, Table, UnlessDamaged};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

pub(crate) use self::handle::Handle;
pub(super) use self::{handle::copy_verified, reference::Reference};
use super::{
    error::{At, DiskError},
    health::Health,
    journal::Journal,
    numbered::NumberedFolder,
    row::Change,
};

const DESCRIPTORS_MAX: usize = 96;
const ID_DIGITS: usize = 10;

/// Where a store has its files.
pub(super) fn folder_of(store: &Path) -> NumberedFolder {
    NumberedFolder::new(store.join("files"), ID_DIGITS)
}

/// The file that a row keeps, if it is a row of [`Table::Files`].
pub(crate) fn file_of(key: &[u8]) -> Option<FileId> {
    let id = key.strip_prefix(&[Table::Files as u8])?;
    Some(FileId(u64::from_be_bytes(id.try_into().ok()?)))
}

pub(super) enum Message {
    Unreferenced(FileId),
    Close,
}

/// What handles need. They may outlive the store.
struct Shared {
    folder: NumberedFolder,
    /// Second names for the files that were found damaged.
    evidence: NumberedFolder,
    health: Arc<Health>,
    descriptors: Cache<FileId, Arc<File>>,
    deleter: mpsc::Sender<Message>,
}

/// What a batch does to [`Table::Files`], in order.
pub(super) type FileChanges = Vec<(FileId, Option<Arc<Reference>>)>;

pub(super) struct Files {
    shared: Arc<Shared>,
    next_id: AtomicU64,
    referenced: Mutex<HashMap<FileId, Weak<Reference>>>,
    /// The rows' references.
    kept: Mutex<BTreeMap<FileId, Arc<Reference>>>,
}

impl Files {
    /// Deletes all files but those in `kept`, which is in order. The messages are for [`Self::keep_deleting`].
    pub(super) fn open(
        store: &Path,
        health: &Arc<Health>,
        kept: &[FileId],
        next_id: u64,
    ) -> Result<(Self, mpsc::Receiver<Message>), DiskError> {
        let folder = folder_of(store);
        let evidence = NumberedFolder::new(store.join("damaged"), ID_DIGITS);
        let condemned = evidence.list_if_there()?;
        let found = folder.list()?;
        for &id in found.iter().filter(|&&id| kept.binary_search(&FileId(id)).is_err()) {
            folder.remove_file(id)?;
        }
        let (deleter, messages) = mpsc::channel();
        let files = Self {
            shared: Arc::new(Shared {
                folder,
                evidence,
                health: health.clone(),
                descriptors: Cache::new(DESCRIPTORS_MAX),
                deleter,
            }),
            next_id: found.last().map_or(next_id, |id| next_id.max(id.saturating_add(1))).into(),
            referenced: Mutex::default(),
            kept: Mutex::default(),
        };
        files.apply(kept.iter().map(|&id| (id, Some(files.register(id)))).collect());
        for file in condemned.into_iter().flat_map(|id| files.open_kept(FileId(id))) {
            if let Err(error) = file.verify().unless_damaged() {
                tracing::warn!("cannot verify a file that was damaged: {error}");
            }
        }
        Ok((files, messages))
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id.load(Relaxed)
    }

    pub(super) fn new_id(&self) -> FileId {
        FileId(self.next_id.fetch_add(1, Relaxed))
    }

    fn register(&self, id: FileId) -> Arc<Reference> {
        self.next_id.fetch_max(id.0.saturating_add(1), Relaxed);
        let reference = Arc::new(Reference::new(id, self.shared.clone()));
        self.referenced.lock().insert(id, Arc::downgrade(&reference));
        reference
    }

    /// Blocks until the file and its name are on disk. The contents end with their checksum.
    pub(super) fn create(&self, id: FileId, mut contents: impl Read) -> Result<Handle, DiskError> {
        let path = self.shared.folder.entry(id.0);
        let mut file = File::create_new(&path).at(&path)?;
        // From here on, a failure deletes it.
        let reference = self.register(id);
        let stored_bytes = io::copy(&mut contents, &mut file).at(&path)?;
        file.sync_all().at(&path)?;
        self.shared.folder.sync()?;
        Ok(Handle { reference, stored_bytes })
    }

    /// Takes a file of another store, without copying it if the file system allows. It may be missing.
    pub(super) fn adopt(&self, id: FileId, from: &Path) -> Result<Handle, StoreError> {
        let path = self.shared.folder.entry(id.0);
        if from.try_exists().at(from)? && fs::hard_link(from, &path).is_err() {
            return Ok(self.create(id, File::open(from).at(from)?)?);
        }
        Handle::open(self.register(id))
    }

    /// Makes the names of adopted files durable.
    pub(super) fn sync(&self) -> Result<(), DiskError> {
        self.shared.folder.sync()
    }

    pub(super) fn open_kept(&self, id: FileId) -> Result<Handle, StoreError> {
        let reference = self.kept.lock().get(&id).cloned();
        Handle::open(reference.ok_or_else(|| self.no_such_file(id))?)
    }

    pub(super) fn all_kept(&self) -> Vec<Arc<Reference>> {
        self.kept.lock().values().cloned().collect()
    }

    /// Refuses to keep a file that has lost its last reference.
    pub(super) fn prepare(&self, changes: &[Change]) -> Result<FileChanges, DiskError> {
        let mut prepared = Vec::new();
        for change in changes {
            let Some(id) = file_of(&change.key) else { continue };
            let reference = change.value.as_ref().map(|_| {
                self.referenced.lock().get(&id).and_then(Weak::upgrade).ok_or_else(|| self.no_such_file(id))
            });
            prepared.push((id, reference.transpose()?));
        }
        Ok(prepared)
    }

    /// Only once the batch is in the journal's queue.
    pub(super) fn apply(&self, changes: FileChanges) {
        for (id, reference) in changes {
            match reference {
                Some(reference) => self.kept.lock().insert(id, reference),
                None => self.kept.lock().remove(&id),
            };
        }
    }

    fn no_such_file(&self, id: FileId) -> DiskError {
        DiskError::NoSuchFile(self.shared.folder.entry(id.0))
    }

    /// Returns after [`Self::close`].
    pub(super) fn keep_deleting(&self, messages: &mpsc::Receiver<Message>, journal: &Journal) {
        while let Ok(Message::Unreferenced(id)) = messages.recv() {
            self.referenced.lock().remove(&id);
            self.shared.descriptors.remove(&id);
            let deleted = journal.sync_blocking().and_then(|_| Ok(self.shared.folder.remove_file(id.0)?));
            if let Err(error) = deleted {
                tracing::warn!("file {} is left for the next start to delete: {error}", id.0);
            }
        }
    }

    pub(super) fn close(&self) {
        self.shared.deleter.send(Message::Close).ok();
    }
}
