//! `netx explain`: what a filter needs, and why a file does or does not match it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use netx::internal::analyse;
use netx_xpath::{Document, Filter};
use serde::Serialize;

use crate::{
    commands::limits::LimitOptions,
    filters::Dialect,
    inputs,
    inputs::FileOptions,
    output::{Outcome, Output, printable, say},
};

#[derive(Args)]
#[command(
    override_usage = "netx explain [OPTIONS] XPATH [FILE]\n       netx explain [OPTIONS] -f FILTERS [FILE]"
)]
pub(crate) struct Options {
    /// The XPath, unless -f is given; then a document to try it on, or - for standard input
    #[arg(value_name = "XPATH|FILE", required_unless_present = "filters")]
    words: Vec<PathBuf>,
    /// A Windows QueryList, or a file with one filter a line, bare or JSON, of which any may match
    #[arg(short, long)]
    filters: Option<PathBuf>,
    /// Also show the factors, the polynomials and the remainder
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    files: FileOptions,
    #[command(flatten)]
    limits: LimitOptions,
}

#[derive(Serialize)]
struct Report<'a> {
    needs: &'a str,
    matches: Option<bool>,
    reasons: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    polynomials: Option<&'a str>,
}

pub(crate) fn run(options: Options, out: &mut Output) -> Result<Outcome> {
    let limits = options.limits.limits();
    let mut words = options.words.iter();
    let source = match &options.filters {
        Some(file) => options.dialect.read_any(file)?,
        None => options
            .dialect
            .parse(words.next().and_then(|it| it.to_str()).context("the XPath is not UTF-8")?)?,
    };
    let filter = Filter::compile(&source, &limits)?;
    let read =
        |path| anyhow::Ok(Document::parse(&options.files.read(path, limits.document_bytes_max)?, &limits)?);
    let document = words.next().map(|path| read(path).with_context(|| inputs::shown(path))).transpose()?;
    ensure!(words.next().is_none(), "one file can be explained at a time");

    let (needs, explanation) = analyse(&filter, document.as_ref(), &limits);
    let polynomials =
        options.verbose.then(|| netx_signature::describe_polynomials(&filter, document.as_ref()));
    let (explanation, outcome) = match explanation {
        Ok(explanation) => (explanation, Outcome::Done),
        Err(cause) => {
            say!("netx: {}", printable(&cause.to_string()));
            (None, Outcome::Incomplete)
        }
    };

    let report = Report {
        needs: &needs,
        matches: explanation.as_ref().map(|explanation| explanation.matches),
        reasons: explanation.as_ref().map_or(&[], |explanation| &explanation.reasons),
        polynomials: polynomials.as_deref(),
    };
    let parts = [Some(needs.clone()), polynomials.clone(), explanation.as_ref().map(ToString::to_string)];
    out.either(&report, parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))?;
    Ok(outcome)
}
