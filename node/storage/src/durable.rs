//! Changes to a folder that outlast a power cut.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

/// Makes the creation, renaming or removal of a folder's files durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Writes a file that only the owner can read. After a crash it is whole, or as it was before.
pub(crate) fn replace(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let unfinished = format!("{name}.unfinished");
    let mut options = File::options();
    options.create(true).write(true).truncate(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.open(folder.join(&unfinished))?;
    file.write_all(contents)?;
    file.sync_all()?;
    drop(file);
    rename(folder, &unfinished, name)
}

pub(crate) fn rename(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::rename(folder.join(from), folder.join(to))?;
    sync_folder(folder)
}
