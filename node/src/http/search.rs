//! The route that finds documents by keyword.

use axum::{Json, extract::State};
use serde::Deserialize;

use super::{
    Api,
    request::{Scoped, bad_request},
};
use crate::{Error, Filter, Page, Search, api::query::PAGE_HITS_DEFAULT};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    q: String,
    /// A bare XPath, or a filter in JSON, which no XPath begins like.
    xpath: Option<String>,
    limit: Option<usize>,
    after: Option<String>,
    #[serde(default)]
    explain: bool,
}

pub(super) async fn search(
    State(api): State<Api>,
    Scoped(within, options): Scoped<Options>,
) -> Result<Json<Page>, Error> {
    let mut search = Search::new(options.q).explain(options.explain);
    search.within = within;
    if let Some(xpath) = options.xpath {
        search = search.filter(match xpath.trim_start().starts_with('{') {
            true => serde_json::from_str(&xpath)
                .map_err(|cause| bad_request(format!("in the parameter \"xpath\": {cause}")))?,
            false => Filter::new(xpath),
        });
    }
    api.node
        .search(search, options.after.as_deref(), options.limit.unwrap_or(PAGE_HITS_DEFAULT))
        .await
        .map(Json)
}
