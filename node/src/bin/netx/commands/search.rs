//! `netx search`.

use anyhow::{Result, ensure};
use clap::Args;
use netx::Step;
use reqwest::Method;
use serde_json::json;

use crate::{
    client::Client,
    commands::pull::{Paging, page_through},
    filters::Dialect,
    output::{Outcome, Output, printable, say},
};

#[derive(Args)]
pub(crate) struct Options {
    /// Words that must all occur, with OR, parentheses, -word and "phrases". Quote it if it has a -word
    #[arg(required = true)]
    query: Vec<String>,
    /// Keep only the hits that match this filter
    #[arg(long)]
    xpath: Option<String>,
    /// Show on standard error how the first page was found
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    dialect: Dialect,
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    ensure!(options.xpath.is_some() || !options.dialect.is_given(), "--ns and --strict need --xpath");
    let filter = options.xpath.as_ref().map(|xpath| options.dialect.parse(xpath)).transpose()?;
    let (query, filter) = (options.query.join(" "), filter.map(|filter| filter.to_json().to_string()));
    let request = |is_first| {
        let request = client.request(Method::GET, &["search"]).query(&[("q", &query)]);
        request.query(&[("xpath", &filter)]).query(&[("explain", options.explain && is_first)])
    };
    page_through(&options.paging, client, out, request).await
}

pub(crate) fn show_plan(plan: &[Step], as_json: bool) {
    if as_json {
        return say!("{}", json!({ "plan": plan }));
    }
    let width = plan.iter().map(|step| step.word.chars().count()).fold("word".len(), usize::max);
    let row = |[word, estimate, documents, method, bits, bytes, whole, holder]: [&str; 8]| {
        say!(
            "{word:width$}  {estimate:>8}  {documents:>9}  {method:9}  {bits:>11}  {bytes:>10}  {whole:>10}  {holder}"
        );
    };
    row(["word", "estimate", "documents", "method", "filter bits", "bytes sent", "whole list", "holder"]);
    for step in plan {
        let shown = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
        row([
            &printable(&step.word),
            &shown(step.estimate),
            &step.documents.to_string(),
            &printable(&step.method),
            &shown(Some(step.filter_bits).filter(|&bits| bits > 0)),
            &step.bytes.to_string(),
            &step.whole_list_bytes.to_string(),
            &format!("{:.8}{}", step.holder, if step.entered { ", entered now" } else { "" }),
        ]);
    }
    let sum = |bytes: fn(&Step) -> u64| plan.iter().map(bytes).fold(0, u64::saturating_add);
    say!(
        "{} bytes sent, against {} for whole lists",
        sum(|step| step.bytes),
        sum(|step| step.whole_list_bytes)
    );
}
