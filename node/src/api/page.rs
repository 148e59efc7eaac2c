//! The pages of hits that queries and searches give.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use netx_xpath::Scalar;
use serde::{Deserialize, Serialize, Serializer};

use crate::{DocumentId, Error, ErrorCode, Lacked, NodeId, Step, api::period::timestamp};
#[cfg(doc)]
use crate::{Node, Query};

#[cfg(feature = "http")]
pub(crate) const PAGE_HITS_DEFAULT: usize = 100;
const PAGE_HITS_MAX: usize = 10_000;

/// What an XPath gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    Boolean(bool),
    /// A number.
    Number(#[serde(serialize_with = "number")] f64),
    /// A string, or the text of nodes. An element that has others in it is XML.
    Text(String),
}

/// JSON has no infinity, and its readers tell 3 from 3.0.
fn number<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match *number {
        number if !number.is_finite() => serializer.collect_str(&Scalar::Number(number)),
        number if number.fract() == 0.0 && number.abs() < 1e18 => serializer.serialize_i64(number as i64),
        number => serializer.serialize_f64(number),
    }
}

impl Value {
    pub(crate) fn new(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Boolean(truth) => Self::Boolean(truth),
            Scalar::Number(number) => Self::Number(number),
            Scalar::Text(text) => Self::Text(text),
        }
    }

    fn of_cell(mut values: Vec<Scalar>) -> Option<Self> {
        match values.len() {
            0 | 1 => values.pop().map(Self::new),
            _ => Some(Self::Text(Vec::from_iter(values.iter().map(Scalar::to_string)).join("; "))),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(truth) => truth.fmt(f),
            &Self::Number(number) => Scalar::Number(number).fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A part of the answer to a query or a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Page {
    /// The documents that match: by id for a query and best first for a search, unless another order was asked for.
    pub hits: Vec<Hit>,
    /// False if hits may be missing.
    pub complete: bool,
    /// Whose hits those would be: the members that did not answer, or could not decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lacked>,
    /// On how many documents, in the whole answer, an XPath failed or needed too much work. They are left out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unjudged: u64,
    /// The revoked members whose documents match, and are left out unless they are asked for by the member's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Lacked>,
    /// Where the next page starts, if there is more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// How a search found the page, if it was asked to explain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub plan: Option<Vec<Step>>,
}

/// A stored document that matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hit {
    /// What to give [`Node::get`].
    pub id: DocumentId,
    /// The nodes that published these bytes.
    pub publishers: Vec<NodeId>,
    /// When they were last published, or were added to the collection.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub published: Timestamp,
    /// The name of the file that it was published from.
    pub source: Option<String>,
    /// What its publisher said about it.
    pub meta: BTreeMap<String, String>,
    /// The collection that it is in, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection: Option<String>,
    /// In a search, its BM25.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// In a search, some of its plain text around the query's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// One cell for each [`Query::select`]. Several values are joined by `; `.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected: Vec<Option<Value>>,
}

impl Hit {
    pub(crate) fn new(
        netx_search::Hit { id, publishers, published_us, source, meta, collection, excerpt }: netx_search::Hit,
    ) -> Self {
        Self {
            id,
            publishers,
            published: timestamp(published_us),
            source,
            meta,
            collection,
            score: None,
            snippet: Some(excerpt.snippet).filter(|snippet| !snippet.is_empty()),
            selected: excerpt.cells.into_iter().map(Value::of_cell).collect(),
        }
    }
}

pub(crate) fn check_limit(limit: usize) -> Result<(), Error> {
    if (1..=PAGE_HITS_MAX).contains(&limit) {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::BadRequest,
        format!("the limit is {limit}, and must be from 1 to {PAGE_HITS_MAX}"),
    ))
}
