//! Publishing from a source for as long as the command runs, through failures of the source and of the node.

pub(crate) mod batch;
pub(crate) mod feed;
pub(crate) mod hosted;
pub(crate) mod receipts;
pub(crate) mod records;
pub(crate) mod watch;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use netx::{DocumentId, ErrorCode, internal::SourceReport};
use tokio::time::sleep;

use crate::{
    Common,
    client::Client,
    output::{Outcome, Output, SOURCE, say},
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

/// For how long a source is polled.
pub(crate) enum Polling<'a> {
    Once,
    UntilSignal,
    /// For as long as the node runs that is told of each round.
    Hosted(&'a SourceReport),
}

pub(crate) async fn poll(
    source: impl Source,
    polling: Polling<'_>,
    common: &Common,
    out: &mut Output,
) -> Result<Outcome> {
    let once = match polling {
        Polling::Hosted(report) => {
            return rounds(source, false, common, out, |outcome| report.note(outcome)).await;
        }
        _ => matches!(polling, Polling::Once),
    };
    let mut signals = StopSignals::listen()?;
    // Idempotency keys make it safe to stop anywhere.
    tokio::select! {
        outcome = rounds(source, once, common, out, drop) => outcome,
        () = signals.next() => {
            if once {
                say!("netx: interrupted; run the same command for the rest");
            }
            Ok(if once { Outcome::Incomplete } else { Outcome::Done })
        }
    }
}

async fn rounds(
    mut source: impl Source,
    once: bool,
    common: &Common,
    out: &mut Output,
    report: impl Fn(Result<(), String>),
) -> Result<Outcome> {
    let mut client = Client::find(common)?;
    let mut outcome = Outcome::Done;
    let mut last_complaint = None;
    loop {
        let round = source.round(&client, out).await;
        even_if_unread(out.flush())?;
        match round {
            Ok(one) => {
                (outcome, last_complaint) = (outcome.max(one), None);
                let said = || SOURCE.with_borrow(|source| source.as_ref().and_then(|(_, said)| said.clone()));
                report(if one == Outcome::Done {
                    Ok(())
                } else {
                    Err(said().unwrap_or_else(|| "a link is still failing".into()))
                });
            }
            Err(error) if once || error.is::<Gone>() => return Err(error),
            Err(error) => {
                let complaint = format!("{error:#}");
                if last_complaint.as_ref() != Some(&complaint) {
                    say!("netx: {complaint}; this is tried again");
                }
                report(Err(last_complaint.insert(complaint).clone()));
                // The node may be back on another port.
                client = Client::find(common).unwrap_or(client);
            }
        }
        if once && !source.is_waiting() {
            return Ok(outcome);
        }
        sleep(source.pause()).await;
    }
}
