//! Checking a data folder, and repairing it.
//!
//! A repair builds a new store beside the old one, and then moves the old one aside whole, as evidence. One that is
//! interrupted has left the old store in place, or is finished by the next start.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use netx_schemas::FOLDER_VERSION;
use netx_store::{Damage, Salvage, StoreError};

use super::{
    FolderError, LOCK, OLD_STORE, STORE, STORE_UNFINISHED, VERSION, at, clear,
    copies::{self, Fault},
    exists, lock, read_version, write,
};
use crate::{
    disk::{Loader, Survey},
    durable,
};

/// A whole store that is about to take the place of the old one.
const STORE_REPAIRED: &str = "db.repaired";
/// It has a numbered folder for each repair.
const EVIDENCE: &str = "damaged";

/// What a repair found and did.
#[derive(Debug, Default)]
pub struct Repaired {
    /// The damaged files, by the paths that they had.
    pub damage: Vec<Damage>,
    /// What could not be saved, and what follows from that.
    pub losses: Vec<String>,
    /// The folder that now has the damaged files. None if there were none.
    pub evidence: Option<PathBuf>,
}

/// Reads all of a folder that no node is running on, and returns what is damaged. This blocks.
pub fn check(folder: &Path) -> Result<Vec<Damage>, FolderError> {
    let (_lock, faults, survey) = examine(folder)?;
    Ok(faults.into_iter().map(|fault| fault.damage).chain(survey.damage).collect())
}

/// The same, and saves what can be saved. If the store is damaged, `reconcile` is given what is left of it.
pub fn repair(
    folder: &Path,
    reconcile: impl FnOnce(&mut Salvage) -> Result<(), StoreError>,
) -> Result<Repaired, FolderError> {
    let (_lock, faults, survey) = examine(folder)?;
    let damage = Vec::from_iter(faults.iter().map(|fault| &fault.damage).chain(&survey.damage).cloned());
    if damage.is_empty() {
        return Ok(Repaired::default());
    }
    let evidence = new_evidence_folder(folder)?;
    faults.iter().try_for_each(|fault| mend(folder, fault, &evidence))?;
    let mut losses = Vec::new();
    if !survey.damage.is_empty() {
        let unfinished = folder.join(STORE_UNFINISHED);
        clear(&unfinished)?;
        let built = build(&unfinished, &survey, reconcile);
        losses = built.map_err(|cause| FolderError::Repair { path: folder.into(), cause })?;
        let store = folder.join(STORE);
        clear(&folder.join(STORE_REPAIRED))?;
        durable::rename(folder, STORE_UNFINISHED, STORE_REPAIRED).map_err(at(&store))?;
        if exists(&store)? {
            fs::rename(&store, evidence.join(STORE))
                .and_then(|()| durable::sync_folder(&evidence))
                .map_err(at(&store))?;
        }
        finish_switch(folder)?;
    }
    Ok(Repaired { damage, losses, evidence: Some(evidence) })
}

/// Puts a repaired store in its place, once the old one has left it.
pub(super) fn finish_switch(folder: &Path) -> Result<(), FolderError> {
    let store = folder.join(STORE);
    if exists(&folder.join(STORE_REPAIRED))? && !exists(&store)? {
        durable::rename(folder, STORE_REPAIRED, STORE).map_err(at(&store))?;
    }
    Ok(())
}

fn examine(folder: &Path) -> Result<(File, Vec<Fault>, Survey), FolderError> {
    if ![LOCK, VERSION, STORE].iter().any(|name| folder.join(name).exists()) {
        return Err(FolderError::NoNode(folder.into()));
    }
    let lock = lock(folder)?;
    let faults = copies::faults(folder)?;
    let is_version_damaged = faults.iter().any(|fault| fault.name == VERSION);
    if !is_version_damaged
        && read_version(folder)? != Some(FOLDER_VERSION)
        && exists(&folder.join(OLD_STORE))?
    {
        return Err(FolderError::NotUpgraded(folder.into()));
    }
    finish_switch(folder)?;
    let store = folder.join(STORE);
    let survey = Survey::of(&store).map_err(|cause| FolderError::Store { path: store, cause })?;
    Ok((lock, faults, survey))
}

fn build(
    path: &Path,
    survey: &Survey,
    reconcile: impl FnOnce(&mut Salvage) -> Result<(), StoreError>,
) -> Result<Vec<String>, StoreError> {
    let store = Arc::new(Loader::create(path, 0)?);
    let files = survey.copy_to(&store)?;
    let mut salvage =
        Salvage { store: store.clone(), lost_rows: survey.lost_rows.clone(), files, losses: Vec::new() };
    reconcile(&mut salvage)?;
    let losses = std::mem::take(&mut salvage.losses);
    drop(salvage);
    let store = Arc::into_inner(store)
        .ok_or_else(|| StoreError::Failed("the repair has kept a handle on it".into()))?;
    store.finish().map(|()| losses)
}

fn new_evidence_folder(folder: &Path) -> Result<PathBuf, FolderError> {
    let all = folder.join(EVIDENCE);
    let mut number = 1u64;
    while exists(&all.join(number.to_string()))? {
        number += 1;
    }
    let path = all.join(number.to_string());
    fs::create_dir_all(&path).and_then(|()| durable::sync_folder(&all)).map_err(at(&path))?;
    Ok(path)
}

fn mend(folder: &Path, Fault { damage, name, original }: &Fault, evidence: &Path) -> Result<(), FolderError> {
    if exists(&damage.file)? {
        fs::rename(&damage.file, evidence.join(name)).map_err(at(&damage.file))?;
    }
    match original {
        // The copy stays until the file is whole, unlike in a change of the file.
        Some(original) => durable::replace(folder, name, original).map_err(at(&damage.file)),
        None => super::read(&folder.join(name))?.map_or(Ok(()), |contents| write(folder, name, &contents)),
    }
}
