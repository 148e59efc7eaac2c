//! The `netx` command. `node` and `demo` run nodes with the library; most of the rest talk to one over HTTP.

mod client;
mod commands;
mod files;
mod filters;
mod inputs;
mod output;
mod secrets;
mod signals;
mod sources;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use directories::ProjectDirs;
use netx::DocumentId;
use tokio::runtime::Builder;

use crate::{
    client::Client,
    commands::{
        background, backup, check, collection, config_file, demo, explain, explore, inspect, matching,
        members, publish, query, search, serve, settings, subscribe, trace,
    },
    output::{Closed, Outcome, Output, say},
};

/// A node frees on one thread what another allocated, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Publish, subscribe and search for XML by content, with no broker.
#[derive(Parser)]
#[command(name = "netx", version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

const EXIT_STATUSES: &str =
    "Exit status: 0 done; 1 nothing matched (match); 2 error; 3 timed out or incomplete.";

#[derive(Args, Default)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// The node's data folder [default: the platform's data folder]
    #[arg(long, global = true, env = "NETX_DIR")]
    dir: Option<PathBuf>,
    /// Reach the node at this address, such as http://127.0.0.1:4471, instead of by its data folder
    #[arg(long, global = true)]
    url: Option<String>,
    /// The token that the node's HTTP API requires
    #[arg(long, global = true, env = "NETX_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// With --url, a PEM file with the node's own certificate or its issuer's [default: the system's issuers]
    #[arg(long, global = true, value_name = "FILE", env = "NETX_TLS_CA", hide_env_values = true)]
    tls_ca: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

impl Common {
    fn folder(&self) -> Result<PathBuf> {
        let usual = || ProjectDirs::from("", "", "netx").map(|dirs| dirs.data_local_dir().into());
        self.dir.clone().or_else(usual).context("this user has no home folder: name a data folder with --dir")
    }
}

#[derive(Subcommand)]
enum Command {
    /// Start a few nodes on loopback, and show documents being pushed and pulled between them
    Demo(demo::Options),
    /// Run a node
    Node(Box<settings::Options>),
    /// Stop the node, once it has handed over what only it holds
    Stop,
    /// Save all that a running node has, its secret keys included
    Backup {
        /// The file to write, or - for standard output
        file: PathBuf,
    },
    /// Make a new data folder from a backup
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
    },
    /// Verify a stopped node's data folder, or a backup
    Check(check::Options),
    /// Print a ticket with which another node can join
    Invite(members::InviteOptions),
    /// List the overlay's members, past and present
    Members,
    /// Change a member's rights, or vouch for its label
    Grant(members::GrantOptions),
    /// Shut a node out of the overlay
    Revoke(members::RevokeOptions),
    /// Drop all that a publisher sends, and hide its documents from query and search
    Block {
        /// Its id, or its label
        node: String,
    },
    /// End a block
    Unblock {
        /// Its id, or its label
        node: String,
    },
    /// Depart from the overlay for good, and stop the node
    Leave,
    /// Move the overlay's key from the founder's data folder to a file
    ExportKey(members::ExportOptions),
    /// Show the node's identity, peers, backlog and counters
    Status,
    /// Publish documents
    Pub(Box<publish::Options>),
    /// Subscribe, and print the documents that match
    Sub(Box<subscribe::Options>),
    /// List the node's subscriptions
    Subs,
    /// Remove a subscription, with its events
    Unsub {
        /// As `netx subs` lists it
        #[arg(value_parser = client::name)]
        name: String,
    },
    /// Find the stored documents that match, anywhere in the overlay
    Query(Box<query::Options>),
    /// Find stored documents by keyword, best first
    Search(Box<search::Options>),
    /// List the paths that occur in stored documents, with their values
    Explore(explore::Options),
    /// Make an archive searchable, sharing the work of indexing it
    #[command(subcommand)]
    Collection(collection::Command),
    /// Print a document's exact bytes, from wherever it is
    Get {
        /// The document's id
        id: DocumentId,
    },
    /// Show the tree that a publication took, and who has acknowledged it
    Trace(trace::Options),
    /// Withdraw a document that this node published, or has kept from its organisation, or remove it from its collections
    Rm {
        /// The document's id
        id: DocumentId,
    },
    /// Print the files that match, without a node
    Match(matching::Options),
    /// Say what a filter needs, and why a file does or does not match it
    Explain(explain::Options),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// The folder for them, such as /usr/local/share/man/man1
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    let outcome = parse().and_then(run).unwrap_or_else(|error| {
        if error.is::<Closed>() {
            return Outcome::Done;
        }
        say!("netx: {error:#}");
        Outcome::of_error(&error)
    });
    outcome.into()
}

fn parse() -> Result<Cli> {
    secrets::refuse_stray_tickets()?;
    let mut grammar = Cli::command();
    let given = grammar
        .try_get_matches_from_mut(env::args_os())
        .unwrap_or_else(|error| secrets::unquoted(error).exit());
    let cli = Cli::from_arg_matches(&given)?;
    let (Command::Node(options), Some((node, given))) = (&cli.command, given.subcommand()) else {
        return Ok(cli);
    };
    let usual = cli
        .common
        .folder()
        .ok()
        .map(|folder| folder.join(config_file::USUAL_NAME))
        .filter(|file| file.exists());
    let Some(file) = options.config.clone().or(usual) else { return Ok(cli) };
    let read = || {
        let (more, tables) =
            config_file::read(&file, grammar.find_subcommand(node).expect("it was just parsed"), given)?;
        let mut cli = Cli::try_parse_from(env::args_os().chain(more))
            .map_err(|error| config_file::first_line(&error))?;
        if let Command::Node(options) = &mut cli.command {
            options.tables = tables;
        }
        anyhow::Ok(cli)
    };
    read().with_context(|| format!("in {}", file.display()))
}

fn completions(shell: clap_complete::Shell, out: &mut Output) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "netx", &mut script);
    out.bytes(&script).map(|()| Outcome::Done)
}

fn man_pages(folder: &Path) -> Result<Outcome> {
    let written = fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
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
            Command::Backup { file } => backup::back_up(&file, &client()?, out).await,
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
