//! `netx node`: runs a node and its HTTP API until it is told to stop, or its store fails for good.

use anyhow::{Result, ensure};
use netx::{Node, Server, ServerConfig};
use tracing::info;

use crate::{
    Common,
    arguments::{self, Cli, Command},
    commands::{background, settings::Options},
    log,
    output::Outcome,
    signals::{HangUps, StopSignals},
};

/// The HTTP settings that a restart would give.
fn read_again() -> Result<ServerConfig> {
    let Cli { command: Command::Node(options), common } = arguments::parse()? else {
        unreachable!("the arguments are those that started this node")
    };
    // Whoever put a new token in the file must not think that the old one has ended.
    if let Some(key) = options.tables.overridden.iter().find(|key| key.ends_with("token")) {
        anyhow::bail!(
            "the file's {key} is overridden by a flag or a variable: restart the node without that"
        );
    }
    Ok(options.http.config(&common))
}

pub(crate) async fn run(options: Options, common: &Common) -> Result<Outcome> {
    ensure!(common.url.is_none(), "--url is for reaching a node; --http says where this one listens");
    if options.detach && !background::is_detached() {
        return background::start().await;
    }
    log::start(&options.log, options.log_format == "json", background::is_detached())?;

    // Before signals are caught, since it may wait for standard input.
    let sources = options.tables.sources.clone();
    let (config, http) = options.configs(common)?;
    let folder = common.folder()?;
    let mut signals = StopSignals::listen()?;
    let mut hang_ups = HangUps::listen()?;
    let node = tokio::select! {
        node = Node::open(&folder, config) => node?,
        () = signals.next() => return Ok(Outcome::Done),
    };
    let server = match Server::start(&node, http).await {
        Ok(server) => server,
        Err(error) => {
            node.stop().await;
            return Err(error.into());
        }
    };
    server.reload_from(|| read_again().map_err(|error| format!("{error:#}")));
    let status = node.status();
    let way =
        if status.outbound_only { "through relays".into() } else { format!("at {} (UDP)", status.listen) };
    info!(version = status.version, "node {} is running on {}", node.id(), folder.display());
    info!("peers reach it {way}, and clients at {}", server.url());
    background::announce_ready(&folder)?;
    sources.into_iter().try_for_each(|source| source.start(&node, common))?;

    let keep_reloading = async {
        loop {
            hang_ups.next().await;
            // It logs its outcome.
            server.reload().ok();
        }
    };
    let mut failure = None;
    tokio::select! {
        () = keep_reloading => {}
        cause = node.failed() => failure = Some(cause),
        () = signals.next() => info!("handing over what only this node holds; a second signal stops it at once"),
        () = node.stopped() => {}
    }
    let stop = async {
        server.stop().await;
        node.stop().await;
    };
    tokio::select! {
        () = stop => info!("stopped"),
        () = signals.next() => return Ok(Outcome::Incomplete),
    }
    failure.map_or(Ok(Outcome::Done), |cause| Err(cause.into()))
}
