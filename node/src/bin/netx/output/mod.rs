//! Data on standard output, everything else on standard error, and the exit status.

#[cfg(target_os = "linux")]
mod pipe;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod terminal;

use std::{
    borrow::Cow,
    cell::RefCell,
    fmt::{self, Display},
    io::{self, BufWriter, IsTerminal, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use netx::ErrorCode;
use serde::Serialize;

/// `eprintln!`, less its panic when nobody is listening. A source that runs within a node says it to the log.
macro_rules! say {
    ($($words:tt)*) => {
        $crate::output::tell(format_args!($($words)*))
    };
}
pub(crate) use say;

thread_local! {
    /// On the thread of such a source: its name, and the last thing that it has said.
    pub(crate) static SOURCE: RefCell<Option<(String, Option<String>)>> = const { RefCell::new(None) };
}

pub(crate) fn tell(words: fmt::Arguments) {
    SOURCE.with_borrow_mut(|source| match source {
        Some((name, said)) => {
            let words = said.insert(words.to_string().trim_start_matches("netx: ").into());
            tracing::warn!(source = name, "{words}");
        }
        None => drop(writeln!(io::stderr(), "{words}")),
    });
}

/// How a command ended. Of two, the greater is the one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    NoMatch,
    Done,
    Incomplete,
    Failed,
}

impl Outcome {
    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        if code_of(error) == Some(ErrorCode::Unreachable) { Self::Incomplete } else { Self::Failed }
    }
}

/// The node's code for an error, if it was the node that refused.
pub(crate) fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref().map(netx::Error::code)
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        Self::from(match outcome {
            Outcome::Done => 0,
            Outcome::NoMatch => 1,
            Outcome::Failed => 2,
            Outcome::Incomplete => 3,
        })
    }
}

/// Whoever read standard output has had enough, as `head` does. That is nothing to complain of.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub(crate) struct Closed;

pub(crate) struct Output {
    stdout: BufWriter<Box<dyn Write>>,
    on_terminal: bool,
    #[cfg(target_os = "linux")]
    pipe: Option<pipe::Pipe>,
    pub(crate) json: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self {
            stdout: BufWriter::new(Box::new(io::stdout())),
            on_terminal: io::stdout().is_terminal(),
            #[cfg(target_os = "linux")]
            pipe: None,
            json,
        }
    }

    /// One that prints nothing.
    pub(crate) fn discarding() -> Self {
        Self { stdout: BufWriter::new(Box::new(io::sink())), ..Self::new(false) }
    }

    /// From now on, what is written to a pipe counts as taken only once it has been read.
    pub(crate) fn watch_reader(&mut self) {
        #[cfg(target_os = "linux")]
        {
            self.pipe = pipe::Pipe::of_standard_output();
        }
    }

    pub(crate) fn is_watched(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.pipe.is_some() {
            return true;
        }
        false
    }

    /// Whether all that was flushed has been taken. It blocks for at most `patience`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(crate) fn is_taken(&self, patience: Duration) -> Result<bool> {
        #[cfg(target_os = "linux")]
        if let Some(pipe) = &self.pipe {
            return pipe.is_drained(patience);
        }
        Ok(true)
    }

    pub(crate) fn line(&mut self, text: impl Display) -> Result<()> {
        written(writeln!(self.stdout, "{text}"))?;
        if self.on_terminal { self.flush() } else { Ok(()) }
    }

    pub(crate) fn object(&mut self, value: &impl Serialize) -> Result<()> {
        written(serde_json::to_writer(&mut self.stdout, value).map_err(io::Error::from))?;
        self.line("")
    }

    /// One result, in the form that was asked for.
    pub(crate) fn either(&mut self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { self.object(value) } else { self.line(text) }
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        written(self.stdout.write_all(bytes))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        written(self.stdout.flush())
    }
}

fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        _ => outcome.context("cannot write to standard output"),
    }
}

/// A name from a disk or a peer, with its control characters escaped: one line, and no orders to a terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A member's label, or nothing if it has none.
pub(crate) fn label(label: &Option<String>, is_verified: bool) -> String {
    let doubt = if is_verified { "" } else { " (unverified)" };
    label.as_deref().map(|label| format!("{}{doubt}", printable(label))).unwrap_or_default()
}

/// `1 document`, `2 documents`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Each on a line of its own, to follow a colon.
pub(crate) fn members<'a>(members: impl IntoIterator<Item = &'a netx::Lacked>) -> String {
    members.into_iter().map(|member| format!("\n  {}", printable(&member.to_string()))).collect()
}

/// How long ago, in its largest unit.
pub(crate) fn age(time: jiff::Timestamp) -> String {
    let seconds = jiff::Timestamp::now().duration_since(time).as_secs().max(0);
    let (unit, name) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|&(unit, _)| seconds >= 2 * unit)
        .unwrap_or((1, "s"));
    format!("{}{name} ago", seconds / unit)
}
