//! Collections' part in repairing a store.

use netx_schemas::{NodeId, collections::Manifest};
use netx_store::{Batch, Salvage, StoreError, Table};

use super::local::{Row, save};

/// Keeps the sound segments, and drops the damaged copies of others' segments, which their holders then copy again.
///
/// Dropping one of this node's own would withdraw it everywhere. It stays until the node has fetched a sound copy.
pub fn repair(salvage: &mut Salvage, own: NodeId) -> Result<(), StoreError> {
    for row in salvage.store.clone().rows::<Row>(Table::Segments, &[], &[]) {
        let (key, (owner, manifest, ids)) = row?;
        let [records, signatures, words] = ids.map(|id| id.map(|id| salvage.files.remove(&id)));
        let sound_records = records.clone().flatten().filter(|file| file.damage().is_none());
        let files: Option<Vec<_>> = [records, signatures, words].into_iter().flatten().collect();
        let segment = format!("a segment of the collection {:?}", manifest.collection);
        match files {
            Some(files) if files.iter().all(|file| file.damage().is_none()) => salvage.keep(&files)?,
            // Only an index is damaged, which is built again.
            _ if owner == own && sound_records.is_some() => {
                let mut batch = Batch::default();
                save(&mut batch, owner, &Manifest { indexes: None, ..manifest }, [ids[0], None, None]);
                salvage.store.commit(batch)?;
            }
            Some(files) if owner == own => {
                salvage.keep(&files)?;
                salvage.losses.push(format!(
                    "a part of {segment}, until the node runs and another holder sends it; if there is none, remove the collection and add it again"
                ));
            }
            _ => {
                salvage.delete(Table::Segments, key)?;
                let remedy =
                    if owner == own { "add its documents again" } else { "its holders make another" };
                salvage.losses.push(format!("this node's copy of {segment}; {remedy}"));
            }
        }
    }
    Ok(())
}
