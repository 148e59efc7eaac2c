//! What `netx sub` does with an event: print it, save it, or run a command on it.

use std::{
    num::NonZeroU32,
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use data_encoding::BASE64;
use netx::{
    Event, GapReason,
    internal::{Backoff, context_now},
};
use netx_xpath::{Document, Filter, FilterSource, Limits};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::{io::AsyncWriteExt, process::Command, time::sleep};

use crate::{
    files::save,
    filters::Dialect,
    output::{Output, printable, say},
};

const ATTEMPTS_DEFAULT: NonZeroU32 = NonZeroU32::new(5).unwrap();

/// The fields of an event that a command gets as `NETX_EVENT_*`.
const DETAILS: [&str; 12] = [
    "attempt",
    "type",
    "seq",
    "id",
    "publisher",
    "published",
    "late",
    "source",
    "meta",
    "replaces",
    "expires",
    "file",
];

#[derive(Args, Default)]
#[command(next_help_heading = "Handlers")]
pub(crate) struct HandlerOptions {
    /// Print just these parts of each document (repeatable)
    #[arg(long, value_name = "XPATH", conflicts_with_all = ["detach", "webhook"])]
    pub(crate) select: Vec<String>,
    /// Save each document in this folder, as ID.xml
    #[arg(long, value_name = "DIR", conflicts_with_all = ["detach", "webhook"])]
    pub(crate) save: Option<PathBuf>,
    /// Run this shell command for each document, which is on its standard input; see NETX_EVENT_*
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["detach", "webhook"])]
    pub(crate) exec: Option<String>,
    /// Run it for withdrawals too, with nothing on its standard input and NETX_EVENT_TYPE=withdrawn
    #[arg(long, requires = "exec")]
    pub(crate) withdrawals: bool,
    /// Have the node post each event to this URL from now on, and print the signing secret; '' ends that
    #[arg(long, value_name = "URL", requires = "name", conflicts_with_all = ["count", "aside"])]
    pub(crate) webhook: Option<String>,
    /// The secret to sign with: whsec_ and then base64 [default: the present one, or a new one]
    #[arg(long, value_name = "SECRET", env = "NETX_WEBHOOK_SECRET", hide_env_values = true)]
    pub(crate) webhook_secret: Option<String>,
    /// How often an event may fail before it is set aside [default: 5 for --exec, 10 for --webhook]
    #[arg(long, value_name = "N")]
    pub(crate) attempts: Option<NonZeroU32>,
}

/// All of an event that plain printing needs.
#[derive(Deserialize)]
struct Text {
    xml: Option<String>,
}

pub(crate) struct Handler<'a> {
    options: &'a HandlerOptions,
    selection: Option<Filter>,
}

/// The node has applied its own limits to what it delivers.
fn limits() -> Limits {
    Limits { document_bytes_max: usize::MAX, depth_max: usize::MAX, ..Limits::default() }
}

impl<'a> Handler<'a> {
    pub(crate) fn new(options: &'a HandlerOptions, dialect: &Dialect) -> Result<Self> {
        let parts = options.select.iter().map(|xpath| dialect.parse(xpath)).collect::<Result<Vec<_>>>()?;
        let source = FilterSource { any: parts.into_iter().flat_map(|part| part.any).collect() };
        let selection = (!source.any.is_empty()).then(|| Filter::compile(&source, &limits())).transpose();
        if let Some(folder) = &options.save {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        }
        Ok(Self { options, selection: selection.context("in --select")? })
    }

    /// Whether handling an event again could be noticed, so that each is to be acknowledged at once.
    pub(crate) fn acts(&self) -> bool {
        self.options.exec.is_some()
    }

    pub(crate) fn attempts(&self) -> NonZeroU32 {
        self.options.attempts.unwrap_or(ATTEMPTS_DEFAULT)
    }

    /// The outer error would meet any event alike, such as a full disk. The inner one is this event's.
    pub(crate) async fn handle(&self, line: &str, out: &mut Output) -> Result<Result<(), String>> {
        let job = match self.prepare(line, out)? {
            Step::Ended(outcome) => return Ok(outcome),
            Step::Run(job) => job,
        };
        let mut backoff = Backoff::default();
        for _ in 1..self.attempts().get() {
            let Err(failure) = job.run().await? else { return Ok(Ok(())) };
            let pause = backoff.next_pause();
            say!("netx: {failure}; it runs again in {pause:?}");
            sleep(pause).await;
        }
        job.run().await
    }

    /// Does all for an event but running a command.
    pub(crate) fn prepare(&self, line: &str, out: &mut Output) -> Result<Step<'a>> {
        if !self.acts() && self.selection.is_none() && self.options.save.is_none() {
            if out.json {
                return out.line(line).map(|()| Step::Ended(Ok(())));
            }
            if let Text { xml: Some(xml) } = serde_json::from_str(line)? {
                return out.line(xml.trim()).map(|()| Step::Ended(Ok(())));
            }
        }
        let mut event: Map<String, Value> = serde_json::from_str(line)?;
        let Some(Value::String(xml)) = event.get("xml").cloned() else {
            if out.json || self.options.withdrawals && event["type"] == "withdrawn" {
                return self.pass_on(out.json.then(|| line.into()).as_slice(), event, out);
            }
            say!("netx: {}", serde_json::from_str(line).ok().and_then(in_words).as_deref().unwrap_or(line));
            return Ok(Step::Ended(Ok(())));
        };
        let mut lines = vec![xml.trim().to_owned()];
        if let Some((folder, Value::String(exact))) = self.options.save.as_ref().zip(event.remove("base64")) {
            let path = save(folder, &BASE64.decode(exact.as_bytes())?)?.to_string_lossy().into_owned();
            lines = if self.acts() { lines } else { vec![printable(&path).into()] };
            event.insert("file".into(), path.into());
        }
        if let Some(selection) = &self.selection {
            let document = Document::parse(xml.as_bytes(), &limits())?;
            match netx_xpath::select(selection, &document, &context_now(&limits())) {
                Ok(parts) => lines = parts,
                Err(cause) => return Ok(Step::Ended(Err(format!("in --select: {cause}")))),
            }
            event.remove("xml");
            event.insert("selected".into(), lines.clone().into());
        }
        if out.json {
            lines = vec![serde_json::to_string(&event)?];
        }
        self.pass_on(&lines, event, out)
    }

    /// A command reads what would have been printed.
    fn pass_on(&self, lines: &[String], event: Map<String, Value>, out: &mut Output) -> Result<Step<'a>> {
        match &self.options.exec {
            Some(command) => Ok(Step::Run(Job {
                command,
                input: lines.iter().flat_map(|line| [line, "\n"]).collect(),
                event,
            })),
            None => lines.iter().try_for_each(|line| out.line(line)).map(|()| Step::Ended(Ok(()))),
        }
    }
}

pub(crate) enum Step<'a> {
    Ended(Result<(), String>),
    Run(Job<'a>),
}

/// A command, with the event that it is to be run for.
pub(crate) struct Job<'a> {
    command: &'a str,
    input: String,
    event: Map<String, Value>,
}

impl Job<'_> {
    /// One attempt. The errors are as [`Handler::handle`]'s.
    pub(crate) async fn run(&self) -> Result<Result<(), String>> {
        match run(self.command, &self.input, &self.event).await {
            Ok(status) if status.success() => Ok(Ok(())),
            Ok(status) if matches!(status.code(), Some(126 | 127)) => {
                bail!("the shell cannot run the command; the event stays unhandled")
            }
            Ok(status) => Ok(Err(format!("the command ended with {status}"))),
            Err(cause) if cause.kind() == std::io::ErrorKind::ArgumentListTooLong => {
                Ok(Err(cause.to_string()))
            }
            Err(cause) => bail!("cannot run the command: {cause}"),
        }
    }
}

/// The shell gets only the user's own words. Nothing of the event is ever a part of them.
async fn run(command: &str, input: &str, event: &Map<String, Value>) -> std::io::Result<ExitStatus> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let details = DETAILS.map(|field| {
        let value = match event.get(field) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => printable(text).into(),
            Some(other) => other.to_string(),
        };
        (format!("NETX_EVENT_{}", field.to_uppercase()), value)
    });
    let mut child = Command::new(shell).args([flag, command]).envs(details).stdin(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().expect("it was asked for");
    // A command need not read its input.
    let feeding = async move { stdin.write_all(input.as_bytes()).await.ok() };
    tokio::join!(feeding, child.wait()).1
}

fn in_words(notice: Event) -> Option<String> {
    Some(match notice {
        Event::Withdrawn { id, publisher, .. } => format!("node {publisher:.8} withdrew {id}"),
        Event::Overrun { id, .. } => {
            format!(
                "the filter failed or ran out of work on {id}, which may or may not match; `netx explain` on it says why"
            )
        }
        Event::Gap { publisher, reason, .. } => {
            let cause = match reason {
                GapReason::Retention => "the retention period ended before they were collected",
                GapReason::MailboxFull => {
                    "the mailbox was full; they still come if the publisher is reached in time"
                }
                GapReason::Absence => "this node was away for longer than the retention period",
                GapReason::Damage => "a data folder was damaged",
                GapReason::TooLarge => "one is past this node's --document-bytes-max",
                _ => return None,
            };
            let whose = publisher.map(|publisher| format!(" from node {publisher:.8}")).unwrap_or_default();
            format!("documents{whose} may be missing: {cause}")
        }
        _ => return None,
    })
}
