//! The data folder: private to its owner, used by one node at a time, and of a known format.

mod copies;
mod migration;
mod repair;
pub(crate) mod restoration;
mod usage;

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use netx_schemas::FOLDER_VERSION;
use netx_store::{Damage, Store, StoreError, format_1::OldStore};

pub use self::{
    repair::{Repaired, check, repair},
    usage::Usage,
};
use crate::{
    disk::{Disk, Snapshot},
    durable::{self, sync_folder},
    v1,
};

/// The disk space that a store leaves free, unless it is told otherwise.
pub const RESERVE_BYTES_DEFAULT: u64 = 64 << 20;

const LOCK: &str = "lock";
const VERSION: &str = "version";
const STORE: &str = "db";
/// Where a store is built. Only a whole one is moved to its place.
const STORE_UNFINISHED: &str = "db.unfinished";
/// The store of format 1. With a name of its own, the `version` file alone says which of the two counts.
const OLD_STORE: &str = "store";

/// A data folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// Another node holds its lock.
    #[error("another node is running on the data folder {}", .0.display())]
    InUse(PathBuf),
    /// It is somebody's folder for other things.
    #[error("{} holds other files and is open to other users: name an empty folder, or `chmod 700` it", .0.display())]
    OpenToOthers(PathBuf),
    /// Another version of netx wrote it.
    #[error(
        "the data folder {} has format version {found:?}, and this netx reads version {FOLDER_VERSION}",
        .path.display()
    )]
    Version {
        /// The folder.
        path: PathBuf,
        /// What its `version` file says.
        found: String,
    },
    /// It is to be restored into, and has a node already.
    #[error("{} already holds a node: restore into a new folder", .0.display())]
    Occupied(PathBuf),
    /// It is to be checked, and is no data folder.
    #[error("{} is not a data folder", .0.display())]
    NoNode(PathBuf),
    /// It is to be checked, and is of format 1.
    #[error("{} is of an earlier format, and can be checked once a node has started on it", .0.display())]
    NotUpgraded(PathBuf),
    /// It has a file that a node cannot start without, and that is damaged.
    #[error("{0}; run `netx check --repair`")]
    Damaged(Damage),
    /// A new store could not be built.
    #[error("cannot repair the store in {}, which is left as it was: {cause}", .path.display())]
    Repair {
        /// The folder.
        path: PathBuf,
        /// What the new store said.
        cause: StoreError,
    },
    /// The operating system refused.
    #[error("cannot use {}: {cause}", .path.display())]
    Io {
        /// The folder, or a file in it.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Its store does not open.
    #[error("cannot open {}: {cause}", .path.display())]
    Store {
        /// The store's folder.
        path: PathBuf,
        /// What the store said.
        cause: StoreError,
    },
    /// It is of format 1, and could not be converted.
    #[error("cannot upgrade the data folder {}, which is left as it was: {cause}", .path.display())]
    Migration {
        /// The folder.
        path: PathBuf,
        /// What either store said, or the conversion.
        cause: StoreError,
    },
}

fn at(path: &Path) -> impl Fn(io::Error) -> FolderError {
    move |cause| FolderError::Io { path: path.into(), cause }
}

/// An open data folder. It stays locked until this and every handle on its store are dropped.
pub struct Folder {
    path: PathBuf,
    store: Arc<Disk>,
    usage: usage::Cache,
}

impl Folder {
    /// Opens a folder, making it if need be, and blocks while its store recovers. That takes on no new data
    /// once less than `reserve_bytes` would stay free.
    ///
    /// A folder of format 1 is converted first. `migrate` is given its old store to read, and an empty
    /// new one, whose writes block while the disk is behind. It must not keep that. If it fails or is interrupted,
    /// the folder stays of format 1, and the next start calls it again.
    pub fn open(
        path: &Path,
        reserve_bytes: u64,
        migrate: impl FnOnce(&dyn OldStore, &Arc<dyn Store>) -> Result<(), StoreError>,
    ) -> Result<Self, FolderError> {
        let lock = claim(path)?;
        if let Some(fault) = copies::faults(path)?.into_iter().next() {
            return Err(FolderError::Damaged(fault.damage));
        }
        if read_version(path)? != Some(FOLDER_VERSION) && exists(&path.join(OLD_STORE))? {
            migration::run(path, reserve_bytes, migrate)?;
        }
        migration::remove_old(path);
        repair::finish_switch(path)?;

        let finished = path.join(STORE);
        let failed = |cause| match cause {
            StoreError::NeedsRepair(damage) => FolderError::Damaged(damage),
            cause => FolderError::Store { path: finished.clone(), cause },
        };
        // The version is written last, so a folder that has one has had a store.
        let version = read_version(path)?;
        if !exists(&finished)? {
            if version.is_some() {
                return Err(FolderError::Damaged(Damage::new(finished, "it is missing")));
            }
            let unfinished = path.join(STORE_UNFINISHED);
            clear(&unfinished)?;
            Disk::create(&unfinished).map_err(failed)?;
            durable::rename(path, STORE_UNFINISHED, STORE).map_err(at(&finished))?;
        }
        if version != Some(FOLDER_VERSION) {
            write_version(path, FOLDER_VERSION)?;
        }
        copies::complete(path)?;
        let store = Disk::open(&finished, reserve_bytes, Some(lock)).map_err(failed)?;
        Ok(Self { path: path.into(), store: Arc::new(store), usage: Default::default() })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its tables.
    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.store.snapshot()
    }

    /// Fails if the store cannot take a document, or has a damaged file in use.
    pub fn health(&self) -> Result<(), StoreError> {
        self.store.check_room(0).and_then(|()| self.store.health.check())
    }

    /// What it takes on disk, as measured a moment ago.
    pub fn usage(&self) -> Usage {
        self.usage.get(&self.path, self.store.reserve_bytes())
    }

    /// How long its journal takes to flush.
    pub fn flushes(&self) -> prometheus::Histogram {
        self.store.flushes()
    }

    /// The files in use that have been found damaged.
    pub fn damage(&self) -> Vec<Damage> {
        self.store.health.damage()
    }

    /// Ends with the cause if the store fails, and will not work again until it is opened anew.
    pub fn failed(&self) -> impl Future<Output = StoreError> + Send + use<> {
        self.store.health.failed()
    }

    /// The contents of a file in the folder, if it is there.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, FolderError> {
        read(&self.path.join(name))
    }

    /// Writes a file that only the owner can read. After a crash it is whole, or as it was before.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), FolderError> {
        write(&self.path, name, contents)
    }
}

fn claim(folder: &Path) -> Result<File, FolderError> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    #[cfg(unix)]
    make_private(folder)?;
    lock(folder)
}

fn exists(path: &Path) -> Result<bool, FolderError> {
    path.try_exists().map_err(at(path))
}

/// Deletes a folder, if it is there.
fn clear(folder: &Path) -> Result<(), FolderError> {
    if exists(folder)? { fs::remove_dir_all(folder).map_err(at(folder)) } else { Ok(()) }
}

/// A folder such as `/tmp`, named by mistake, must not be closed to everyone else who uses it.
#[cfg(unix)]
fn make_private(folder: &Path) -> Result<(), FolderError> {
    use std::os::unix::fs::PermissionsExt;
    if folder.metadata().map_err(at(folder))?.permissions().mode() & 0o077 == 0 {
        return Ok(());
    }
    let is_ours = folder.join(VERSION).exists() || folder.join(LOCK).exists();
    let mut entries = fs::read_dir(folder).map_err(at(folder))?.flatten();
    // A fresh volume has the first, and people write the second before the first start.
    if !is_ours && entries.any(|entry| entry.file_name() != "lost+found" && entry.file_name() != "netx.toml")
    {
        return Err(FolderError::OpenToOthers(folder.into()));
    }
    fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).map_err(at(folder))
}

fn lock(folder: &Path) -> Result<File, FolderError> {
    let path = folder.join(LOCK);
    let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FolderError::InUse(folder.into())),
        Err(TryLockError::Error(cause)) => Err(at(&path)(cause)),
    }
}

/// Refuses a version that is neither read nor migrated.
fn read_version(folder: &Path) -> Result<Option<u32>, FolderError> {
    let Some(found) = read(&folder.join(VERSION))? else { return Ok(None) };
    let found: String = String::from_utf8_lossy(&found).trim().chars().take(40).collect();
    match found.parse() {
        Ok(version @ (v1::VERSION | FOLDER_VERSION)) => Ok(Some(version)),
        _ => Err(FolderError::Version { path: folder.into(), found }),
    }
}

fn write_version(folder: &Path, version: u32) -> Result<(), FolderError> {
    write(folder, VERSION, format!("{version}\n").as_bytes())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, FolderError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => contents.map(Some).map_err(at(path)),
    }
}

/// Overwrites a secret and then deletes its file, if it is there. A disk may keep old blocks all the same.
pub fn erase(folder: &Path, name: &str) -> Result<(), FolderError> {
    copies::erase(folder, name)?;
    erase_file(folder, name)
}

fn erase_file(folder: &Path, name: &str) -> Result<(), FolderError> {
    let path = folder.join(name);
    let erased = File::options().write(true).open(&path).and_then(|mut file| {
        io::copy(&mut io::Read::take(io::repeat(0), file.metadata()?.len()), &mut file)?;
        file.sync_all()?;
        fs::remove_file(&path)?;
        sync_folder(folder)
    });
    erased
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(at(&path)(error)) })
}

/// As [`Folder::write`], for those that must not keep the store open.
pub fn write(folder: &Path, name: &str, contents: &[u8]) -> Result<(), FolderError> {
    // Each start writes its settings, which seldom change.
    if copies::agree(folder, name, contents)? {
        return Ok(());
    }
    copies::erase(folder, name)?;
    durable::replace(folder, name, contents).map_err(at(&folder.join(name)))?;
    copies::save(folder, name, contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::open;

    #[test]
    fn a_folder_is_locked_while_its_store_is_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let store = open(dir.path()).unwrap().store();
        let refusal = open(dir.path()).err().unwrap().to_string();
        assert_eq!(refusal, format!("another node is running on the data folder {}", dir.path().display()));
        drop(store);
        open(dir.path()).unwrap();
    }

    #[test]
    fn an_unknown_version_is_refused_before_the_store_is_touched() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(VERSION), "99\r\n").unwrap();
        let refusal = open(dir.path()).err().unwrap().to_string();
        assert!(refusal.ends_with(&format!("\"99\", and this netx reads version {FOLDER_VERSION}")));
        assert!(!dir.path().join(STORE).exists());
    }

    #[test]
    fn an_interrupted_first_start_is_begun_again() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join(STORE_UNFINISHED)).unwrap();
        for leftover in [LOCK, "version.unfinished", "db.unfinished/manifest.unfinished"] {
            fs::write(dir.path().join(leftover), "").unwrap();
        }
        let folder = open(dir.path()).unwrap();
        assert_eq!(folder.read(VERSION).unwrap().unwrap(), format!("{FOLDER_VERSION}\n").as_bytes());
        assert!(!dir.path().join(STORE_UNFINISHED).exists());
    }

    #[cfg(unix)]
    #[test]
    fn only_the_owner_can_read_it() {
        use std::os::unix::fs::PermissionsExt;
        let dir = tempfile::tempdir().unwrap();
        let folder = open(&dir.path().join("a/b")).unwrap();
        folder.write("secret", b"key").unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(folder.path()), mode(&folder.path().join("secret"))), (0o700, 0o600));
    }

    #[cfg(unix)]
    #[test]
    fn a_shared_folder_of_other_files_is_left_as_it_is() {
        use std::os::unix::fs::PermissionsExt;
        let dir = tempfile::tempdir().unwrap();
        let set_mode = |mode| fs::set_permissions(dir.path(), PermissionsExt::from_mode(mode)).unwrap();
        let mode = || dir.path().metadata().unwrap().permissions().mode() & 0o777;
        fs::write(dir.path().join("notes.txt"), "").unwrap();
        set_mode(0o755);
        assert!(matches!(open(dir.path()), Err(FolderError::OpenToOthers(_))));
        assert_eq!((mode(), fs::read_dir(dir.path()).unwrap().count()), (0o755, 1));
        set_mode(0o700);
        open(dir.path()).unwrap();
        // As after a restore from a backup that kept no modes.
        set_mode(0o755);
        open(dir.path()).unwrap();
        assert_eq!(mode(), 0o700);
    }
}
