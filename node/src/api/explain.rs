//! Trying a filter on a document, without publishing it.

use jiff::Timestamp;
use netx_xpath::{Context, Document, Limits, Undecided};
use serde::{Deserialize, Serialize};

use crate::{Error, Filter};

/// What a filter needs, and how a document fares. Its sentences are for people, and may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// What a document must have in order to match, and any advice on the filter.
    pub needs: String,
    /// Whether the document matches, if one was given.
    pub matches: Option<bool>,
    /// If it does not: lines that lead to the first step that selects nothing, each indented under its cause.
    pub reasons: Vec<String>,
}

/// Without a publication, `timediff()` counts from now.
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub fn context_now(limits: &Limits) -> Context {
    Context::at(Timestamp::now().as_millisecond(), limits.work_max)
}

/// What a filter needs with any advice on it, and how a document fares if there is one.
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub fn analyse(
    filter: &netx_xpath::Filter,
    document: Option<&Document>,
    limits: &Limits,
) -> (String, Result<Option<netx_xpath::Explanation>, Undecided>) {
    let outcome = document.map(|document| netx_xpath::explain(filter, document, &context_now(limits)));
    let advice = netx_xpath::advice(filter, document, &context_now(limits));
    ([vec![netx_signature::describe(filter)], advice].concat().join("\n\n"), outcome.transpose())
}

/// This blocks.
pub(crate) fn explain(filter: &Filter, xml: Option<&[u8]>, limits: &Limits) -> Result<Explanation, Error> {
    let filter = netx_xpath::Filter::compile(&filter.0, limits)?;
    let document = xml.map(|xml| Document::parse(xml, limits)).transpose()?;
    let (needs, outcome) = analyse(&filter, document.as_ref(), limits);
    let (matches, reasons) = outcome?.map(|it| (it.matches, it.reasons)).unzip();
    Ok(Explanation { needs, matches, reasons: reasons.unwrap_or_default() })
}
