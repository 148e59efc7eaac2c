//! `netx query` and `netx get`.

use anyhow::Result;
use clap::Args;
use netx::DocumentId;
use reqwest::Method;

use crate::{
    client::Client,
    commands::paging::{Paging, page_through},
    filters::Dialect,
    output::{Outcome, Output},
};

#[derive(Args)]
pub(crate) struct Options {
    /// The filter
    xpath: String,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    dialect: Dialect,
}

pub(crate) async fn query(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let filter = options.dialect.parse(&options.xpath)?.to_json();
    page_through(&options.paging, client, out, |_| client.request(Method::POST, &["query"]).json(&filter))
        .await
}

pub(crate) async fn get(id: DocumentId, client: &Client, out: &mut Output) -> Result<Outcome> {
    out.bytes(&client.document(id).await?)?;
    Ok(Outcome::Done)
}
