//! `netx node`: runs a node and its HTTP API until it is told to stop, or its store fails for good.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use netx::{Node, Server};
use tracing::info;
use tracing_subscriber::EnvFilter;

use crate::{
    Common,
    commands::{background, settings::Options},
    output::Outcome,
    signals::StopSignals,
};

fn start_log(options: &Options) -> Result<()> {
    let filter = EnvFilter::try_new(&options.log).context("in --log")?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .log_internal_errors(false)
        .with_writer(background::log);
    match &options.log_format[..] {
        "json" => log.json().flatten_event(true).init(),
        _ => log.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
    }
    Ok(())
}

pub(crate) async fn run(options: Options, common: &Common) -> Result<Outcome> {
    ensure!(common.url.is_none(), "--url is for reaching a node; --http says where this one listens");
    if options.detach && !background::is_detached() {
        return background::start().await;
    }
    start_log(&options)?;

    // Before signals are caught, since it may wait for standard input.
    let sources = options.tables.sources.clone();
    let (config, http) = options.configs(common)?;
    let folder = common.folder()?;
    let mut signals = StopSignals::listen()?;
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
    info!("node {} is running on {}", node.id(), folder.display());
    let status = node.status();
    let way =
        if status.outbound_only { "through relays".into() } else { format!("at {} (UDP)", status.listen) };
    info!("peers reach it {way}, and clients at {}", server.url());
    background::announce_ready(&folder)?;
    sources.into_iter().try_for_each(|source| source.start(&node, common))?;

    let mut failure = None;
    tokio::select! {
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
