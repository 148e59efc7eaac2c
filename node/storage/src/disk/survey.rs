//! Verifying a store that is closed, and copying what is sound in it. Neither changes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use netx_store::{Damage, FileId, LostRows, StoreError, StoredFile, Table};

use super::{
    Change, Loader,
    error::{DiskError, noting},
    files::{self, copy_verified, file_of},
    journal::{self, JournalFolder},
    manifest::{self, Manifest},
    row::{self, Key},
    trees::{self, Remains},
};

pub(crate) struct Survey {
    pub(crate) damage: Vec<Damage>,
    pub(crate) lost_rows: LostRows,
    path: PathBuf,
    trees: BTreeMap<u8, Remains>,
    /// The latest change to each row in the journal.
    changes: BTreeMap<Key, Option<Bytes>>,
    /// Those that have a row, and any others if rows are lost.
    files: BTreeSet<FileId>,
}

impl Survey {
    /// Reads every file.
    pub(crate) fn of(path: &Path) -> Result<Self, StoreError> {
        let mut survey = Self {
            damage: Vec::new(),
            lost_rows: LostRows::In(BTreeSet::new()),
            path: path.into(),
            trees: BTreeMap::new(),
            changes: BTreeMap::new(),
            files: BTreeSet::new(),
        };
        let tables = survey.read_journal()?;
        tables.into_iter().try_for_each(|table| survey.read_tree(table))?;
        survey.read_files()?;
        Ok(survey)
    }

    /// Returns the tables that have trees.
    fn read_journal(&mut self) -> Result<BTreeSet<u8>, DiskError> {
        let [first, copy] =
            manifest::NAMES.map(|name| noting(Manifest::read_file(&self.path.join(name)), &mut self.damage));
        let Some(manifest) = first?.or(copy?) else {
            self.lost_rows = LostRows::Anywhere;
            return Ok(trees::folder_of(&self.path)
                .list_if_there()?
                .into_iter()
                .flat_map(u8::try_from)
                .collect());
        };
        let folder = JournalFolder::new(&self.path, manifest.salt);
        let reading = journal::read(&folder, &manifest, |_, changes| {
            self.changes.extend(changes.into_iter().map(|Change { key, value }| (key, value)));
        })?;
        if !reading.damage.is_empty() {
            self.lost_rows = LostRows::Anywhere;
        }
        self.damage.extend(reading.damage);
        Ok(manifest.trees)
    }

    fn read_tree(&mut self, table: u8) -> Result<(), DiskError> {
        let known = self.damage.len();
        let path = trees::folder_of(&self.path).entry(table.into());
        self.trees.insert(table, Remains::survey(&path, &mut self.damage)?);
        if let LostRows::In(tables) = &mut self.lost_rows {
            tables.extend((self.damage.len() > known).then_some(table));
        }
        Ok(())
    }

    fn read_files(&mut self) -> Result<(), DiskError> {
        let folder = files::folder_of(&self.path);
        self.files = self.rows(Table::Files as u8)?.keys().filter_map(|key| file_of(key)).collect();
        for id in &self.files {
            noting(copy_verified(&folder.entry(id.0), io::sink()), &mut self.damage)?;
        }
        if self.lost_rows != LostRows::In(BTreeSet::new()) {
            self.files.extend(folder.list_if_there()?.into_iter().map(FileId));
        }
        Ok(())
    }

    fn rows(&self, table: u8) -> Result<BTreeMap<Key, Bytes>, DiskError> {
        let mut rows = self.trees.get(&table).map_or(Ok(BTreeMap::new()), |tree| tree.rows(table))?;
        for (key, value) in self.changes.range(row::keys_of(table)) {
            match value {
                Some(value) => rows.insert(key.clone(), value.clone()),
                None => rows.remove(key),
            };
        }
        Ok(rows)
    }

    /// Gives a new store the rows, a table at a time, and returns the files. Those have no rows there yet.
    pub(crate) fn copy_to(
        &self,
        store: &Loader,
    ) -> Result<BTreeMap<FileId, Arc<dyn StoredFile>>, StoreError> {
        for table in (0..u8::MAX).filter(|&table| table != Table::Files as u8) {
            store
                .load(self.rows(table)?.into_iter().map(|(key, value)| Change { key, value: Some(value) }))?;
        }
        let folder = files::folder_of(&self.path);
        self.files.iter().map(|&id| Ok((id, store.adopt_file(id, &folder.entry(id.0))?))).collect()
    }
}
