//! `netx match`: a node's signatures, index and evaluator, run on files.

use std::{borrow::Cow, ffi::OsString, path::PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use netx::internal::context_now;
use netx_signature::{Matcher, Verdict};
use netx_xpath::{Document, Filter, FilterSource};
use serde::Serialize;

use crate::{
    commands::limits::LimitOptions,
    filters::Dialect,
    inputs,
    inputs::{FileOptions, Input},
    output::{Outcome, Output, say},
};

#[derive(Args)]
#[command(
    override_usage = "netx match [OPTIONS] XPATH PATH...\n       netx match [OPTIONS] -f FILTERS PATH..."
)]
pub(crate) struct Options {
    /// The XPath, unless -f is given; then files, folders (every *.xml below) or - for standard input
    #[arg(value_name = "XPATH|PATH", required = true)]
    words: Vec<OsString>,
    /// A Windows QueryList, or a file with one filter a line, bare or JSON
    #[arg(short, long)]
    filters: Option<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    files: FileOptions,
    #[command(flatten)]
    limits: LimitOptions,
}

#[derive(Serialize)]
struct Row<'a> {
    path: Cow<'a, str>,
    matches: Vec<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrun: Vec<u32>,
}

pub(crate) fn run(options: Options, out: &mut Output) -> Result<Outcome> {
    let limits = options.limits.limits();
    let mut words = options.words.into_iter();
    let mut matcher = Matcher::default();
    let mut insert = |line: usize, source: FilterSource| {
        matcher.insert(
            u32::try_from(line).context("the file has too many lines")?,
            Filter::compile(&source, &limits)?,
        );
        Ok(())
    };
    if let Some(file) = &options.filters {
        options.dialect.read(file, insert)?;
    } else {
        let xpath = words.next().unwrap_or_default();
        insert(1, options.dialect.parse(xpath.to_str().context("the XPath is not UTF-8")?)?)?;
    }
    let paths: Vec<_> = words.map(PathBuf::from).collect();
    ensure!(!paths.is_empty(), "after the XPath, name a file, a folder, or - for standard input");

    let context = context_now(&limits);
    let mut outcome = Outcome::NoMatch;
    for Input { path, bytes } in options.files.read_all(paths, limits.document_bytes_max) {
        let verdicts =
            match bytes.and_then(|bytes| Ok(matcher.matches(&Document::parse(&bytes, &limits)?, &context))) {
                Ok(verdicts) => verdicts,
                Err(cause) => {
                    outcome = inputs::complain(&path, cause);
                    continue;
                }
            };
        let lines = |wanted| {
            verdicts.iter().filter(|(_, verdict)| *verdict == wanted).map(|&(line, _)| line).collect()
        };
        let row = Row {
            path: path.to_string_lossy(),
            matches: lines(Verdict::Match),
            overrun: lines(Verdict::Overrun),
        };
        for line in &row.overrun {
            let path = inputs::shown(&path);
            let work_max = limits.work_max;
            say!("netx: {path}: filter {line} is undecided at the limit of {work_max} (work_max)");
            outcome = outcome.max(Outcome::Incomplete);
        }
        if !row.matches.is_empty() {
            outcome = outcome.max(Outcome::Done);
        }
        if out.json {
            out.object(&row)?;
        } else if !row.matches.is_empty() {
            out.line(inputs::shown(&path))?;
        }
    }
    // The process is about to end, and freeing a million filters one by one would take a while.
    std::mem::forget(matcher);
    Ok(outcome)
}
