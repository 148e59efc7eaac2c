//! What a file's row and its handles share. The last of them to go has the file deleted.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Instant,
};

use netx_store::{Damage, FileId, StoreError};
use parking_lot::Mutex;

use super::{Message, Shared};
use crate::disk::error::DiskError;

pub(in crate::disk) struct Reference {
    pub(super) id: FileId,
    pub(super) shared: Arc<Shared>,
    pub(super) damage: OnceLock<Damage>,
    /// When it was last found sound.
    pub(super) verified: Mutex<Option<Instant>>,
}

impl Reference {
    pub(super) fn new(id: FileId, shared: Arc<Shared>) -> Self {
        Self { id, shared, damage: OnceLock::new(), verified: Mutex::default() }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.shared.folder.entry(self.id.0)
    }

    /// The error for a read that failed. If the file is at fault, it is condemned.
    pub(super) fn blame(&self, error: DiskError) -> StoreError {
        error.into_damage().map_or_else(Into::into, |damage| {
            self.condemn(damage.clone());
            StoreError::DamagedFile(damage)
        })
    }

    /// Reports the file, and gives it a second name. That outlasts its deletion, and tells the next start of it.
    pub(super) fn condemn(&self, damage: Damage) {
        if self.damage.set(damage.clone()).is_err() {
            return;
        }
        tracing::error!(
            "{damage}; the node goes on without what it cannot read, until `netx check --repair`"
        );
        self.shared.health.note_damage(self.id, &damage);
        let evidence = &self.shared.evidence;
        let linked = fs::create_dir_all(evidence.path())
            .and_then(|()| fs::hard_link(self.path(), evidence.entry(self.id.0)));
        if let Err(error) = linked
            && !matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound)
        {
            tracing::warn!("cannot keep {} as evidence: {error}", self.path().display());
        }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        self.shared.health.forget(self.id);
        // Nobody listens once the store has closed, which is when the rows let go.
        self.shared.deleter.send(Message::Unreferenced(self.id)).ok();
    }
}
