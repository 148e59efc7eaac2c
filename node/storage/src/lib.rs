//! What a node keeps on disk: its data folder, the store in it, and backups of both.

mod backup;
mod disk;
mod durable;
mod folder;
#[cfg(test)]
mod testing;
mod v1;

pub use self::{
    backup::{Backup, BackupError, restore},
    durable::sync_folder,
    folder::{Folder, FolderError, RESERVE_BYTES_DEFAULT, erase, write},
};
