//! A node's whole state at one moment, as one stream.
//!
//! After a line that names the format come entries: a kind, and then a key and a value, each after its length. The
//! last has the hash of all before it. The text indexes are left out, since a start makes them again.

use std::{
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use netx_schemas::FOLDER_VERSION;
use netx_store::StoreError;

use crate::{
    disk::copy::RawRow,
    folder::{
        Folder, FolderError,
        restoration::{Restoration, is_backed_up},
    },
};

const FORMAT: &str = "netx backup ";

const FILE: u8 = b'f';
const SMALL_ROW: u8 = b's';
const BULKY_ROW: u8 = b'b';
const END: u8 = b'e';

/// A backup could not be written or restored.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// Its source failed.
    #[error("cannot read the backup: {0}")]
    Read(io::Error),
    /// Its destination failed, or the store that it is taken from.
    #[error("cannot write the backup: {0}")]
    Write(io::Error),
    /// It does not end with its own hash.
    #[error("the backup is cut short or damaged")]
    Damaged,
    /// Its format is unknown to this version.
    #[error("the backup is from a later version of netx")]
    LaterVersion,
    /// It does not begin as a backup does.
    #[error("this is not a backup of a netx node")]
    NotABackup,
    /// The folder to restore into cannot be used.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The new store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Hashes what passes.
struct Hashing<T>(T, blake3::Hasher);

impl<W: Write> Hashing<W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.1.update(bytes);
        self.0.write_all(bytes)
    }

    fn put_entry(&mut self, kind: u8, key: &[u8], value: &[u8]) -> io::Result<()> {
        let [key_length, length] = [key, value].map(|bytes| (bytes.len() as u64).to_le_bytes());
        [&[kind], &key_length[..], key, &length, value].into_iter().try_for_each(|bytes| self.put(bytes))
    }
}

impl<R: Read> Hashing<R> {
    /// Memory is taken as the bytes come, so a damaged length cannot ask for any amount.
    fn take(&mut self, length: u64) -> Result<Vec<u8>, BackupError> {
        let mut bytes = Vec::new();
        let read = self.0.by_ref().take(length).read_to_end(&mut bytes);
        read.map_err(BackupError::Read)?;
        self.1.update(&bytes);
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(BackupError::Damaged) }
    }

    fn take_field(&mut self) -> Result<Vec<u8>, BackupError> {
        let length = self.take(8)?.try_into().map_err(|_| BackupError::Damaged)?;
        self.take(u64::from_le_bytes(length))
    }
}

/// Reads a backup to its end, and gives `take` each entry. It fails at last if any was damaged.
fn read(
    backup: impl Read,
    mut take: impl FnMut(u8, Vec<u8>, Vec<u8>) -> Result<(), BackupError>,
) -> Result<(), BackupError> {
    let mut backup = Hashing(BufReader::new(backup), blake3::Hasher::new());
    let due = format!("{FORMAT}{FOLDER_VERSION}\n");
    match backup.take(due.len() as u64).unwrap_or_default() {
        found if found == due.as_bytes() => {}
        found if found.starts_with(FORMAT.as_bytes()) => return Err(BackupError::LaterVersion),
        _ => return Err(BackupError::NotABackup),
    }
    loop {
        let hash = backup.1.clone();
        match (backup.take(1)?[0], backup.take_field()?, backup.take_field()?) {
            (END, _, claimed) => {
                return if hash.finalize() == claimed[..] { Ok(()) } else { Err(BackupError::Damaged) };
            }
            (kind, key, value) => take(kind, key, value)?,
        }
    }
}

/// A data folder as it was at one moment, ready to be written out.
pub struct Backup {
    files: Vec<(String, Vec<u8>)>,
    rows: Box<dyn Iterator<Item = Result<RawRow, StoreError>> + Send>,
}

impl Backup {
    /// Takes a snapshot of a folder, which stays in use. That includes its secret keys and tokens.
    pub fn of(folder: &Folder) -> Result<Self, FolderError> {
        Ok(Self { files: folder.files_to_back_up()?, rows: Box::new(folder.every_row()) })
    }

    /// Writes it as one stream. This blocks.
    pub fn write(self, to: impl Write) -> Result<(), BackupError> {
        let write = || {
            let mut to = Hashing(BufWriter::with_capacity(1 << 16, to), blake3::Hasher::new());
            to.put(format!("{FORMAT}{FOLDER_VERSION}\n").as_bytes())?;
            for (name, contents) in &self.files {
                to.put_entry(FILE, name.as_bytes(), contents)?;
            }
            for row in self.rows {
                let (is_bulky, key, value) = row.map_err(io::Error::other)?;
                to.put_entry(if is_bulky { BULKY_ROW } else { SMALL_ROW }, &key, &value)?;
            }
            to.put_entry(END, &[], to.1.finalize().as_bytes())?;
            to.0.flush()
        };
        write().map_err(BackupError::Write)
    }
}

/// Makes a new data folder from what [`Backup::write`] wrote. This blocks.
pub fn restore(backup: impl Read, folder: &Path) -> Result<(), BackupError> {
    let mut restoration = Restoration::begin(folder)?;
    read(backup, |kind, key, value| match (kind, str::from_utf8(&key)) {
        (FILE, Ok(name)) if is_backed_up(name) => {
            restoration.files.push((name.into(), value));
            Ok(())
        }
        (SMALL_ROW | BULKY_ROW, _) => Ok(restoration.rows.add(kind == BULKY_ROW, key, value)?),
        _ => Err(BackupError::Damaged),
    })?;
    Ok(restoration.finish()?)
}
