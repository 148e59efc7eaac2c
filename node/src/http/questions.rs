//! The routes that find and count stored documents, by XPath or by keyword.

use axum::{
    Json,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use serde::Deserialize;

use super::{
    Api,
    request::{
        JsonBody, Nothing, Pairs, Parameters, bad_request, remaining, take_all, take_labels, take_one,
        take_xpath, xpath_in,
    },
};
use crate::{
    Error, Exploration, Filter, Grouping, Moment, Page, Query, Search, api::page::PAGE_HITS_DEFAULT,
    csv_header,
};

fn take_search(pairs: &mut Pairs) -> Result<Query, Error> {
    let mut search =
        Search::new(take_one(pairs, "q")?.ok_or_else(|| bad_request("the parameter \"q\" is missing"))?);
    search = take_xpath(pairs, "xpath")?.into_iter().fold(search, Search::filter);
    search = take_xpath(pairs, "in")?.into_iter().fold(search, Search::words_in);
    Ok(take_one(pairs, "stem")?.into_iter().fold(search, Search::stem).into())
}

/// Takes the parameters that say which documents to look in.
fn scoped(mut query: Query, pairs: &mut Pairs) -> Result<Query, Error> {
    query = take_one(pairs, "collection")?.into_iter().fold(query, Query::collection);
    query = take_labels(pairs, "where.")
        .into_iter()
        .fold(query, |query, (key, value)| query.where_meta(key, value));
    query = take_all(pairs, "from").into_iter().fold(query, Query::only_from);
    let current = take_one(pairs, "current")?.map_or(Ok(false), |text| text.parse());
    query = query
        .current(current.map_err(|cause| bad_request(format!("in the parameter \"current\": {cause}")))?);
    let mut moment = |name| take_one(pairs, name)?.map(|text| text.parse::<Moment>()).transpose();
    query = moment("since")?.into_iter().fold(query, Query::since);
    Ok(moment("until")?.into_iter().fold(query, Query::until))
}

/// What does not fit in the rows is in headers.
fn csv(text: String, is_complete: bool, next: Option<String>) -> Response {
    let kind = [(header::CONTENT_TYPE, "text/csv; charset=utf-8")];
    (kind, [("Netx-Complete", is_complete.to_string())], next.map(|next| [("Netx-Next", next)]), text)
        .into_response()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    limit: Option<usize>,
    after: Option<String>,
    #[serde(default)]
    desc: bool,
    #[serde(default)]
    newest: bool,
    #[serde(default)]
    csv: bool,
    #[serde(default)]
    explain: bool,
}

async fn page(api: &Api, query: Query, mut pairs: Pairs) -> Result<Response, Error> {
    let mut query = scoped(query, &mut pairs)?;
    let columns = take_all(&mut pairs, "select");
    query =
        columns.iter().try_fold(query, |query, text| xpath_in("select", text).map(|it| query.select(it)))?;
    let sort = take_xpath(&mut pairs, "sort")?;
    let paging: Paging = remaining(&pairs)?;
    query = match (sort, paging.desc, paging.newest) {
        (None, false, false) => query,
        (None, false, true) => query.newest(),
        (Some(xpath), false, false) => query.sort(xpath),
        (Some(xpath), true, false) => query.sort_descending(xpath),
        _ => return Err(bad_request("`desc` needs `sort`, and `newest` goes with neither")),
    };
    query.explain = paging.explain;
    let page =
        api.node.query(query, paging.after.as_deref(), paging.limit.unwrap_or(PAGE_HITS_DEFAULT)).await?;
    if !paging.csv {
        return Ok(Json(page).into_response());
    }
    let header = match paging.after {
        Some(_) => String::new(),
        None if columns.is_empty() => csv_header(Page::USUAL_COLUMNS),
        None => csv_header(columns),
    };
    Ok(csv(header + &page.csv(), page.complete, page.next))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Counting {
    #[serde(default)]
    csv: bool,
}

async fn count(api: &Api, query: Query, mut pairs: Pairs) -> Result<Response, Error> {
    let query = scoped(query, &mut pairs)?;
    let mut names = take_all(&mut pairs, "group_by");
    let mut grouping = names
        .iter()
        .try_fold(Grouping::default(), |it, text| xpath_in("group_by", text).map(|by| it.by(by)))?;
    names.push("count".into());
    let measures: [(_, fn(_, Filter) -> _); 3] =
        [("sum", Grouping::sum), ("min", Grouping::min), ("max", Grouping::max)];
    for (name, add) in measures {
        for text in take_all(&mut pairs, name) {
            grouping = add(grouping, xpath_in(name, &text)?);
            names.push(format!("{name}({text})"));
        }
    }
    let options: Counting = remaining(&pairs)?;
    let counts = api.node.count(query, &grouping).await?;
    if !options.csv {
        return Ok(Json(counts).into_response());
    }
    let rows = if names.len() == 1 { format!("{}\r\n", counts.count) } else { counts.csv() };
    Ok(csv(csv_header(names) + &rows, counts.complete, None))
}

pub(super) async fn query(
    State(api): State<Api>,
    Parameters(pairs): Parameters<Pairs>,
    JsonBody(filter): JsonBody<Filter>,
) -> Result<Response, Error> {
    page(&api, filter.into(), pairs).await
}

pub(super) async fn count_query(
    State(api): State<Api>,
    Parameters(pairs): Parameters<Pairs>,
    JsonBody(filter): JsonBody<Filter>,
) -> Result<Response, Error> {
    count(&api, filter.into(), pairs).await
}

pub(super) async fn search(
    State(api): State<Api>,
    Parameters(mut pairs): Parameters<Pairs>,
) -> Result<Response, Error> {
    page(&api, take_search(&mut pairs)?, pairs).await
}

pub(super) async fn count_search(
    State(api): State<Api>,
    Parameters(mut pairs): Parameters<Pairs>,
) -> Result<Response, Error> {
    count(&api, take_search(&mut pairs)?, pairs).await
}

pub(super) async fn explore(
    State(api): State<Api>,
    Parameters(mut pairs): Parameters<Pairs>,
    JsonBody(filter): JsonBody<Filter>,
) -> Result<Json<Exploration>, Error> {
    let query = scoped(filter.into(), &mut pairs)?;
    remaining::<Nothing>(&pairs)?;
    api.node.explore(query).await.map(Json)
}
