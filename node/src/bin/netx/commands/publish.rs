//! `netx pub` and `netx rm`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use indicatif::ProgressBar;
use netx::{DocumentId, NodeId, Receipt, Tree};
use reqwest::Method;
use serde::Deserialize;

use crate::{
    Common,
    client::{Client, repeated},
    filters::pair,
    output::{Outcome, Output, printable, say},
    sources,
    sources::{
        batch::{PublishOptions, publish_all},
        feed::Feed,
        receipts::{even_if_unread, show},
        records::{Origin, SplitOptions},
        watch::DropFolder,
    },
};

#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["paths", "watch", "feed"]).required(true)))]
pub(crate) struct Options {
    /// Files, folders (every *.xml below) or - for standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Publish each *.xml that is put in this folder, and move it to DIR/published or DIR/refused
    #[arg(long, value_name = "DIR", conflicts_with_all = ["replaces", "idempotency_key"])]
    watch: Option<PathBuf>,
    /// Poll this RSS or Atom feed, and publish each new entry once
    #[arg(long, value_name = "URL", conflicts_with_all = ["replaces", "idempotency_key"])]
    feed: Option<String>,
    /// How often to poll the feed
    #[arg(long, value_name = "TIME", default_value = "1m", requires = "feed")]
    interval: humantime::Duration,
    /// Take what the folder or the feed has now, and end
    #[arg(long, conflicts_with = "paths")]
    once: bool,
    /// A label that travels with each document (repeatable)
    #[arg(long, value_name = "K=V", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// Stop delivering and storing the documents after this long, such as 90s, 2h or 7d
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// Correct this earlier document: whoever got it gets the new one, matching or not (repeatable)
    #[arg(long, value_name = "ID")]
    replaces: Vec<DocumentId>,
    /// Keep the documents private to this node, by id or vouched label (repeatable)
    #[arg(long, value_name = "NODE")]
    to: Vec<String>,
    /// Publish to everyone, though the node has --default-to
    #[arg(long, conflicts_with = "to")]
    public: bool,
    /// The kind of tree: star, low-delay or pipeline [default: by size and audience]
    #[arg(long, value_name = "KIND")]
    tree: Option<Tree>,
    /// Make a retry safe: the same bytes under the same key are published once
    #[arg(long, value_name = "K")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    splitting: SplitOptions,
}

/// All that a publish token may learn of the node.
#[derive(Deserialize)]
struct Readiness {
    id: NodeId,
    peers: usize,
    refused: Option<String>,
    document_bytes_max: usize,
}

pub(crate) async fn run(options: Options, common: &Common, out: &mut Output) -> Result<Outcome> {
    let Options {
        paths,
        watch,
        feed,
        interval,
        once,
        meta: labels,
        ttl,
        replaces,
        to,
        public,
        tree,
        idempotency_key,
        splitting,
    } = options;
    let client = Client::find(common)?;
    let mut meta = BTreeMap::new();
    for (key, value) in labels {
        ensure!(meta.insert(key.clone(), value).is_none(), "--meta {key} is given twice");
    }
    let ttl = ttl.map(|ttl| ttl.to_string());
    let check = client.request(Method::GET, &["publishing"]).query(&repeated("to", &to));
    let status: Readiness = client.call(check.query(&[("public", public)])).await?;
    if status.peers == 0 {
        let cause =
            status.refused.as_deref().map(|cause| format!(" ({})", printable(cause))).unwrap_or_default();
        say!("netx: the node has no peers{cause}, so no other node gets these documents until it has");
    }
    let options =
        PublishOptions { meta, ttl, replaces, to, public, tree, idempotency_key, first_number: None };
    if let Some(url) = feed {
        let split = splitting.or(["entry", "item"]).split(status.document_bytes_max)?;
        let feed = Feed::open(&url, split, options, interval.into(), status.id, &common.folder()?)?;
        return sources::poll(feed, once, common, out).await;
    }
    let reader = splitting.reader(status.document_bytes_max)?;
    if let Some(folder) = watch {
        let folder = DropFolder::open(folder, reader, options, &common.folder()?)?;
        return sources::poll(folder, once, common, out).await;
    }
    let files = reader.files.find(paths);
    let mut outcome = Outcome::Done;
    let report = |origin: Origin, receipt: Result<Receipt>, more_is_ready: bool| {
        match receipt {
            Ok(receipt) => show(&origin, &receipt, out)?,
            Err(cause) => outcome = origin.complain(cause),
        }
        if more_is_ready { Ok(()) } else { even_if_unread(out.flush()) }
    };
    publish_all(reader.read_all(files, ProgressBar::hidden()), options, &client, report).await?;
    Ok(outcome)
}

pub(crate) async fn withdraw(id: DocumentId, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["documents", &id.to_string()])).await?;
    Ok(Outcome::Done)
}
