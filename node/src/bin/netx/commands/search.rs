//! `netx search`.

use anyhow::{Result, ensure};
use clap::Args;
use reqwest::Method;

use crate::{
    client::Client,
    commands::answers::{Answer, Question},
    filters::Dialect,
    output::{Outcome, Output},
};

#[derive(Args)]
pub(crate) struct Options {
    /// Words that must all occur, with OR, parentheses, -word, word* and "phrases". Quote it if it has a -word
    #[arg(required = true)]
    query: Vec<String>,
    /// Keep only the hits that match this filter
    #[arg(long)]
    xpath: Option<String>,
    /// Look for the words only within the nodes that this XPath selects
    #[arg(long = "in", value_name = "XPATH")]
    within: Option<String>,
    /// Find a word's other forms in this language too, such as english or de
    #[arg(long, value_name = "LANGUAGE")]
    stem: Option<String>,
    /// Show on standard error how the first page was found
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    answer: Answer,
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let Options { query, xpath, within, stem, explain, dialect, answer } = options;
    let xpaths =
        dialect.parameters(xpath.iter().map(|it| ("xpath", it)).chain(within.iter().map(|it| ("in", it))))?;
    ensure!(
        !xpaths.is_empty() || answer.has_xpaths() || !dialect.is_given(),
        "--ns and --strict need --xpath, or another XPath"
    );
    let request = &|route: &[&str]| {
        let request =
            client.request(Method::GET, &[&["search"], route].concat()).query(&[("q", query.join(" "))]);
        request.query(&xpaths).query(&[("stem", &stem)])
    };
    answer.print(Question { request, dialect: &dialect, explain, client }, out).await
}
