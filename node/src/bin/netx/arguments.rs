//! The command line.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use directories::ProjectDirs;

use crate::{
    client::{self, names::DocumentName},
    commands::{
        check, collection, config_file, demo, explain, explore, matching, members, publish, query, search,
        settings, subscribe, trace,
    },
    examples, secrets,
};

/// Publish, subscribe and search for XML by content, with no broker.
#[derive(Parser)]
#[command(name = "netx", version, after_help = EXIT_STATUSES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

const EXIT_STATUSES: &str =
    "Exit status: 0 done; 1 nothing matched (match); 2 error; 3 timed out or incomplete.";

#[derive(Args, Default)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The node's data folder [default: the platform's data folder]
    #[arg(long, global = true, env = "NETX_DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Reach the node at this address, such as http://127.0.0.1:4471, instead of by its data folder
    #[arg(long, global = true)]
    pub(crate) url: Option<String>,
    /// The token that the node's HTTP API requires
    #[arg(long, global = true, env = "NETX_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// With --url, a PEM file with the node's own certificate or its issuer's [default: the system's issuers]
    #[arg(long, global = true, value_name = "FILE", env = "NETX_TLS_CA", hide_env_values = true)]
    pub(crate) tls_ca: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Common {
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let usual = || ProjectDirs::from("", "", "netx").map(|dirs| dirs.data_local_dir().into());
        self.dir.clone().or_else(usual).context("this user has no home folder: name a data folder with --dir")
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a few nodes on loopback, and show documents being pushed and pulled between them
    Demo(demo::Options),
    /// Run a node
    Node(Box<settings::Options>),
    /// Stop the node, once it has handed over what only it holds
    Stop,
    /// Have the node take up changed tokens and TLS files, without a restart
    Reload,
    /// Check the node's reachability, clocks, disk, descriptors and versions, and say what to do
    Doctor,
    /// Save all that a running node has, its secret keys included
    Backup {
        /// The file to write, or - for standard output
        file: PathBuf,
        /// On a terminal, overwrite the file without asking
        #[arg(short, long)]
        yes: bool,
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
        /// Its id or the start of that, or its label
        node: String,
    },
    /// End a block
    Unblock {
        /// Its id or the start of that, or its label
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
        /// The document's id, or its start
        id: DocumentName,
    },
    /// Show the tree that a publication took, and who has acknowledged it
    Trace(trace::Options),
    /// Withdraw a document that this node published, or has kept from its organisation, or remove it from its collections
    Rm {
        /// The document's id, or its start
        id: DocumentName,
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

pub(crate) fn grammar() -> clap::Command {
    examples::add_to(Cli::command())
}

pub(crate) fn parse() -> Result<Cli> {
    secrets::refuse_stray_tickets()?;
    let mut grammar = grammar();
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
