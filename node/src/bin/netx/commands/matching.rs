//! `netx match`: a node's signatures, index and evaluator, run on files.

use std::{borrow::Cow, collections::BTreeMap, ffi::OsString, num::NonZeroU32, path::PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Args;
use netx::{DocumentId, internal::context_now};
use netx_signature::{Matcher, Verdict};
use netx_xpath::{Document, Filter, FilterSource, Undecided};
use serde::Serialize;
use serde_json::json;

use crate::{
    client::handlers::{Handler, HandlerOptions},
    commands::limits::LimitOptions,
    filters::Dialect,
    inputs,
    inputs::{FileOptions, Input},
    output::{Outcome, Output, printable, say},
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
    /// Print just these parts of each file that matches (repeatable)
    #[arg(long, value_name = "XPATH")]
    select: Vec<String>,
    /// Run this shell command once for each file that matches, as `netx sub` would
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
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

pub(crate) async fn run(options: Options, out: &mut Output) -> Result<Outcome> {
    let limits = options.limits.limits();
    let mut words = options.words.into_iter();
    let is_trial = options.exec.is_some() || !options.select.is_empty();
    let handling = HandlerOptions {
        select: options.select,
        exec: options.exec,
        attempts: Some(NonZeroU32::MIN),
        ..Default::default()
    };
    let handler = Handler::new(&handling, &options.dialect)?;
    let mut matcher = Matcher::default();
    // Only these are needed again, to say why they fail.
    let mut fallible = BTreeMap::new();
    let mut insert = |line: usize, source: FilterSource| {
        let line = u32::try_from(line).context("the file has too many lines")?;
        let filter = Filter::compile(&source, &limits)?;
        fallible.extend(filter.may_fail().then(|| (line, filter.clone())));
        matcher.insert(line, filter);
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
        let (document, bytes) = match bytes.and_then(|bytes| Ok((Document::parse(&bytes, &limits)?, bytes))) {
            Ok(read) => read,
            Err(cause) => {
                outcome = inputs::complain(&path, cause);
                continue;
            }
        };
        let mut row = Row { path: path.to_string_lossy(), matches: Vec::new(), overrun: Vec::new() };
        for (line, verdict) in matcher.matches(&document, &context) {
            if verdict == Verdict::Match {
                row.matches.push(line);
                continue;
            }
            row.overrun.push(line);
            let failure = fallible
                .get(&line)
                .filter(|_| verdict == Verdict::Failed)
                .and_then(|it| it.matches(&document, &context).err());
            let path = inputs::shown(&path);
            match failure {
                Some(Undecided::Failed(cause)) => {
                    say!("netx: {path}: filter {line} fails: {}", printable(&cause))
                }
                _ => say!(
                    "netx: {path}: filter {line} is undecided at the limit of {} (work_max)",
                    limits.work_max
                ),
            }
            outcome = outcome.max(Outcome::Incomplete);
        }
        if !row.matches.is_empty() {
            outcome = outcome.max(Outcome::Done);
        }
        if is_trial && !row.matches.is_empty() {
            let event = json!({
                "type": "document", "id": DocumentId::of(&bytes), "source": inputs::file_name(&path), "file": row.path,
                "late": false, "meta": {}, "replaces": [], "xml": document.text(),
            });
            if let Err(failure) = handler.handle(&event.to_string(), out).await? {
                outcome = inputs::complain(&path, anyhow!(failure));
            }
        } else if out.json && !is_trial {
            out.object(&row)?;
        } else if !row.matches.is_empty() {
            out.line(inputs::shown(&path))?;
        }
    }
    // The process is about to end, and freeing a million filters one by one would take a while.
    std::mem::forget(matcher);
    Ok(outcome)
}
