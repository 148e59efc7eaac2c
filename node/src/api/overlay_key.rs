//! The overlay's secret key, and its way out of the founder's data folder.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use netx_schemas::membership;
use netx_transport::{OVERLAY_KEY_FILE, Transport};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, ErrorCode, NodeId, api::blocking::blocking};

/// Many times what a key takes.
const FILE_BYTES_MAX: u64 = 4096;

/// The key that is above every member: with it, any member can revoke any other, and invite.
///
/// It serialises as its secret. `Debug` and errors never show that.
#[derive(Clone, Debug)]
pub struct OverlayKey(pub(crate) membership::OverlayKey);

impl OverlayKey {
    /// The public half, as in [`Status::overlay`](crate::Status::overlay).
    pub fn overlay(&self) -> NodeId {
        self.0.0.id()
    }

    /// Writes it to a new file that only its owner can read, and returns once that is on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let saved = options.open(path).and_then(|mut file| {
            writeln!(file, "{}", self.0.reveal())?;
            file.sync_all()?;
            netx_storage::sync_folder(std::path::absolute(path)?.parent().unwrap_or(path))
        });
        saved.map_err(|cause| file_error("write", path, &cause))
    }

    /// Reads what [`OverlayKey::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX).read_to_end(&mut bytes));
        read.map_err(|cause| file_error("read", path, &cause))?;
        String::from_utf8_lossy(&bytes).parse()
    }
}

fn file_error(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let path = path.to_string_lossy();
    if membership::OverlayKey::parse(&path).is_some() {
        return Error::new(ErrorCode::BadRequest, "name the file with the overlay's key, not the key itself");
    }
    Error::new(ErrorCode::Storage, format!("cannot {verb} the overlay's key in {path}: {cause}"))
}

impl FromStr for OverlayKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let complaint = "this is not an overlay's key as `netx export-key` writes it, or it is damaged";
        membership::OverlayKey::parse(text)
            .map(Self)
            .ok_or_else(|| Error::new(ErrorCode::BadRequest, complaint))
    }
}

impl Serialize for OverlayKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.reveal())
    }
}

impl<'de> Deserialize<'de> for OverlayKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The overlay's key in the founder's data folder.
pub(crate) struct KeyFile {
    folder: PathBuf,
    transport: Arc<Transport>,
}

impl KeyFile {
    pub(crate) fn new(folder: PathBuf, transport: Arc<Transport>) -> Self {
        Self { folder, transport }
    }

    pub(crate) fn export(&self) -> Result<OverlayKey, Error> {
        if !self.exists() {
            let complaint =
                "this node does not have the overlay's key: only the founder does, until it is exported";
            return Err(Error::new(ErrorCode::NotPermitted, complaint));
        }
        OverlayKey::load(self.folder.join(OVERLAY_KEY_FILE))
            .inspect(|_| tracing::info!("exported the overlay's key"))
    }

    pub(crate) async fn erase(&self, exported: &OverlayKey) -> Result<(), Error> {
        self.transport.check_key(&exported.0)?;
        let path = self.folder.clone();
        blocking(move || Ok(netx_storage::erase(&path, OVERLAY_KEY_FILE)?)).await?;
        tracing::info!("erased the overlay's key from the data folder");
        Ok(())
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder.join(OVERLAY_KEY_FILE).exists()
    }
}
