//! `netx collection add`, `list`, `export`, `fetch` and `rm`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use indicatif::{HumanBytes, ProgressBar};
use netx::{Added, Collection, NodeId, internal::SegmentSize};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};

use crate::{
    client::{Client, name, names::Labels, prefixed},
    filters::{Dialect, pair},
    output::{
        Outcome, Output, counted, printable,
        progress::{DOCUMENT_COUNTS, bar},
        terminal::confirm,
    },
    sources::records::{Documents, Origin, SplitOptions, frame},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add documents to a collection of this node's; run it again to resume, or to add more
    Add(Box<AddOptions>),
    /// List the overlay's collections, with how far they are indexed
    List {
        /// Only the segments that have this label (repeatable)
        #[arg(long = "where", value_name = "K=V", value_parser = pair)]
        labels: Vec<(String, String)>,
    },
    /// Write a collection to standard output as one XML file, which `add` reads back
    Export {
        /// The collection
        #[arg(value_parser = name)]
        name: String,
    },
    /// Copy a collection with its indexes, so that this node searches it alone
    Fetch {
        /// The collection
        #[arg(value_parser = name)]
        name: String,
    },
    /// Withdraw a collection of this node's
    Rm {
        /// The collection
        #[arg(value_parser = name)]
        name: String,
        /// On a terminal, do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct AddOptions {
    /// The collection
    #[arg(value_parser = name)]
    name: String,
    /// Files, folders (every *.xml below) or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A label for all these documents (repeatable)
    #[arg(long, value_name = "K=V", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// Let a record replace those in the collection for which this XPath has the same value
    #[arg(long, value_name = "XPATH")]
    key: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
    /// Add them though the node has --default-to; a collection is for every member
    #[arg(long)]
    public: bool,
    /// End once the node has the documents, and do not wait until they are indexed
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    splitting: SplitOptions,
}

pub(crate) async fn run(command: Command, client: &Client, out: &mut Output) -> Result<Outcome> {
    match command {
        Command::Add(options) => return add(*options, client, out).await,
        Command::List { labels } if out.wants_table() => {
            let members = client.labels().await?;
            let rows = list(&labels, client).await?.into_iter().map(|it| row(it, &members));
            out.table(
                &["NAME", "OWNER", "RECORDS", "INDEXED", "SIZE", "NODES", "LABELS"],
                rows,
                "there are no such collections",
            )?;
        }
        Command::List { labels } => {
            list(&labels, client).await?.iter().try_for_each(|it| out.either(it, describe(it)))?;
        }
        Command::Export { name } => {
            let mut dump =
                client.send(client.request(Method::GET, &["collections", &name, "export"])).await?;
            let cause = "the dump broke off, since a segment is damaged or none of its holders answers";
            while let Some(piece) = dump.chunk().await.context(cause)? {
                out.bytes(&piece)?;
            }
        }
        Command::Fetch { name } => {
            let fetching =
                client.send_patiently(client.request(Method::POST, &["collections", &name, "fetch"]));
            let progress = bar("fetching", DOCUMENT_COUNTS)?;
            let watching = async {
                if !progress.is_hidden() {
                    watch(progress, (&name, None), |it| it.documents_here, client).await.ok();
                }
                std::future::pending().await
            };
            tokio::select! {
                fetched = fetching => drop(fetched?),
                () = watching => {}
            }
        }
        Command::Rm { name, yes } => {
            if !yes {
                confirm(&format!("Remove the collection {name:?}, and all copies of it?"))?;
            }
            drop(client.send(client.request(Method::DELETE, &["collections", &name])).await?)
        }
    }
    Ok(Outcome::Done)
}

async fn add(options: AddOptions, client: &Client, out: &mut Output) -> Result<Outcome> {
    let AddOptions { name, paths, meta, key, dialect, public, detach, splitting } = options;
    let key = dialect.parameters(key.iter().map(|xpath| ("key", xpath)))?;
    let status = client.status().await?;
    let reader = splitting.reader(status.document_bytes_max)?.with_dumps();
    let files = Vec::from_iter(reader.files.find(paths));
    let progress = bar("adding", "{bytes}/{total_bytes}")?;
    if !progress.is_hidden() {
        progress
            .set_length(files.iter().filter_map(|(path, _)| path.metadata().ok()).map(|it| it.len()).sum());
    }
    let documents = reader.read_all(files.into_iter(), progress.clone());
    let (cut, mut segments) = mpsc::channel(1);
    let shown = progress.clone();
    let reading = tokio::task::spawn_blocking(move || cut_into_segments(documents, &cut, &shown));

    let mut added = 0;
    let mut known = 0;
    let mut replaced = 0;
    let mut refused = 0;
    while let Some((body, origins)) = segments.recv().await {
        let request = client
            .request(Method::POST, &["collections", &name])
            .query(&prefixed("meta", &meta))
            .query(&key)
            .query(&[("public", public)]);
        let segment: Added =
            client.call(request.body(body)).await.context("run the same command to resume")?;
        added += segment.added;
        known += segment.known;
        replaced += segment.replaced;
        refused += segment.refused.len();
        for bad in segment.refused {
            progress.suspend(|| origins.get(bad.index).map(|origin| origin.complain(bad.error)));
        }
    }
    refused += reading.await?;
    progress.finish_and_clear();
    if !detach {
        watch(bar("indexing", DOCUMENT_COUNTS)?, (&name, Some(status.id)), |it| it.documents_indexed, client)
            .await?;
    }
    let mut text = format!("{}: {added} added, {known} already there, {refused} refused", printable(&name));
    let mut counts = json!({ "name": name, "added": added, "known": known, "refused": refused });
    if !key.is_empty() {
        text += &format!(", {replaced} replaced");
        counts["replaced"] = replaced.into();
    }
    out.either(&counts, text)?;
    Ok(if refused == 0 { Outcome::Done } else { Outcome::Failed })
}

/// Makes a request's body for each segment, and returns how many documents could not be read.
fn cut_into_segments(
    documents: Documents,
    segments: &mpsc::Sender<(Vec<u8>, Vec<Origin>)>,
    progress: &ProgressBar,
) -> usize {
    let mut documents = documents.fuse();
    let mut refused = 0;
    loop {
        let mut body = Vec::new();
        let mut origins = Vec::new();
        let mut size = SegmentSize::default();
        while !size.is_full()
            && let Some((origin, bytes)) = documents.next()
        {
            match bytes {
                Ok(bytes) => {
                    size.add(&bytes, origin.source().as_deref());
                    frame(&mut body, &origin, &bytes, &());
                    origins.push(origin);
                }
                Err(cause) => {
                    progress.suspend(|| origin.complain(cause));
                    refused += 1;
                }
            }
        }
        if origins.is_empty() || segments.blocking_send((body, origins)).is_err() {
            return refused;
        }
    }
}

/// Shows how many of a collection's documents are `done`, until all are.
async fn watch(
    progress: ProgressBar,
    (name, owner): (&str, Option<NodeId>),
    done: fn(&Collection) -> u64,
    client: &Client,
) -> Result<()> {
    loop {
        let mut collections = list(&[], client).await?;
        collections.retain(|it| it.name == name && owner.is_none_or(|owner| owner == it.owner));
        let all = collections.iter().map(|it| it.documents).sum();
        let done = collections.iter().map(done).sum();
        if done == all {
            return Ok(());
        }
        progress.set_length(all);
        progress.set_position(done);
        sleep(POLL_INTERVAL).await;
    }
}

async fn list(labels: &[(String, String)], client: &Client) -> Result<Vec<Collection>> {
    #[derive(Deserialize)]
    struct List {
        collections: Vec<Collection>,
    }
    let request = client.request(Method::GET, &["collections"]).query(&prefixed("where", labels));
    Ok(client.call::<List>(request).await?.collections)
}

fn row(collection: Collection, members: &Labels) -> Vec<String> {
    let Collection { name, owner, meta, bytes, documents, documents_indexed, holders, .. } = collection;
    let labels =
        meta.iter().flat_map(|(key, values)| values.iter().map(move |value| format!("{key}={value}")));
    vec![
        name,
        members.name(owner),
        documents.to_string(),
        documents_indexed.to_string(),
        HumanBytes(bytes).to_string(),
        holders.len().to_string(),
        Vec::from_iter(labels).join(" "),
    ]
}

fn describe(collection: &Collection) -> String {
    let Collection { name, owner, meta, bytes, documents, documents_indexed, parts, holders, .. } =
        collection;
    let labels =
        meta.iter().flat_map(|(key, values)| values.iter().map(move |value| format!("  {key}={value}")));
    let size = HumanBytes(*bytes);
    let parts = counted(parts, "segment");
    let holders = counted(holders.len(), "node");
    let progress = format!("{documents_indexed} of {documents} indexed, {size} in {parts} on {holders}");
    printable(&format!("{name}  {owner:.8}  {progress}{}", labels.collect::<String>())).into()
}
