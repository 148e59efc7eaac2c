//! Trying a filter on a document, without publishing it.

use jiff::Timestamp;
use netx_xpath::Context;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Filter, Node, api::node::blocking};

/// What a filter needs, and how a document fares. Its sentences are for people, and may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// What a document must have in order to match.
    pub needs: String,
    /// Whether the document matches, if one was given.
    pub matches: Option<bool>,
    /// If it does not: lines that lead to the first step that selects nothing, each indented under its cause.
    pub reasons: Vec<String>,
}

impl Node {
    /// Says what a filter needs and, for a document, whether it matches or why not.
    pub async fn explain(&self, filter: impl Into<Filter>, xml: Option<&[u8]>) -> Result<Explanation, Error> {
        let (source, xml, limits) = (filter.into().0, xml.map(<[u8]>::to_vec), self.0.limits);
        let explain = move || {
            let filter = netx_xpath::Filter::compile(&source, &limits)?;
            let context =
                Context { published_ms: Timestamp::now().as_millisecond(), work_max: limits.work_max };
            let document = xml.map(|xml| netx_xpath::Document::parse(&xml, &limits)).transpose()?;
            let verdict =
                document.map(|document| netx_xpath::explain(&filter, &document, &context)).transpose();
            let verdict = verdict.map_err(|overrun| Error::new(ErrorCode::LimitExceeded, overrun))?;
            let (matches, reasons) = verdict.map(|verdict| (verdict.matches, verdict.reasons)).unzip();
            Ok(Explanation {
                needs: netx_signature::describe(&filter),
                matches,
                reasons: reasons.unwrap_or_default(),
            })
        };
        self.while_running(blocking(explain)).await
    }
}
