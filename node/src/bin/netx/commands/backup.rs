//! `netx backup` and `netx restore`.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};
use netx::Node;
use reqwest::Method;
use tempfile::NamedTempFile;

use crate::{
    Common,
    client::Client,
    files::persist,
    inputs::{self, STANDARD_INPUT},
    output::{Outcome, Output, say, terminal::confirm},
};

pub(crate) async fn back_up(
    path: &Path,
    overwrites: bool,
    client: &Client,
    out: &mut Output,
) -> Result<Outcome> {
    if !overwrites && path != STANDARD_INPUT && path.exists() {
        confirm(&format!("Overwrite {}?", path.display()))?;
    }
    let unwritable = || format!("cannot write {}", inputs::shown(path));
    // Only its owner can read it, and it replaces an earlier backup only once it is whole.
    let unfinished = || NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""));
    let mut file = (path != STANDARD_INPUT).then(unfinished).transpose().with_context(unwritable)?;
    let mut reply = client.send(client.request(Method::POST, &["backup"])).await?;
    while let Some(bytes) = reply.chunk().await.context("the backup broke off")? {
        match &mut file {
            Some(file) => file.write_all(&bytes).with_context(unwritable)?,
            None => out.bytes(&bytes).map_err(|cause| anyhow::anyhow!("the backup is cut short: {cause}"))?,
        }
    }
    file.map_or(Ok(()), |file| persist(file, path)).with_context(unwritable)?;
    Ok(Outcome::Done)
}

pub(crate) async fn restore(path: &Path, common: &Common) -> Result<Outcome> {
    Node::restore(inputs::open(path).with_context(|| inputs::shown(path))?, common.folder()?).await?;
    say!(
        "netx: restored. Start it with `netx node`, adding --listen and --http if this machine has other addresses"
    );
    Ok(Outcome::Done)
}
