//! Saving the documents of damaged segments, and of files whose rows are lost.

use std::sync::Arc;

use netx_schemas::DocumentId;

use super::{
    DocumentStore, Kind, Loss,
    jobs::Task,
    sealed::{Info, Row},
    tail::weight,
};
use crate::{
    Items, Salvage, StoreError, StoredFile, Table,
    keys::key,
    segment::{Entry, IndexedDocument},
};

/// The segments that have a damaged or missing file, each with its records if those are there.
pub struct DamagedSegments(Vec<(Info, Option<Arc<dyn StoredFile>>)>);

impl DamagedSegments {
    /// Keeps the sound segments and takes out these, after which the store opens.
    pub fn take(salvage: &mut Salvage) -> Result<Self, StoreError> {
        let mut damaged = Vec::new();
        for row in salvage.store.clone().rows::<Row>(Table::Sealed, &[], &[]) {
            let (key, (info, records, signatures, words)) = row?;
            let ids = [Some(records), signatures, words].into_iter().flatten();
            let mut files = Vec::from_iter(ids.map(|id| salvage.files.remove(&id)));
            if files.iter().all(|file| file.as_ref().is_some_and(|file| file.damage().is_none())) {
                salvage.keep(files.iter().flatten())?;
            } else {
                salvage.delete(Table::Sealed, key)?;
                damaged.push((info, files.swap_remove(0)));
            }
        }
        Ok(Self(damaged))
    }
}

impl DocumentStore {
    /// Seals again what can be read of damaged segments, and records what cannot. Open the store anew afterwards.
    pub fn repair(self, damaged: DamagedSegments, salvage: &mut Salvage) -> Result<(), StoreError> {
        for (info, records) in damaged.0 {
            let saved = records.map_or(Ok(0), |records| self.restore_file(&*records))?;
            self.report(&info, saved, salvage)?;
        }
        if salvage.affects(&[Table::Sealed]) {
            salvage.files.values().try_for_each(|file| self.restore_file(&**file).map(drop))?;
        }
        if salvage.affects(&[Table::Sealed, Table::Tail]) {
            // It may have rows that were sealed, if their deletion is lost.
            self.restore(self.snapshot().tail.into_iter())?;
            salvage.clear(Table::Tail)?;
            self.state.write().tail = Default::default();
        }
        for purge in self.marks.purges(0) {
            let (serial, _) = purge?;
            if !self.is_sealed(serial)? && self.state.read().tail.from(0).all(|it| it.entry.serial != serial)
            {
                salvage.delete(Table::Purges, key(serial))?;
            }
        }
        Ok(())
    }

    fn report(&self, info: &Info, saved: u32, salvage: &mut Salvage) -> Result<(), StoreError> {
        let lost = info.documents.saturating_sub(saved);
        if lost == 0 || info.last_end_us <= self.clock.now_us() {
            return Ok(());
        }
        let all = info.documents;
        salvage.losses.push(match info.group.kind {
            Kind::Own => {
                Loss { first: info.first_serial, last: info.last_serial, ends_us: info.last_end_us }
                    .record(&*self.store)?;
                format!(
                    "{lost} of a segment's {all} published documents; whoever is still owed one gets a gap"
                )
            }
            Kind::Kept => {
                format!("{lost} of a segment's {all} documents that were kept for other publishers")
            }
            Kind::Tombstones => {
                format!("the ids of {all} documents that had ended, which can no longer be corrected")
            }
        });
        Ok(())
    }

    /// Returns how many documents it could read. An index has none, and a collection's do not count.
    fn restore_file(&self, file: &dyn StoredFile) -> Result<u32, StoreError> {
        let entries = Items::scavenge(file)?
            .filter(|item| item.serial > 0)
            .flat_map(Entry::read)
            .filter(|entry| !entry.metadata.is_collected);
        let parse = |entry: Entry| IndexedDocument::of_stored(DocumentId::of(&entry.body), entry, false);
        let mut count = 0;
        self.restore(entries.flat_map(parse).map(Arc::new).inspect(|_| count += 1))?;
        Ok(count)
    }

    /// Seals documents, in the order of their serials, unless they are sealed already.
    fn restore(&self, documents: impl Iterator<Item = Arc<IndexedDocument>>) -> Result<(), StoreError> {
        let mut documents = documents.peekable();
        while documents.peek().is_some() {
            let mut piece = Vec::new();
            let mut bytes = 0;
            while let Some(document) = documents.next_if(|_| bytes < self.sealing.bytes) {
                if !self.is_sealed(document.entry.serial)? {
                    bytes += weight(&document);
                    piece.push(document);
                }
            }
            self.apply(self.job(Task::Restore(piece), self.indexes_words()).run()?, |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// A tombstone counts, so that nothing comes back that was withdrawn.
    fn is_sealed(&self, serial: u64) -> Result<bool, StoreError> {
        for sealed in self.state.read().segments.iter().filter(|sealed| sealed.may_have(serial)) {
            if sealed.segment.records.find(serial)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
