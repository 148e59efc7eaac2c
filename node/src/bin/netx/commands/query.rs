//! `netx query` and `netx get`.

use anyhow::Result;
use clap::Args;
use reqwest::Method;

use crate::{
    client::{Client, names::DocumentName},
    commands::answers::{Answer, Question},
    filters::Dialect,
    output::{Outcome, Output},
};

#[derive(Args)]
pub(crate) struct Options {
    /// The filter
    xpath: String,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    answer: Answer,
}

pub(crate) async fn query(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let filter = options.dialect.parse(&options.xpath)?.to_json();
    let request = &|route: &[&str]| client.request(Method::POST, &[&["query"], route].concat()).json(&filter);
    options.answer.print(Question { request, dialect: &options.dialect, explain: false, client }, out).await
}

pub(crate) async fn get(name: DocumentName, client: &Client, out: &mut Output) -> Result<Outcome> {
    out.bytes(&client.document(client.document_id(&name).await?).await?)?;
    Ok(Outcome::Done)
}
