//! Printing what has been published.

use std::borrow::Cow;

use anyhow::Result;
use netx::Receipt;
use serde::Serialize;

use crate::{
    inputs,
    output::{Closed, Output},
    sources::records::Origin,
};

pub(crate) fn show(origin: &Origin, receipt: &Receipt, out: &mut Output) -> Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        path: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<u64>,
        #[serde(flatten)]
        receipt: &'a Receipt,
    }
    let shown = inputs::shown(&origin.path);
    let line_suffix = origin.line.map(|line| format!(":{line}")).unwrap_or_default();
    let text = format_args!("{}  matched {}  {shown}{line_suffix}", receipt.id, receipt.matched);
    even_if_unread(out.either(&Row { path: origin.path.to_string_lossy(), line: origin.line, receipt }, text))
}

/// The job is to publish, so `netx pub DIR | head -1` still publishes everything.
pub(crate) fn even_if_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}
