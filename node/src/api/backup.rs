//! Backing a node up, and restoring it.

use std::{
    io::{Read, Write},
    path::Path,
};

use netx_storage::Backup;

use crate::{Error, Node, api::node::blocking};

impl Node {
    /// Writes all that the node has, as of one moment, while it runs on. That includes its secret keys and tokens.
    pub async fn backup(&self, to: impl Write + Send + 'static) -> Result<(), Error> {
        let backup = Backup::of(&self.0.folder)?;
        self.while_running(blocking(move || Ok(backup.write(to)?))).await
    }

    /// Makes a new data folder from a backup. The node that it was taken from must never run again.
    pub async fn restore(backup: impl Read + Send + 'static, folder: impl AsRef<Path>) -> Result<(), Error> {
        let folder = folder.as_ref().to_owned();
        blocking(move || Ok(netx_storage::restore(backup, &folder)?)).await
    }
}
