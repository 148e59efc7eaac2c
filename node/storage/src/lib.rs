//! What a node keeps on disk: its data folder, the store in it, and backups of both.

mod backup;
mod disk;
mod folder;

pub use self::{
    backup::{Backup, BackupError, restore},
    folder::{Folder, FolderError, RESERVE_BYTES_DEFAULT, erase, sync_folder, write},
};
