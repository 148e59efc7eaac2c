//! The immutable files.
//!
//! A file's row and each handle on it hold one reference. When the last goes, a thread waits until the journal is on
//! disk, and with it the row's deletion, and then deletes the file.

mod handle;

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Read},
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use netx_store::{FileId, StoreError, Table};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

pub(super) use self::handle::Handle;
use super::{
    error::{At, DiskError},
    journal::Journal,
    numbered::NumberedFolder,
    row::Change,
};

const DESCRIPTORS_MAX: usize = 96;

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
    descriptors: Cache<FileId, Arc<File>>,
    deleter: mpsc::Sender<Message>,
}

pub(super) struct Reference {
    id: FileId,
    shared: Arc<Shared>,
}

impl Drop for Reference {
    fn drop(&mut self) {
        // Nobody listens once the store has closed, which is when the rows let go.
        self.shared.deleter.send(Message::Unreferenced(self.id)).ok();
    }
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
        path: PathBuf,
        kept: &[FileId],
        next_id: u64,
    ) -> Result<(Self, mpsc::Receiver<Message>), DiskError> {
        let folder = NumberedFolder::new(path, 10);
        let found = folder.list()?;
        for &id in found.iter().filter(|&&id| kept.binary_search(&FileId(id)).is_err()) {
            folder.remove_file(id)?;
        }
        let (deleter, messages) = mpsc::channel();
        let files = Self {
            shared: Arc::new(Shared { folder, descriptors: Cache::new(DESCRIPTORS_MAX), deleter }),
            next_id: found.last().map_or(next_id, |id| next_id.max(id.saturating_add(1))).into(),
            referenced: Mutex::default(),
            kept: Mutex::default(),
        };
        files.apply(kept.iter().map(|&id| (id, Some(files.register(id)))).collect());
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
        let reference = Arc::new(Reference { id, shared: self.shared.clone() });
        self.referenced.lock().insert(id, Arc::downgrade(&reference));
        reference
    }

    /// Blocks until the file and its name are on disk.
    pub(super) fn create(&self, id: FileId, mut contents: impl Read) -> Result<Handle, DiskError> {
        let path = self.shared.folder.entry(id.0);
        let mut file = File::create_new(&path).at(&path)?;
        // From here on, a failure deletes it.
        let reference = self.register(id);
        let bytes = io::copy(&mut contents, &mut file).at(&path)?;
        file.sync_all().at(&path)?;
        self.shared.folder.sync()?;
        Ok(Handle { reference, bytes })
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
