//! A node's whole state at one moment, as one stream.
//!
//! After a line that names the format come entries: a kind, and then a key and a value, each after its length. The
//! last has the hash of all before it. The text indexes are left out, since a start makes them again.

use std::{
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use netx_schemas::FOLDER_VERSION;

use crate::{
    Error, ErrorCode, Node,
    folder::restoration::{Restoration, is_lasting},
    node::blocking,
};

const FORMAT: &str = "netx backup ";

const FILE: u8 = b'f';
const SMALL_ROW: u8 = b's';
const BULKY_ROW: u8 = b'b';
const END: u8 = b'e';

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
    fn take(&mut self, length: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let read = self.0.by_ref().take(length).read_to_end(&mut bytes);
        read.map_err(|cause| Error::new(ErrorCode::Storage, format!("cannot read the backup: {cause}")))?;
        self.1.update(&bytes);
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(damaged()) }
    }

    fn take_field(&mut self) -> Result<Vec<u8>, Error> {
        let length = self.take(8)?.try_into().map_err(|_| damaged())?;
        self.take(u64::from_le_bytes(length))
    }
}

fn damaged() -> Error {
    Error::new(ErrorCode::Storage, "the backup is cut short or damaged")
}

/// Reads a backup to its end, and gives `take` each entry. It fails at last if any was damaged.
fn read(
    backup: impl Read,
    mut take: impl FnMut(u8, Vec<u8>, Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut backup, due) =
        (Hashing(BufReader::new(backup), blake3::Hasher::new()), format!("{FORMAT}{FOLDER_VERSION}\n"));
    let complaint = match backup.take(due.len() as u64).unwrap_or_default() {
        found if found == due.as_bytes() => None,
        found if found.starts_with(FORMAT.as_bytes()) => Some("the backup is from a later version of netx"),
        _ => Some("this is not a backup of a netx node"),
    };
    complaint.map_or(Ok(()), |complaint| Err(Error::new(ErrorCode::Storage, complaint)))?;
    loop {
        let hash = backup.1.clone();
        match (backup.take(1)?[0], backup.take_field()?, backup.take_field()?) {
            (END, _, claimed) => return if hash.finalize() == claimed[..] { Ok(()) } else { Err(damaged()) },
            (kind, key, value) => take(kind, key, value)?,
        }
    }
}

impl Node {
    /// Writes all that the node has, as of one moment, while it runs on. That includes its secret keys and tokens.
    pub async fn backup(&self, to: impl Write + Send + 'static) -> Result<(), Error> {
        let (files, rows) = (self.0.folder.lasting_files()?, self.0.folder.every_row());
        let write = move || {
            let mut to = Hashing(BufWriter::with_capacity(1 << 16, to), blake3::Hasher::new());
            to.put(format!("{FORMAT}{FOLDER_VERSION}\n").as_bytes())?;
            files.iter().try_for_each(|(name, contents)| to.put_entry(FILE, name.as_bytes(), contents))?;
            for row in rows {
                let (is_bulky, key, value) = row.map_err(io::Error::other)?;
                to.put_entry(if is_bulky { BULKY_ROW } else { SMALL_ROW }, &key, &value)?;
            }
            to.put_entry(END, &[], to.1.finalize().as_bytes())?;
            to.0.flush()
        };
        let failed =
            |cause: io::Error| Error::new(ErrorCode::Storage, format!("cannot write the backup: {cause}"));
        self.while_running(blocking(move || write().map_err(failed))).await
    }

    /// Makes a new data folder from a backup. The node that it was taken from must never run again.
    pub async fn restore(backup: impl Read + Send + 'static, folder: impl AsRef<Path>) -> Result<(), Error> {
        let folder = folder.as_ref().to_owned();
        blocking(move || {
            let mut restoration = Restoration::begin(&folder)?;
            read(backup, |kind, key, value| match (kind, str::from_utf8(&key)) {
                (FILE, Ok(name)) if is_lasting(name) => {
                    restoration.files.push((name.into(), value));
                    Ok(())
                }
                (SMALL_ROW | BULKY_ROW, _) => Ok(restoration.rows.add(kind == BULKY_ROW, key, value)?),
                _ => Err(damaged()),
            })?;
            Ok(restoration.finish()?)
        })
        .await
    }
}
