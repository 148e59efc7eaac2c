//! `netx check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use netx::Node;

use crate::{
    Common,
    output::{Outcome, Output, say},
};

#[derive(Args)]
pub(crate) struct Options {
    /// A data folder or a backup [default: the node's data folder]
    path: Option<PathBuf>,
    /// Save what can be saved, move the damaged files aside, and say what is lost
    #[arg(long)]
    repair: bool,
}

pub(crate) async fn run(
    Options { path, repair }: Options,
    common: &Common,
    out: &mut Output,
) -> Result<Outcome> {
    let path = path.map_or_else(|| common.folder(), Ok)?;
    let is_backup = path.is_file();
    ensure!(
        !(repair && is_backup),
        "only a data folder can be repaired: restore the backup, and repair that"
    );
    let checked = if repair { Node::repair(&path).await } else { Node::check(&path).await }?;
    if out.json {
        out.object(&checked)?;
    } else {
        for damage in &checked.damage {
            out.line(format_args!("{} is damaged: {}", damage.file.display(), damage.cause))?;
        }
        checked.lost.iter().try_for_each(|loss| out.line(format_args!("lost: {loss}")))?;
    }
    out.flush()?;
    if let Some(evidence) = checked.evidence {
        say!("netx: repaired. Delete {} once you have no more use for the damaged files", evidence.display());
    } else if checked.damage.is_empty() {
        say!("netx: {} is sound", path.display());
    } else {
        let remedy = if is_backup { "take another backup" } else { "run `netx check --repair`" };
        say!("netx: {} is damaged; {remedy}", path.display());
        return Ok(Outcome::Failed);
    }
    Ok(Outcome::Done)
}
