//! Printing the hits of `netx query` and `netx search`, a page at a time.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use futures::{StreamExt, stream};
use netx::{Hit, Page, Step};
use reqwest::RequestBuilder;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    client::{Client, prefixed, repeated},
    files::save,
    filters::pair,
    output::{
        Outcome, Output, members, printable,
        progress::{DOCUMENT_COUNTS, bar},
        say,
    },
};

const PAGE_HITS: usize = 1_000;
const FETCHES_AT_ONCE: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Where to look, how many hits to take, and what to do with them.
#[derive(Args)]
pub(crate) struct Paging {
    /// Look only in the collections of this name
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Look only at documents that have this label (repeatable)
    #[arg(long = "where", value_name = "K=V", value_parser = pair)]
    labels: Vec<(String, String)>,
    /// Look only at the documents of this node, by id or vouched label (repeatable)
    #[arg(long, value_name = "NODE")]
    from: Vec<String>,
    /// Stop after this many documents [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Also fetch each document into this folder, as ID.xml
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

/// Prints the hits of one page after another. `request` is told whether it is for the first.
pub(crate) async fn page_through(
    options: &Paging,
    client: &Client,
    out: &mut Output,
    request: impl Fn(bool) -> RequestBuilder,
) -> Result<Outcome> {
    if let Some(folder) = &options.save {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    client.check_members(&options.from).await?;
    let mut wanted = options.limit.map_or(usize::MAX, NonZeroUsize::get);
    let mut outcome = Outcome::Done;
    let mut lacks = BTreeSet::new();
    let mut left_out = BTreeSet::new();
    let mut after = None;
    loop {
        let request = request(after.is_none()).query(&[("collection", &options.collection)]);
        let request =
            request.query(&prefixed("where", &options.labels)).query(&repeated("from", &options.from));
        let request = request.query(&[("limit", wanted.min(PAGE_HITS))]).query(&[("after", after)]);
        let page: Page = tokio::select! {
            reply = client.send_patiently(request) => client.read(reply?).await?,
            failure = show_indexing(client) => match failure? {},
        };
        page.plan.iter().for_each(|plan| show_plan(plan, out.json));
        if let Some(folder) = &options.save {
            outcome = outcome.max(save_all(&page.hits, folder, client).await);
        }
        for hit in &page.hits {
            let details = hit.source.iter().chain(&hit.snippet).map(|text| format!("  {}", printable(text)));
            out.either(hit, format_args!("{}{}", hit.id, details.collect::<String>()))?;
        }
        out.flush()?;
        lacks.extend(page.lacks);
        left_out.extend(page.left_out);
        wanted = wanted.saturating_sub(page.hits.len());
        after = page.next;
        if wanted == 0 || after.is_none() {
            break;
        }
    }
    if !left_out.is_empty() {
        say!(
            "netx: some documents were left out, since these members were revoked; --from ID finds them:{}",
            members(&left_out)
        );
    }
    if !lacks.is_empty() {
        say!(
            "netx: documents may be missing, since these members did not answer in full:{}",
            members(&lacks)
        );
        outcome = outcome.max(Outcome::Incomplete);
    }
    Ok(outcome)
}

/// Shows how far the nodes are with indexing words, if the node is waiting for that. It fails if the node stalls.
async fn show_indexing(client: &Client) -> Result<Infallible> {
    let mut progress = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let left = client.status().await?.documents_unindexed;
        if left > 0 && progress.is_none() {
            say!("netx: waiting for the words of {left} documents to be indexed, which is done once");
            progress = Some(bar("indexing", DOCUMENT_COUNTS)?);
        }
        if let Some(progress) = &progress {
            let all = progress.length().unwrap_or(0).max(left);
            progress.set_length(all);
            progress.set_position(all - left);
        }
    }
}

async fn save_all(hits: &[Hit], folder: &Path, client: &Client) -> Outcome {
    let saving = stream::iter(hits).map(async |hit| {
        match client.document(hit.id).await.and_then(|bytes| save(folder, &bytes)) {
            Ok(_) => Outcome::Done,
            Err(error) => {
                say!("netx: cannot save {}: {error:#}", hit.id);
                Outcome::of_error(&error)
            }
        }
    });
    saving.buffer_unordered(FETCHES_AT_ONCE).fold(Outcome::Done, async |worst, one| worst.max(one)).await
}

fn show_plan(plan: &[Step], as_json: bool) {
    if as_json {
        return say!("{}", json!({ "plan": plan }));
    }
    let width = plan.iter().map(|step| step.word.chars().count()).fold("word".len(), usize::max);
    let row = |[word, estimate, documents, method, bits, bytes, whole, holder]: [&str; 8]| {
        say!(
            "{word:width$}  {estimate:>8}  {documents:>9}  {method:9}  {bits:>11}  {bytes:>10}  {whole:>10}  {holder}"
        );
    };
    row(["word", "estimate", "documents", "method", "filter bits", "bytes sent", "whole list", "holder"]);
    for step in plan {
        let shown = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
        row([
            &printable(&step.word),
            &shown(step.estimate),
            &step.documents.to_string(),
            &printable(&step.method),
            &shown(Some(step.filter_bits).filter(|&bits| bits > 0)),
            &step.bytes.to_string(),
            &step.whole_list_bytes.to_string(),
            &format!("{:.8}{}", step.holder, if step.entered { ", entered now" } else { "" }),
        ]);
    }
    let sum = |bytes: fn(&Step) -> u64| plan.iter().map(bytes).fold(0, u64::saturating_add);
    say!(
        "{} bytes sent, against {} for whole lists",
        sum(|step| step.bytes),
        sum(|step| step.whole_list_bytes)
    );
}
