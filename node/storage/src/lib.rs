//! What a node keeps on disk: its data folder, the store in it, and backups of both.

mod backup;
mod checksum;
mod disk;
mod durable;
mod folder;
#[cfg(test)]
mod testing;
mod v1;

pub use self::{
    backup::{Backup, BackupError, check_backup, restore},
    durable::sync_folder,
    folder::{Folder, FolderError, RESERVE_BYTES_DEFAULT, Repaired, Usage, check, erase, repair, write},
};
