//! `netx pub` and `netx rm`.
//!
//! Files go to the node in batches, one at a time so that their order holds, while a thread reads ahead.

use std::{borrow::Cow, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use netx::{DocumentId, Publication, Receipt};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{
    client::{Client, Refusal},
    filters::pair,
    inputs::{self, Input},
    output::{Closed, Outcome, Output},
};

const BATCH_DOCUMENTS_MAX: usize = 500;
/// A larger document travels alone, as plain bytes.
const BATCH_BYTES_MAX: usize = 1 << 20;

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
    /// Make a retry safe: the same bytes under the same key are published once
    #[arg(long, value_name = "K")]
    idempotency_key: Option<String>,
}

type File = (PathBuf, Vec<u8>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Published(Receipt),
    Refused(Refusal),
}

#[derive(Serialize)]
struct Row<'a> {
    path: Cow<'a, str>,
    #[serde(flatten)]
    receipt: &'a Receipt,
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    for (place, (key, _)) in options.meta.iter().enumerate() {
        ensure!(
            options.meta[..place].iter().all(|(earlier, _)| earlier != key),
            "--meta {key} is given twice"
        );
    }
    let inputs = inputs::read_all(options.paths.clone(), client.status().await?.document_bytes_max);
    let options_bytes = serde_json::to_vec(&options.publication(Default::default()))?.len();
    let (sender, mut batches) = mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || read_ahead(inputs, options_bytes, &sender));

    let mut outcome = Outcome::Done;
    while let Some(files) = batches.recv().await {
        let paths: Vec<_> = files.iter().map(|(path, _)| path.clone()).collect();
        let answers = options.send(files, client).await;
        let answers = answers
            .with_context(|| format!("{} and later files may be unpublished", inputs::shown(&paths[0])))?;
        for (path, answer) in paths.iter().zip(answers) {
            match answer {
                Answer::Published(receipt) => {
                    let text =
                        format_args!("{}  matched {}  {}", receipt.id, receipt.matched, inputs::shown(path));
                    even_if_unread(
                        out.either(&Row { path: path.to_string_lossy(), receipt: &receipt }, text),
                    )?;
                }
                Answer::Refused(refusal) => outcome = inputs::complain(path, refusal.error),
            }
        }
        even_if_unread(out.flush())?;
    }
    Ok(outcome.max(reading.await?))
}

/// The job is to publish, so `netx pub DIR | head -1` still publishes everything.
fn even_if_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

fn read_ahead(
    inputs: impl Iterator<Item = Input>,
    options_bytes: usize,
    batches: &mpsc::Sender<Vec<File>>,
) -> Outcome {
    let (mut outcome, mut batch, mut batch_bytes) = (Outcome::Done, Vec::new(), 0);
    for Input { path, bytes } in inputs {
        let Ok(bytes) = bytes.map_err(|cause| outcome = inputs::complain(&path, cause)) else { continue };
        let size = bytes.len() + options_bytes;
        if batch.len() == BATCH_DOCUMENTS_MAX || (!batch.is_empty() && batch_bytes + size > BATCH_BYTES_MAX) {
            if batches.blocking_send(std::mem::take(&mut batch)).is_err() {
                return Outcome::Failed;
            }
            batch_bytes = 0;
        }
        batch_bytes += size;
        batch.push((path, bytes));
    }
    if !batch.is_empty() && batches.blocking_send(batch).is_err() { Outcome::Failed } else { outcome }
}

impl Options {
    async fn send(&self, mut files: Vec<File>, client: &Client) -> Result<Vec<Answer>> {
        #[derive(Serialize)]
        struct Batch {
            documents: Vec<Publication>,
        }
        #[derive(Deserialize)]
        struct Results {
            results: Vec<Answer>,
        }
        if let Some(large) = files.pop_if(|(_, bytes)| bytes.len() > BATCH_BYTES_MAX) {
            return Ok(vec![self.send_alone(large, client).await?]);
        }
        let batch = Batch { documents: files.into_iter().map(|file| self.publication(file)).collect() };
        let Results { results } =
            client.call(client.request(Method::POST, &["documents", "batch"]).json(&batch)).await?;
        ensure!(results.len() == batch.documents.len(), "the node did not answer for each document");
        Ok(results)
    }

    fn publication(&self, (path, bytes): File) -> Publication {
        let publication =
            self.meta.iter().fold(Publication::new(bytes), |so_far, (key, value)| so_far.meta(key, value));
        let publication = self.replaces.iter().copied().fold(publication, Publication::replaces);
        let publication = self.ttl.map(Into::into).into_iter().fold(publication, Publication::ttl);
        let publication = self.idempotency_key.iter().fold(publication, Publication::idempotency_key);
        inputs::file_name(&path).into_iter().fold(publication, Publication::source)
    }

    async fn send_alone(&self, (path, bytes): File, client: &Client) -> Result<Answer> {
        let mut query: Vec<_> =
            self.meta.iter().map(|(key, value)| (format!("meta.{key}"), value.clone())).collect();
        query.extend(self.replaces.iter().map(|id| ("replaces".into(), id.to_string())));
        query.extend(self.ttl.map(|ttl| ("ttl".into(), ttl.to_string())));
        query.extend(inputs::file_name(&path).map(|name| ("source".into(), name.into())));
        let mut request = client.request(Method::POST, &["documents"]).query(&query).body(bytes);
        if let Some(key) = &self.idempotency_key {
            request = request.header("Idempotency-Key", key.as_bytes());
        }
        match client.call(request).await {
            Ok(receipt) => Ok(Answer::Published(receipt)),
            Err(error) => error.downcast().map(|error| Answer::Refused(Refusal { error })),
        }
    }
}

pub(crate) async fn withdraw(id: DocumentId, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["documents", &id.to_string()])).await?;
    Ok(Outcome::Done)
}
