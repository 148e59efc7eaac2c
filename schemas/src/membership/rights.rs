//! What a member may do, and the name that an admin has vouched for.

use std::{collections::BTreeSet, fmt, sync::Arc};

use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

/// Each level of invitation may add a filter. A right that would have more is lost.
const FILTERS_MAX: usize = 16;

/// One thing that a member may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Right {
    /// Subscribe, query, search and get.
    Read,
    /// Publish, correct and withdraw, and add to collections.
    Publish,
    /// Make tickets.
    Invite,
    /// Vouch for labels, and change other members' rights.
    Admin,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Publish => "publish",
            Self::Invite => "invite",
            Self::Admin => "admin",
        })
    }
}

/// All that a member may do. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    /// Its rights.
    pub may: BTreeSet<Right>,
    /// What it publishes must match all of these.
    pub publishes: Vec<Arc<FilterSource>>,
    /// And what it reads, all of these.
    pub reads: Vec<Arc<FilterSource>>,
}

impl Rights {
    /// Those of a ticket that names none.
    pub fn plain() -> Self {
        Self { may: [Right::Read, Right::Publish, Right::Invite].into(), ..Self::default() }
    }

    /// Those of the founder and of the overlay's key.
    pub fn all() -> Self {
        Self { may: [Right::Read, Right::Publish, Right::Invite, Right::Admin].into(), ..Self::default() }
    }

    /// Whether they include a right, with or without filters.
    pub fn has(&self, right: Right) -> bool {
        self.may.contains(&right)
    }

    /// What is left of them when they come from somebody who has only `bound`.
    #[must_use]
    pub fn within(&self, bound: &Self) -> Self {
        let mut may = &self.may & &bound.may;
        let mut both = |right, own: &[Arc<FilterSource>], inherited: &[Arc<FilterSource>]| {
            let mut all = own.to_vec();
            all.extend(inherited.iter().filter(|filter| !own.contains(filter)).cloned());
            if all.len() > FILTERS_MAX {
                may.remove(&right);
            }
            if may.contains(&right) { all } else { Vec::new() }
        };
        let publishes = both(Right::Publish, &self.publishes, &bound.publishes);
        let reads = both(Right::Read, &self.reads, &bound.reads);
        Self { may, publishes, reads }
    }
}

/// What a member is entitled to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// What it may do.
    pub rights: Rights,
    /// The name of its organisation.
    pub label: Option<String>,
}

impl Terms {
    /// The most bytes that a ticket or an assignment has of them.
    pub const BYTES_MAX: usize = 16 << 10;

    /// Those of a ticket that names none.
    pub fn plain() -> Self {
        Self { rights: Rights::plain(), label: None }
    }
}
