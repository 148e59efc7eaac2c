//! `netx pub` and `netx rm`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use netx::{NodeId, Receipt, Schemas, Tree};
use reqwest::{Method, Url};
use serde::Deserialize;

use crate::{
    Common,
    client::{Client, names::DocumentName, repeated},
    filters::pair,
    output::{Outcome, Output, printable, say},
    sources,
    sources::{
        Polling,
        batch::{PublishOptions, publish_all},
        feed::{self, Feed, Fetcher},
        receipts::{even_if_unread, show},
        records::{Origin, SplitOptions},
        watch::DropFolder,
    },
};

#[derive(Args, Clone)]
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
    /// In place of each entry, publish the XML document that it links to or embeds
    #[arg(long, requires = "feed")]
    follow: bool,
    /// Follow links and redirects to this site too, such as https://alerts.example (repeatable)
    #[arg(long, value_name = "ORIGIN", requires = "follow", value_parser = origin)]
    follow_origin: Vec<Url>,
    /// Refuse a document that is not valid by this XML Schema; of several, the one for its namespace (repeatable)
    #[arg(long, value_name = "FILE")]
    schema: Vec<PathBuf>,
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
    replaces: Vec<DocumentName>,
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

fn origin(text: &str) -> Result<Url> {
    let url =
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    url.context("it must be a site such as https://alerts.example, with no path")
}

impl Options {
    /// What a source goes by unless it is given a name: no more of a URL than its host, since the rest may hold a key.
    pub(crate) fn source_name(&self) -> Result<String> {
        ensure!(!self.once, "a source of the node's is polled for good, so `once` does not apply");
        self.schemas()?;
        match (&self.feed, &self.watch) {
            (Some(url), _) => Ok(feed::address(url)?.host_str().unwrap_or_default().into()),
            (_, folder) => Ok(folder.as_ref().context("it needs `feed` or `watch`")?.display().to_string()),
        }
    }

    fn schemas(&self) -> Result<Schemas> {
        let mut schemas = Schemas::default();
        self.schema.iter().try_for_each(|file| schemas.require(None, file))?;
        Ok(schemas)
    }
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
    let polling = if options.once { Polling::Once } else { Polling::UntilSignal };
    publish(options, polling, common, out).await
}

pub(crate) async fn publish(
    options: Options,
    polling: Polling<'_>,
    common: &Common,
    out: &mut Output,
) -> Result<Outcome> {
    let schemas = options.schemas()?;
    let Options {
        follow,
        follow_origin,
        schema: _,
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
    let to = client.reader_names(to).await?;
    let replaces = try_join_all(replaces.iter().map(|name| client.document_id(name))).await?;
    let mut meta = BTreeMap::new();
    for (key, value) in labels {
        ensure!(meta.insert(key.clone(), value).is_none(), "--meta {key} is given twice");
    }
    let ttl = ttl.map(|ttl| ttl.to_string());
    let check = client.request(Method::GET, &["publishing"]).query(&repeated("to", &to));
    let status: Readiness = client.call(check.query(&[("public", public)])).await?;
    if status.peers == 0 && !matches!(polling, Polling::Hosted(_)) {
        let cause =
            status.refused.as_deref().map(|cause| format!(" ({})", printable(cause))).unwrap_or_default();
        say!("netx: the node has no peers{cause}, so no other node gets these documents until it has");
    }
    let options = PublishOptions {
        meta,
        ttl,
        replaces,
        to,
        public,
        tree,
        idempotency_key,
        first_number: None,
        schemas,
    };
    if let Some(url) = feed {
        let split = splitting.or(["entry", "item"]).split(status.document_bytes_max)?;
        let fetcher = Fetcher::new(&url, follow.then_some(&follow_origin), status.document_bytes_max)?;
        let feed = Feed::open(fetcher, split, options, interval.into(), status.id, &common.folder()?)?;
        let feed = if once { feed.impatient() } else { feed };
        return sources::poll(feed, polling, common, out).await;
    }
    let reader = splitting.reader(status.document_bytes_max)?;
    if let Some(folder) = watch {
        let folder = DropFolder::open(folder, reader, options, &common.folder()?)?;
        return sources::poll(folder, polling, common, out).await;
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

pub(crate) async fn withdraw(name: DocumentName, client: &Client) -> Result<Outcome> {
    let id = client.document_id(&name).await?;
    client.send(client.request(Method::DELETE, &["documents", &id.to_string()])).await?;
    Ok(Outcome::Done)
}
