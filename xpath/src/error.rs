//! What can go wrong, in words that name the cause and its place.

use std::{fmt::Display, io};

/// Why a document was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DocumentError {
    message: String,
    fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Malformed,
    Truncated,
    Limit,
}

impl DocumentError {
    pub(crate) fn malformed(message: impl Display) -> Self {
        Self { message: message.to_string(), fault: Fault::Malformed }
    }

    pub(crate) fn truncated(message: impl Display) -> Self {
        Self { message: message.to_string(), fault: Fault::Truncated }
    }

    pub(crate) fn limit(message: impl Display) -> Self {
        Self { message: message.to_string(), fault: Fault::Limit }
    }

    /// Places the error just after `before`, the text that precedes it.
    pub(crate) fn after(self, before: &str) -> Self {
        let (line, column) = line_and_column(before);
        self.at(line, column)
    }

    pub(crate) fn at(self, line: usize, column: usize) -> Self {
        Self { message: format!("line {line}, column {column}: {}", self.message), ..self }
    }

    /// Whether the document went past a limit, rather than being malformed.
    pub fn is_limit(&self) -> bool {
        self.fault == Fault::Limit
    }

    /// Whether a stream of records broke off, so that more of it may yet come.
    pub fn is_truncated(&self) -> bool {
        self.fault == Fault::Truncated
    }
}

impl From<io::Error> for DocumentError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::truncated(format_args!("the input ends too soon: {cause}")),
            _ => Self::malformed(format_args!("the rest cannot be read: {cause}")),
        }
    }
}

/// Where the character that follows `before` stands, counting from 1.
pub(crate) fn line_and_column(before: &str) -> (usize, usize) {
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last_line.chars().count() + 1)
}

/// Why a filter was refused. A fault in an XPath takes three lines: the cause, the XPath and a caret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct FilterError {
    message: String,
    limit: bool,
}

impl FilterError {
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self { message: message.to_string(), limit: false }
    }

    pub(crate) fn limit(message: impl Display) -> Self {
        Self { message: message.to_string(), limit: true }
    }

    /// Adds the part of `xpath` around the byte `offset`, with a caret under it.
    pub(crate) fn at(self, xpath: &str, offset: usize) -> Self {
        const REACH: usize = 48;
        let (before, after) = xpath.split_at(offset);
        let column = before.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let mut shown = String::from(if column > REACH { "..." } else { "" });
        shown.extend(before.chars().skip(column.saturating_sub(REACH)).map(printable));
        let indent = " ".repeat(shown.chars().count());
        shown.extend(after.chars().take(REACH).map(printable));
        if after.chars().nth(REACH).is_some() {
            shown.push_str("...");
        }
        let message = format!("{} (at character {})\n  {shown}\n  {indent}^", self.message, column + 1);
        Self { message, ..self }
    }

    /// Whether the filter went past a limit, rather than being invalid.
    pub fn is_limit(&self) -> bool {
        self.limit
    }
}

/// Why it is unknown whether a filter matches a document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecided {
    /// It needed more work than it was allowed.
    #[error("the filter needs more work on this document than the limit allows (work_max)")]
    Overrun,
    /// It met an error, such as a cast that failed.
    #[error("the filter fails on this document: {0}")]
    Failed(String),
}
