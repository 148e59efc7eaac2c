//! `netx search`.

use anyhow::{Result, ensure};
use clap::Args;
use reqwest::Method;

use crate::{
    client::Client,
    commands::paging::{Paging, page_through},
    filters::Dialect,
    output::{Outcome, Output},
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
    let query = options.query.join(" ");
    let filter = filter.map(|filter| filter.to_json().to_string());
    let request = |is_first| {
        let request = client.request(Method::GET, &["search"]).query(&[("q", &query)]);
        request.query(&[("xpath", &filter)]).query(&[("explain", options.explain && is_first)])
    };
    page_through(&options.paging, client, out, request).await
}
