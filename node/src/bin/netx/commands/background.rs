//! `netx node --detach`, `netx reload` and `netx stop`.

use std::{env, fs::File, io, path::Path, process::Stdio};

use anyhow::{Context, Result};
use reqwest::Method;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{
    Common,
    client::Client,
    log,
    output::{Outcome, say},
    secrets,
};

const DETACHED: &str = "NETX_DETACHED";
/// The line on standard error after which a detached node writes no more there.
const READY: &str = "ready";

pub(crate) fn is_detached() -> bool {
    env::var_os(DETACHED).is_some()
}

/// Runs this command again in the background, and shows its log until it is ready or has failed.
pub(crate) async fn start() -> Result<Outcome> {
    let mut command = Command::new(env::current_exe()?);
    secrets::pass_arguments(command.as_std_mut());
    command.env(DETACHED, "1").stdout(Stdio::null()).stderr(Stdio::piped());
    // Its own group gets no Ctrl-C or hang-up from the terminal. That also bars it from reading there.
    #[cfg(unix)]
    command.process_group(0);
    if io::IsTerminal::is_terminal(&io::stdin()) {
        command.stdin(Stdio::null());
    }
    let mut node = command.spawn().context("cannot start the node")?;
    let mut lines = BufReader::new(node.stderr.take().expect("it was asked for")).lines();
    while let Some(line) = lines.next_line().await? {
        if line == READY {
            return Ok(Outcome::Done);
        }
        say!("{line}");
    }
    Ok(Outcome::Failed)
}

pub(crate) fn announce_ready(folder: &Path) -> Result<()> {
    if is_detached() {
        log::move_to_file(folder)?;
        say!("{READY}");
    }
    Ok(())
}

/// With a data folder, it ends only when another node could start there.
pub(crate) async fn stop(common: &Common, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::POST, &["stop"])).await?;
    if common.url.is_none() {
        File::open(common.folder()?.join("lock"))
            .and_then(|lock| lock.lock())
            .context("cannot wait for the node")?;
    }
    Ok(Outcome::Done)
}

pub(crate) async fn reload(client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::POST, &["reload"])).await.map(|_| Outcome::Done)
}
