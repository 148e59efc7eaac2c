//! How a search found its page.

use netx_schemas::words;
use netx_search::keywords::POSTING_BYTES;
use serde::{Deserialize, Serialize};

use crate::NodeId;

/// What a search did with one word. It is for people to read, and may change with the planner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
#[doc(hidden)]
pub struct Step {
    /// The word, folded.
    pub word: String,
    /// Today one of `whole`, `forward`, `bloom_and`, `bloom_or` and `everyone`.
    pub method: String,
    /// The node that holds its list.
    pub holder: NodeId,
    /// How many documents have it by gossip, if it is among the commonest.
    pub estimate: Option<u64>,
    /// How many documents its list has.
    pub documents: u64,
    /// Whether it entered the overlay's index for this search.
    pub entered: bool,
    /// The size of the Bloom filter that was sent, or zero.
    pub filter_bits: u64,
    /// What crossed the network for it.
    pub bytes: u64,
    /// About what its whole list would have taken.
    pub whole_list_bytes: u64,
}

pub(super) fn step((word, step): (String, words::Step)) -> Step {
    let words::Step { holder, estimate, size, entered, filter_bits, bytes, .. } = step;
    let method = match step.method {
        words::Method::Whole => "whole",
        words::Method::Forward => "forward",
        words::Method::BloomAnd => "bloom_and",
        words::Method::BloomOr => "bloom_or",
        words::Method::Everyone => "everyone",
    };
    let method = method.into();
    let whole_list_bytes = size.saturating_mul(POSTING_BYTES);
    Step { word, method, holder, estimate, documents: size, entered, filter_bits, bytes, whole_list_bytes }
}
