//! The `netx` command. `node` and `demo` run nodes with the library; most of the rest talk to one over HTTP.

mod arguments;
mod client;
mod commands;
mod examples;
mod files;
mod filters;
mod inputs;
mod log;
mod output;
mod secrets;
mod signals;
mod sources;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use tokio::runtime::Builder;

use crate::{
    arguments::{Cli, Command, Common, grammar},
    client::Client,
    commands::{
        background, backup, check, collection, demo, doctor, explain, explore, inspect, matching, members,
        publish, query, search, serve, subscribe, trace,
    },
    output::{Closed, Outcome, Output, say},
};

/// A node frees on one thread what another allocated, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = arguments::parse().and_then(run).unwrap_or_else(|error| {
        if error.is::<Closed>() {
            return Outcome::Done;
        }
        say!("netx: {error:#}");
        Outcome::of_error(&error)
    });
    outcome.into()
}

fn completions(shell: clap_complete::Shell, out: &mut Output) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "netx", &mut script);
    out.bytes(&script).map(|()| Outcome::Done)
}

fn man_pages(folder: &Path) -> Result<Outcome> {
    let written = fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(grammar(), folder));
    written.map(|()| Outcome::Done).with_context(|| format!("cannot write to {}", folder.display()))
}

fn run(Cli { command, common }: Cli) -> Result<Outcome> {
    let mut output = Output::new(common.json);
    let mut runtime = match command {
        // While `pub` waits for a slow reader of its output, its request must not stall.
        Command::Node(_) | Command::Demo(_) | Command::Pub(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let out = &mut output;
    let client = || Client::find(&common);
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo(options) => demo::run(options, out).await,
            Command::Node(options) => serve::run(*options, &common).await,
            Command::Stop => background::stop(&common, &client()?).await,
            Command::Reload => background::reload(&client()?).await,
            Command::Doctor => doctor::run(&client()?, out).await,
            Command::Backup { file, yes } => backup::back_up(&file, yes, &client()?, out).await,
            Command::Restore { file } => backup::restore(&file, &common).await,
            Command::Check(options) => check::run(options, &common, out).await,
            Command::Invite(options) => members::invite(options, &client()?, out).await,
            Command::Members => members::list(&client()?, out).await,
            Command::Grant(options) => members::grant(options, &client()?, out).await,
            Command::Revoke(options) => members::revoke(options, &client()?, out).await,
            Command::Block { node } => members::set_block("block", &node, &client()?).await,
            Command::Unblock { node } => members::set_block("unblock", &node, &client()?).await,
            Command::Leave => members::leave(&client()?).await,
            Command::ExportKey(options) => members::export_key(options, &common, &client()?).await,
            Command::Status => inspect::status(&client()?, out).await,
            Command::Pub(options) => publish::run(*options, &common, out).await,
            Command::Sub(options) => subscribe::run(*options, &common, out).await,
            Command::Subs => inspect::subscriptions(&client()?, out).await,
            Command::Unsub { name } => subscribe::remove(&name, &client()?).await,
            Command::Query(options) => query::query(*options, &client()?, out).await,
            Command::Search(options) => search::run(*options, &client()?, out).await,
            Command::Explore(options) => explore::run(options, &client()?, out).await,
            Command::Collection(command) => collection::run(command, &client()?, out).await,
            Command::Get { id } => query::get(id, &client()?, out).await,
            Command::Trace(options) => trace::run(options, &client()?, out).await,
            Command::Rm { id } => publish::withdraw(id, &client()?).await,
            Command::Match(options) => matching::run(options, out).await,
            Command::Explain(options) => explain::run(options, out),
            Command::Completions { shell } => completions(shell, out),
            Command::Man { folder } => man_pages(&folder),
        }
    });
    // A thread may still be waiting on standard input.
    runtime.shutdown_background();
    let outcome = outcome?;
    match output.flush() {
        Err(error) if !error.is::<Closed>() => Err(error),
        _ => Ok(outcome),
    }
}
