//! Publishing many documents in one request, which keeps their order. A thread reads and sends them while the
//! receipts for earlier ones come back.

use std::{borrow::Cow, collections::BTreeMap, io, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use netx::{DocumentId, Receipt, Schemas, Tree};
use reqwest::{Body, Method};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt},
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_util::io::StreamReader;

use crate::{
    client::{Client, REPLY_WAIT},
    inputs,
    sources::records::{Documents, Origin, frame},
};

/// Documents that have been read are sent together. Reading waits while there is this much of them.
const PIECE_BYTES: usize = 512 << 10;
/// A piece that is not full is followed by this pause, so that a fast pipe does not send its records one by one.
const PIECE_PAUSE: Duration = Duration::from_millis(1);
/// What even a document that could not be read counts for.
const OVERHEAD_BYTES: usize = 64;
/// How many pieces may await their receipts, so that a slow reader of those slows the sending.
const UNANSWERED_PIECES_MAX: usize = 256;

/// What all the documents have in common.
#[derive(Clone, Serialize)]
pub(crate) struct PublishOptions {
    pub(crate) meta: BTreeMap<String, String>,
    pub(crate) ttl: Option<String>,
    pub(crate) replaces: Vec<DocumentId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) to: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) public: bool,
    pub(crate) tree: Option<Tree>,
    pub(crate) idempotency_key: Option<String>,
    /// Each document's key ends in its number, from this one, so that equal records are no repeats of each other.
    #[serde(skip)]
    pub(crate) first_number: Option<u64>,
    /// A document is sent only if it is valid by these.
    #[serde(skip)]
    pub(crate) schemas: Schemas,
}

impl PublishOptions {
    fn of_document(&self, number: u64) -> Cow<'_, Self> {
        match self.idempotency_key.as_ref().zip(self.first_number) {
            Some((key, first)) => Cow::Owned(Self {
                idempotency_key: Some(format!("{key}-{}", first + number)),
                ..self.clone()
            }),
            None => Cow::Borrowed(self),
        }
    }
}

#[derive(Deserialize)]
struct Refusal {
    error: netx::Error,
    #[serde(default)]
    fatal: bool,
}

/// A document that was sent, or could not be read.
type Attempt = (Origin, Result<()>);

/// With its frame, and the room that that takes.
type Read = (Attempt, Vec<u8>, OwnedSemaphorePermit);

/// Tells `report` what became of each document, in order, and whether more is ready to be told. It fails if the
/// node does.
pub(crate) async fn publish_all(
    documents: Documents,
    options: PublishOptions,
    client: &Client,
    mut report: impl FnMut(Origin, Result<Receipt>, bool) -> Result<()>,
) -> Result<()> {
    let (pieces, mut to_send) = mpsc::channel(1);
    let (sent, mut unanswered) = mpsc::channel(UNANSWERED_PIECES_MAX);
    let (read, unsent) = mpsc::unbounded_channel();
    tokio::task::spawn_blocking(move || read_ahead(documents, &options, &read));
    tokio::spawn(gather(unsent, pieces, sent));
    let body = Body::wrap_stream(stream::poll_fn(move |cx| to_send.poll_recv(cx)).map(io::Result::Ok));
    // Standard input may take any time, so the request begins only when there is something to send.
    let reply = client.send(client.request(Method::POST, &["documents", "batch"]).body(body));
    let reply = stream::once(reply).map_err(io::Error::other);
    let answers = reply.map_ok(|reply| reply.bytes_stream().map_err(io::Error::other)).try_flatten();
    let mut answers = std::pin::pin!(StreamReader::new(answers));

    while let Some(attempts) = unanswered.recv().await {
        let mut attempts = Vec::into_iter(attempts);
        while let Some((origin, read)) = attempts.next() {
            let in_doubt = || format!("{} and later files may be unpublished", inputs::shown(&origin.path));
            let outcome = match read {
                Ok(()) => next_answer(&mut answers).await.with_context(in_doubt)?.map_err(Into::into),
                Err(cause) => Err(cause),
            };
            report(origin, outcome, attempts.len() > 0)?;
        }
    }
    Ok(())
}

/// What became of one document. It fails if no more answers will come.
async fn next_answer(answers: &mut (impl AsyncBufRead + Unpin)) -> Result<Result<Receipt, netx::Error>> {
    let mut line = Vec::with_capacity(512);
    let read = timeout(REPLY_WAIT, answers.read_until(b'\n', &mut line)).await;
    read.map_err(|_| anyhow!("no answer from the node"))??;
    ensure!(line.ends_with(b"\n"), "the node's answer broke off");
    if let Ok(receipt) = serde_json::from_slice(&line) {
        return Ok(Ok(receipt));
    }
    match serde_json::from_slice(&line).context("cannot read the node's answer")? {
        Refusal { error, fatal: true } => bail!(error),
        Refusal { error, fatal: false } => Ok(Err(error)),
    }
}

/// Reads documents, at most a piece ahead. It ends early if nobody listens.
fn read_ahead(
    documents: Documents,
    options: &PublishOptions,
    unsent: &mpsc::UnboundedSender<Read>,
) -> Option<()> {
    let room = Arc::new(Semaphore::new(PIECE_BYTES));
    let mut number = 0;
    for (origin, bytes) in documents {
        let mut framed = Vec::new();
        let is_read = bytes.is_ok();
        let read = bytes.and_then(|bytes| {
            if !options.schemas.is_empty() {
                options.schemas.validate(&bytes)?;
            }
            frame(&mut framed, &origin, &bytes, &options.of_document(number));
            Ok(())
        });
        number += u64::from(is_read);
        let bytes = PIECE_BYTES.min(OVERHEAD_BYTES + framed.len());
        let taken = Handle::current().block_on(room.clone().acquire_many_owned(bytes as u32)).ok()?;
        unsent.send(((origin, read), framed, taken)).ok()?;
    }
    Some(())
}

/// Sends what has been read as pieces of the request's body, each after the documents in it.
async fn gather(
    mut unsent: mpsc::UnboundedReceiver<Read>,
    pieces: mpsc::Sender<Vec<u8>>,
    sent: mpsc::Sender<Vec<Attempt>>,
) -> Option<()> {
    let mut read = Vec::new();
    while unsent.recv_many(&mut read, usize::MAX).await > 0 {
        let (attempts, frames): (_, Vec<_>) =
            read.drain(..).map(|(attempt, framed, _)| (attempt, framed)).unzip();
        let piece = frames.concat();
        let is_full = piece.len() >= PIECE_BYTES / 2;
        sent.send(attempts).await.ok()?;
        if !piece.is_empty() {
            pieces.send(piece).await.ok()?;
        }
        if !is_full {
            sleep(PIECE_PAUSE).await;
        }
    }
    Some(())
}
