//! Checking a data folder or a backup, and repairing a folder.

use std::path::{Path, PathBuf};

use netx_storage::Repaired;
use netx_store::{Clock, LostRows, Salvage, StoreError, Table};
use serde::{Deserialize, Serialize};

use crate::{
    Config, Error, Node, NodeId,
    api::{blocking::blocking, lifetimes::Lifetimes},
};

/// The rows that neither peers nor the rest of the folder can make up for.
const IRREPLACEABLE: [(Table, &str); 7] = [
    (
        Table::Node,
        "remembered settings, and addresses of peers; give the options of `netx node` again, and a ticket if it finds no peer",
    ),
    (Table::Subscriptions, "subscriptions; see which `netx subs` lists"),
    (Table::Webhooks, "webhooks; see which `netx subs` lists"),
    (Table::DeadLetters, "dead letters"),
    (Table::Marks, "corrections and withdrawals, whose originals are then found again"),
    (Table::Audiences, "records of who got a document, who then miss its corrections unless those match"),
    (Table::Segments, "segments of collections; add this node's own again"),
];

/// What a check or a repair found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// It is empty if all is sound.
    pub damage: Vec<Damage>,
    /// After a repair, what could not be saved, and what follows from that.
    pub lost: Vec<String>,
    /// After a repair, the folder that has the damaged files.
    pub evidence: Option<PathBuf>,
}

/// A file that is not as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Damage {
    /// Where it was found.
    pub file: PathBuf,
    /// What is wrong with it.
    pub cause: String,
}

impl Checked {
    fn of(damage: Vec<netx_store::Damage>) -> Self {
        let damage = damage.into_iter().map(|netx_store::Damage { file, cause }| Damage { file, cause });
        Self { damage: damage.collect(), ..Self::default() }
    }
}

impl Node {
    /// Reads all of a backup, or of a data folder that no node is running on, and says what is damaged.
    pub async fn check(path: impl AsRef<Path>) -> Result<Checked, Error> {
        let path = path.as_ref().to_owned();
        let check = move || match path.is_file() {
            true => Ok(netx_storage::check_backup(&path)?),
            false => Ok(netx_storage::check(&path)?),
        };
        blocking(check).await.map(Checked::of)
    }

    /// Checks a data folder, saves what can be saved, and moves the damaged files aside.
    ///
    /// At its next start the node fetches again what its peers still have.
    pub async fn repair(folder: impl AsRef<Path>) -> Result<Checked, Error> {
        let folder = folder.as_ref().to_owned();
        let repair = move || Ok(netx_storage::repair(&folder, |salvage| reconcile(&folder, salvage))?);
        let Repaired { damage, losses, evidence } = blocking(repair).await?;
        Ok(Checked { lost: losses, evidence, ..Checked::of(damage) })
    }
}

fn reconcile(folder: &Path, salvage: &mut Salvage) -> Result<(), StoreError> {
    let id: NodeId = netx_transport::stored_id(folder)
        .ok_or_else(|| StoreError::Failed("its identity is missing, or the node has left".into()))?;
    if salvage.lost_rows == LostRows::Anywhere {
        let changes =
            "some of the latest changes, which may be subscriptions, corrections, collections or settings";
        salvage.losses.push(changes.into());
    } else {
        let lost = IRREPLACEABLE.iter().filter(|&&(table, _)| salvage.affects(&[table]));
        let lost = Vec::from_iter(lost.map(|(_, what)| format!("perhaps some {what}")));
        salvage.losses.extend(lost);
    }
    let retention = Lifetimes::recall(&*salvage.store, &Config::default())?.retention;
    netx_search::collections::repair(salvage, id)?;
    netx_dissemination::repair(salvage, id, &Clock::system(), retention)
}
