//! `netx demo`: real nodes on loopback, whose deliveries are held against evaluating each filter directly.

mod report;
mod samples;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use clap::Args;
use netx::{Config, DocumentId, Event, Node, NodeId, Publication, Receipt, internal::context_now};
use netx_xpath::{Document, Filter, Limits};
use tokio::time::{Instant, sleep, timeout};

use self::report::{Edge, Report};
use crate::{
    filters,
    filters::Dialect,
    inputs,
    inputs::{FileOptions, Input},
    output::{Outcome, Output, counted, say},
    signals::StopSignals,
};

const PUBLISHER: &str = "publisher";
const SUBSCRIBERS: [&str; 4] = ["ash", "birch", "cedar", "damson"];
/// Subscribes to nothing, and later pulls.
const BYSTANDER: &str = "bystander";
/// With more subscribers to a filter than the fanout, one of them has to forward.
const SUBSCRIBERS_A_FILTER: usize = 3;
const FANOUT: u16 = 2;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub(crate) struct Options {
    /// A filter to subscribe to (repeatable) [default: samples, or /* for your own documents]
    #[arg(long, value_name = "EXPR")]
    xpath: Vec<String>,
    /// Files, folders (every *.xml below) or - for standard input [default: samples]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
}

/// A filter, and the indexes among the documents of those that it must get.
struct Interest {
    xpath: String,
    filter: netx::Filter,
    compiled: Filter,
    due: Vec<usize>,
}

pub(crate) async fn run(options: Options, out: &mut Output) -> Result<Outcome> {
    let limits = Limits::default();
    let xpaths = match (options.xpath.is_empty(), options.paths.is_empty()) {
        (true, true) => samples::FILTERS.map(String::from).into(),
        (true, false) => vec!["/*".into()],
        (false, _) => options.xpath,
    };
    let mut interests = Vec::new();
    for xpath in xpaths {
        let source = options.dialect.parse(&xpath)?;
        let compiled = Filter::compile(&source, &limits)?;
        interests.push(Interest { xpath, filter: filters::for_node(&source)?, compiled, due: Vec::new() });
    }
    let (documents, outcome) = load(options.paths, &mut interests, &limits);
    if documents.is_empty() {
        bail!("there is no document to publish");
    }

    let mut signals = StopSignals::listen()?;
    let folder =
        tempfile::Builder::new().prefix("netx-demo-").tempdir().context("cannot make a temporary folder")?;
    let mut overlay = Overlay::default();
    let shown = tokio::select! {
        shown = show(&mut overlay, folder.path(), &interests, &documents, out) => shown,
        () = signals.next() => Ok(Outcome::Incomplete),
    };
    futures::future::join_all(overlay.nodes.into_values().map(Node::stop)).await;
    Ok(outcome.max(shown?))
}

/// Reads the documents, as file names and bytes, and notes which of them each filter is due.
fn load(paths: Vec<PathBuf>, interests: &mut [Interest], limits: &Limits) -> (Vec<(String, Bytes)>, Outcome) {
    let sample = |(name, bytes): (&str, &[u8])| Input { path: name.into(), bytes: Ok(bytes.into()) };
    let samples = paths.is_empty().then(|| samples::DOCUMENTS.map(sample)).into_iter().flatten();
    let mut documents = Vec::new();
    let mut outcome = Outcome::Done;
    let context = context_now(limits);
    for Input { path, bytes } in
        samples.chain(FileOptions::default().read_all(paths, limits.document_bytes_max))
    {
        let judged = bytes.and_then(|bytes| {
            let document = Document::parse(&bytes, limits)?;
            for interest in &mut *interests {
                if interest.compiled.matches(&document, &context) == Ok(true) {
                    interest.due.push(documents.len());
                }
            }
            drop(document);
            Ok(bytes)
        });
        match judged {
            Ok(bytes) => {
                documents.push((inputs::file_name(&path).unwrap_or("-".into()).into(), bytes.into()))
            }
            Err(cause) => outcome = inputs::complain(&path, cause),
        }
    }
    (documents, outcome)
}

#[derive(Default)]
struct Overlay {
    nodes: BTreeMap<&'static str, Node>,
}

impl Overlay {
    async fn add(&mut self, label: &'static str, folder: &Path) -> Result<()> {
        let mut config = Config::default();
        config.label = Some(label.into());
        config.fanout = FANOUT;
        config.join =
            self.nodes.get(PUBLISHER).map(Node::invite).transpose()?.map(|invitation| invitation.ticket);
        self.nodes.insert(label, Node::open(folder.join(label), config).await?);
        Ok(())
    }

    fn tree(&self, receipt: &Receipt) -> Vec<Edge> {
        let label = |id: NodeId| self.nodes.iter().find(|(_, node)| node.id() == id).map(|(label, _)| *label);
        receipt.tree.iter().filter_map(|&(parent, child)| Some((label(parent)?, label(child)?))).collect()
    }
}

fn subscribers_of(filter: usize) -> impl Iterator<Item = &'static str> {
    SUBSCRIBERS.into_iter().cycle().skip(filter).take(SUBSCRIBERS_A_FILTER)
}

async fn show(
    overlay: &mut Overlay,
    folder: &Path,
    interests: &[Interest],
    documents: &[(String, Bytes)],
    out: &mut Output,
) -> Result<Outcome> {
    for label in [PUBLISHER].into_iter().chain(SUBSCRIBERS).chain([BYSTANDER]) {
        overlay.add(label, folder).await?;
    }
    let nodes = &overlay.nodes;
    say!("Started {} nodes on loopback. Each sends a document on to at most {FANOUT} others.", nodes.len());

    for (index, interest) in interests.iter().enumerate() {
        for label in subscribers_of(index) {
            nodes[label].subscribe_as(&format!("filter-{index}"), interest.filter.clone()).await?;
        }
    }
    say!("Subscribed to {}, each on {SUBSCRIBERS_A_FILTER} nodes.", counted(interests.len(), "filter"));

    let mut receipts = Vec::new();
    for (name, bytes) in documents {
        receipts.push(nodes[PUBLISHER].publish(Publication::new(bytes.clone()).source(name)).await?);
    }
    say!("Published {}.", counted(receipts.len(), "document"));

    let mut reports = Vec::new();
    for (index, interest) in interests.iter().enumerate() {
        let due: Vec<_> = interest.due.iter().map(|&document| receipts[document].id).collect();
        let mut report = Report { xpath: &interest.xpath, due: due.len(), exact: true, ..Report::default() };
        for label in subscribers_of(index) {
            let got = delivered(&nodes[label], &format!("filter-{index}"), due.len()).await?;
            report.exact &= got == due;
            report.delivered.insert(label, got.len());
        }
        for &document in &interest.due {
            report.add_to_tree(overlay.tree(&receipts[document]), &documents[document].0);
        }
        reports.push(report);
    }
    let unasked = nodes[BYSTANDER].status().documents_received;

    for (report, interest) in reports.iter_mut().zip(interests) {
        let due = interest.due.iter().map(|&document| receipts[document].id).collect();
        let found = found(&nodes[BYSTANDER], &interest.filter, &due).await?;
        report.exact &= found == due;
        report.found = found.len();
        if let Some(&first) = interest.due.first() {
            let (name, original) = &documents[first];
            let fetched = nodes[BYSTANDER].get(receipts[first].id).await?;
            report.exact &= fetched == original;
            report.fetched = Some(name);
        }
        out.either(report, &*report)?;
    }
    out.flush()?;
    say!("\nUntil it asked, the {BYSTANDER} was sent {}.", counted(unasked, "document"));
    if reports.iter().all(|report| report.exact) {
        say!("Every delivery and every answer is what evaluating the filter on each document gives.");
        return Ok(Outcome::Done);
    }
    say!("netx: not every delivery and answer is what evaluating the filter on each document gives");
    Ok(Outcome::Incomplete)
}

/// What a subscription has got, once `due` documents are there or no more come.
async fn delivered(node: &Node, name: &str, due: usize) -> Result<Vec<DocumentId>> {
    let mut events = node.events(name).await?;
    let mut got = Vec::new();
    while let Ok(event) =
        timeout(if got.len() < due { PATIENCE } else { Duration::ZERO }, events.next()).await
    {
        if let Event::Document(document) = event? {
            got.push(document.id);
        }
    }
    Ok(got)
}

/// What a query finds. The index learns of a document just after its receipt, so a short answer is retried.
async fn found(
    node: &Node,
    filter: &netx::Filter,
    due: &BTreeSet<DocumentId>,
) -> Result<BTreeSet<DocumentId>> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut page = node.query(filter.clone(), None, 1_000).await?;
        let mut found: BTreeSet<_> = page.hits.iter().map(|hit| hit.id).collect();
        while let Some(next) = page.next {
            page = node.query(filter.clone(), Some(&next), 1_000).await?;
            found.extend(page.hits.iter().map(|hit| hit.id));
        }
        if found.is_superset(due) || Instant::now() > deadline {
            return Ok(found);
        }
        sleep(Duration::from_millis(100)).await;
    }
}
