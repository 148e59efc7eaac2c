//! Publishing from a source for as long as the command runs, through failures of the source and of the node.

pub(crate) mod batch;
pub(crate) mod feed;
pub(crate) mod receipts;
pub(crate) mod records;
pub(crate) mod watch;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use netx::{DocumentId, ErrorCode};
use tokio::time::sleep;

use crate::{
    Common,
    client::Client,
    output::{Outcome, Output, say},
    signals::StopSignals,
    sources::receipts::even_if_unread,
};

pub(crate) trait Source {
    /// Publishes what is new. After an error, the next round tries that again.
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome>;

    fn pause(&self) -> Duration;

    /// Whether something has been seen that a later round will take.
    fn is_waiting(&self) -> bool {
        false
    }
}

/// The source has ended for good, so there is no sense in trying again.
#[derive(Debug, thiserror::Error)]
#[error("it answered 410 Gone")]
pub(crate) struct Gone;

/// Where a source keeps what it has published: in the data folder, under the hash of what names it.
pub(crate) fn state_file(folder: &Path, kind: &str, name: &[u8]) -> Result<PathBuf> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder.join(format!("{kind}-{:.32}", DocumentId::of(name))))
}

/// Whether the node refused a document for a cause that is not in the document, and so may pass.
pub(crate) fn is_passing(error: &anyhow::Error) -> bool {
    // One that is beyond the node's rights must not hold up the rest.
    let is_in_document = |error: &netx::Error| match error.code() {
        ErrorCode::NotPermitted => error.is_beyond_filter(),
        code => matches!(code, ErrorCode::BadDocument | ErrorCode::LimitExceeded),
    };
    error.downcast_ref().is_some_and(|error| !is_in_document(error))
}

pub(crate) async fn poll(
    mut source: impl Source,
    once: bool,
    common: &Common,
    out: &mut Output,
) -> Result<Outcome> {
    let mut signals = StopSignals::listen()?;
    let mut client = Client::find(common)?;
    let polling = async {
        let mut outcome = Outcome::Done;
        let mut last_complaint = None;
        loop {
            let round = source.round(&client, out).await;
            even_if_unread(out.flush())?;
            match round {
                Ok(one) => (outcome, last_complaint) = (outcome.max(one), None),
                Err(error) if once || error.is::<Gone>() => return Err(error),
                Err(error) => {
                    let complaint = format!("{error:#}");
                    if last_complaint.replace(complaint.clone()) != Some(complaint.clone()) {
                        say!("netx: {complaint}; this is tried again");
                    }
                    // The node may be back on another port.
                    client = Client::find(common).unwrap_or(client);
                }
            }
            if once && !source.is_waiting() {
                return Ok(outcome);
            }
            sleep(source.pause()).await;
        }
    };
    // Idempotency keys make it safe to stop anywhere.
    tokio::select! {
        outcome = polling => outcome,
        () = signals.next() => {
            if once {
                say!("netx: interrupted; run the same command for the rest");
            }
            Ok(if once { Outcome::Incomplete } else { Outcome::Done })
        }
    }
}
