//! `netx pub` and `netx rm`.
//!
//! All files go to the node in one request, which keeps their order. A thread reads and sends them while
//! the receipts for earlier ones come back.

use std::{borrow::Cow, collections::BTreeMap, io, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use netx::{DocumentId, NodeId, Receipt, Tree};
use reqwest::{Body, Method};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt},
    sync::mpsc,
    time::timeout,
};
use tokio_util::io::StreamReader;

use crate::{
    client::{Client, REPLY_WAIT},
    filters::pair,
    inputs,
    output::{Closed, Outcome, Output},
    records::{Documents, Origin, SplitOptions, frame},
};

/// Small files are sent together, until there is this much of them.
const PIECE_BYTES: usize = 128 << 10;
/// How many pieces may await their receipts, so that a slow reader of those slows the sending.
const UNANSWERED_PIECES_MAX: usize = 64;

#[derive(Args)]
pub(crate) struct Options {
    /// Files, folders (every *.xml below) or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A label that travels with each document (repeatable)
    #[arg(long, value_name = "K=V", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// Stop delivering and storing the documents after this long, such as 90s, 2h or 7d
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// Correct this earlier document: whoever got it gets the new one, matching or not (repeatable)
    #[arg(long, value_name = "ID")]
    replaces: Vec<DocumentId>,
    /// Keep the documents private to this node, by id or label (repeatable)
    #[arg(long, value_name = "NODE")]
    to: Vec<String>,
    /// The kind of tree: star, low-delay or pipeline [default: by size and audience]
    #[arg(long, value_name = "KIND")]
    tree: Option<Tree>,
    /// Make a retry safe: the same bytes under the same key are published once
    #[arg(long, value_name = "K")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    splitting: SplitOptions,
}

/// What all the documents have in common.
#[derive(Serialize)]
struct Shared {
    meta: BTreeMap<String, String>,
    ttl: Option<String>,
    replaces: Vec<DocumentId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    to: Vec<NodeId>,
    tree: Option<Tree>,
    idempotency_key: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    error: netx::Error,
    #[serde(default)]
    fatal: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    path: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(flatten)]
    receipt: &'a Receipt,
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let Options { paths, meta: labels, ttl, replaces, to, tree, idempotency_key, splitting } = options;
    let mut meta = BTreeMap::new();
    for (key, value) in labels {
        ensure!(meta.insert(key.clone(), value).is_none(), "--meta {key} is given twice");
    }
    let (ttl, to) = (ttl.map(|ttl| ttl.to_string()), client.resolve(&to).await?);
    let shared = Shared { meta, ttl, replaces, to, tree, idempotency_key };
    let reader = splitting.reader(client.status().await?.document_bytes_max)?;
    let files = inputs::find(paths, reader.endings());
    let inputs = reader.read_all(files, ProgressBar::hidden());
    let (pieces, mut to_send) = mpsc::channel(1);
    let (sent, mut unanswered) = mpsc::channel(UNANSWERED_PIECES_MAX);
    let reading = tokio::task::spawn_blocking(move || read_ahead(inputs, &shared, &pieces, &sent));

    // Standard input may take any time, so the request begins only when there is something to send.
    let Some(mut paths) = unanswered.recv().await else { return Ok(reading.await?) };
    let in_doubt = |it: &Origin| format!("{} and later files may be unpublished", inputs::shown(&it.path));
    let body = Body::wrap_stream(stream::poll_fn(move |cx| to_send.poll_recv(cx)).map(io::Result::Ok));
    let reply = client.send(client.request(Method::POST, &["documents", "batch"]).body(body)).await;
    let reply = reply.with_context(|| in_doubt(&paths[0]))?;
    let mut answers = StreamReader::new(reply.bytes_stream().map_err(io::Error::other));

    let mut outcome = Outcome::Done;
    loop {
        for origin in &paths {
            match next_answer(&mut answers).await.with_context(|| in_doubt(origin))? {
                Ok(receipt) => {
                    let (path, line, shown) =
                        (origin.path.to_string_lossy(), origin.line, inputs::shown(&origin.path));
                    let place = line.map(|line| format!(":{line}")).unwrap_or_default();
                    let text = format_args!("{}  matched {}  {shown}{place}", receipt.id, receipt.matched);
                    even_if_unread(out.either(&Row { path, line, receipt: &receipt }, text))?;
                }
                Err(refusal) => outcome = origin.complain(refusal),
            }
        }
        even_if_unread(out.flush())?;
        match unanswered.recv().await {
            Some(next) => paths = next,
            None => return Ok(outcome.max(reading.await?)),
        }
    }
}

/// What became of one document. It fails if no more answers will come.
async fn next_answer(answers: &mut (impl AsyncBufRead + Unpin)) -> Result<Result<Receipt, netx::Error>> {
    let mut line = Vec::with_capacity(512);
    let read = timeout(REPLY_WAIT, answers.read_until(b'\n', &mut line)).await;
    read.map_err(|_| anyhow!("no answer from the node"))?.context("the node's answer broke off")?;
    ensure!(line.ends_with(b"\n"), "the node's answer broke off");
    if let Ok(receipt) = serde_json::from_slice(&line) {
        return Ok(Ok(receipt));
    }
    match serde_json::from_slice(&line).context("cannot read the node's answer")? {
        Refusal { error, fatal: true } => bail!(error),
        Refusal { error, fatal: false } => Ok(Err(error)),
    }
}

/// The job is to publish, so `netx pub DIR | head -1` still publishes everything.
fn even_if_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

/// Sends pieces of the request's body, each after the paths of the documents in it.
fn read_ahead(
    inputs: Documents,
    options: &Shared,
    pieces: &mpsc::Sender<Vec<u8>>,
    sent: &mpsc::Sender<Vec<Origin>>,
) -> Outcome {
    let (mut outcome, mut inputs) = (Outcome::Done, inputs.fuse());
    loop {
        let (mut piece, mut paths) = (Vec::new(), Vec::new());
        while piece.len() < PIECE_BYTES
            && let Some((origin, bytes)) = inputs.next()
        {
            let Ok(bytes) = bytes.map_err(|cause| outcome = origin.complain(cause)) else { continue };
            frame(&mut piece, &origin, &bytes, options);
            // The next record from a pipe may be long in coming.
            let may_wait = origin.line.is_some() && *origin.path == *inputs::STANDARD_INPUT;
            paths.push(origin);
            if may_wait {
                break;
            }
        }
        if paths.is_empty() {
            return outcome;
        }
        if sent.blocking_send(paths).is_err() || pieces.blocking_send(piece).is_err() {
            return Outcome::Failed;
        }
    }
}

pub(crate) async fn withdraw(id: DocumentId, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["documents", &id.to_string()])).await?;
    Ok(Outcome::Done)
}
