//! What a subscription asks for.

use std::collections::BTreeSet;

use netx_schemas::{NodeId, delivery::Conditions, pull::Moment};
use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

/// What a subscription asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscribeOptions {
    /// Which documents.
    pub filter: FilterSource,
    /// What it asks of their publications.
    pub conditions: Conditions,
    /// The only nodes and organisations that it accepts, and that can read its filter, if it names any.
    pub from: BTreeSet<NodeId>,
    /// Also those already stored that were published since then.
    pub since: Option<Moment>,
    /// Leaves out bytes that it has had within the retention period.
    pub distinct: bool,
    /// Leaves out what no longer stands when it is read.
    pub current: bool,
    /// Stores its documents here too, for others to pull.
    pub keep: bool,
    /// Anyone who reaches this node may read its feed.
    pub public: bool,
    /// What gives a document its title there.
    pub title: Option<FilterSource>,
    /// It is removed when the node next starts.
    pub ephemeral: bool,
}

impl<F: Into<FilterSource>> From<F> for SubscribeOptions {
    fn from(filter: F) -> Self {
        Self {
            filter: filter.into(),
            conditions: Conditions::default(),
            from: BTreeSet::new(),
            since: None,
            distinct: false,
            current: false,
            keep: false,
            public: false,
            title: None,
            ephemeral: false,
        }
    }
}
