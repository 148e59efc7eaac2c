//! The format of a backup.
//!
//! After a line that names the format come entries: a kind, and then a key and a value, each after its length. The
//! last has the hash of all before it.

use std::io::{self, BufReader, BufWriter, Read, Write};

use netx_schemas::FOLDER_VERSION;

use super::BackupError;
use crate::v1;

const FORMAT: &str = "netx backup ";
const END: u8 = b'e';
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    /// A file beside the store, by name.
    FolderFile = b'f',
    /// A file of the store with its checksum, by id.
    StoredFile = b'd',
    /// By its table's number and its key.
    Row = b's',
    /// In format 1, a row of the other keyspace.
    BulkyRow = b'b',
}

pub(super) struct Writer<W: Write> {
    to: BufWriter<W>,
    hash: blake3::Hasher,
}

impl<W: Write> Writer<W> {
    pub(super) fn begin(to: W) -> io::Result<Self> {
        let mut writer = Self { to: BufWriter::with_capacity(BUFFER_BYTES, to), hash: blake3::Hasher::new() };
        writer.put(format!("{FORMAT}{FOLDER_VERSION}\n").as_bytes()).map(|()| writer)
    }

    pub(super) fn entry(&mut self, kind: Kind, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.header(kind, key, value.len() as u64)?;
        self.put(value)
    }

    /// Begins an entry whose value is then written.
    pub(super) fn header(&mut self, kind: Kind, key: &[u8], value_bytes: u64) -> io::Result<()> {
        self.raw_header(kind as u8, key, value_bytes)
    }

    fn raw_header(&mut self, kind: u8, key: &[u8], value_bytes: u64) -> io::Result<()> {
        self.put(&[kind])?;
        self.put(&(key.len() as u64).to_le_bytes())?;
        self.put(key)?;
        self.put(&value_bytes.to_le_bytes())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.to.write_all(bytes)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        let hash = self.hash.finalize();
        self.raw_header(END, &[], blake3::OUT_LEN as u64)?;
        self.put(hash.as_bytes())?;
        self.to.flush()
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

/// An entry whose value is still to be read.
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) key: Vec<u8>,
    pub(super) value_bytes: u64,
}

pub(super) struct Reader<R> {
    from: BufReader<R>,
    hash: blake3::Hasher,
    /// What went wrong with the source while another was reading it.
    pub(super) failure: Option<io::Error>,
}

impl<R: Read> Reader<R> {
    /// Also returns the format's version.
    pub(super) fn begin(from: R) -> Result<(Self, u32), BackupError> {
        let from = BufReader::with_capacity(BUFFER_BYTES, from);
        let mut reader = Self { from, hash: blake3::Hasher::new(), failure: None };
        let line = match reader.field(FORMAT.len() as u64 + 2) {
            Err(BackupError::Damaged) => return Err(BackupError::NotABackup),
            line => line?,
        };
        let version = line.strip_prefix(FORMAT.as_bytes()).ok_or(BackupError::NotABackup)?;
        let known = [v1::VERSION, FOLDER_VERSION]
            .into_iter()
            .find(|known| format!("{known}\n").as_bytes() == version);
        Ok((reader, known.ok_or(BackupError::LaterVersion)?))
    }

    /// None at the end, if all before it was sound.
    pub(super) fn next_header(&mut self) -> Result<Option<Header>, BackupError> {
        let hash = self.hash.clone();
        let [kind] = self.array()?;
        let key_bytes = u16::try_from(u64::from_le_bytes(self.array()?)).map_err(|_| BackupError::Damaged)?;
        let key = self.field(key_bytes.into())?;
        let value_bytes = u64::from_le_bytes(self.array()?);
        if kind == END {
            let is_sound = value_bytes == blake3::OUT_LEN as u64 && hash.finalize() == self.array()?;
            return if is_sound { Ok(None) } else { Err(BackupError::Damaged) };
        }
        let kinds = [Kind::FolderFile, Kind::StoredFile, Kind::Row, Kind::BulkyRow];
        let kind = kinds.into_iter().find(|known| *known as u8 == kind).ok_or(BackupError::Damaged)?;
        Ok(Some(Header { kind, key, value_bytes }))
    }

    /// Memory is taken as the bytes come, so a damaged length cannot ask for any amount.
    pub(super) fn field(&mut self, length: u64) -> Result<Vec<u8>, BackupError> {
        let length = u32::try_from(length).map_err(|_| BackupError::Damaged)?;
        let mut bytes = Vec::with_capacity((length as usize).min(BUFFER_BYTES));
        self.from.by_ref().take(length.into()).read_to_end(&mut bytes).map_err(BackupError::Read)?;
        self.hash.update(&bytes);
        if bytes.len() == length as usize { Ok(bytes) } else { Err(BackupError::Damaged) }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], BackupError> {
        self.field(N as u64)?.try_into().map_err(|_| BackupError::Damaged)
    }
}

/// For a value that is too large for memory. A failure looks like the end, and is left in `failure`.
impl<R: Read> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.from.read(buffer) {
            Ok(bytes) => {
                self.hash.update(&buffer[..bytes]);
                Ok(bytes)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Err(error),
            Err(error) => {
                self.failure = Some(error);
                Ok(0)
            }
        }
    }
}
