//! What a publication does, and which earlier ones it bears on.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DocumentId, NodeId};

/// One node's publication.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The node.
    pub publisher: NodeId,
    /// Its number for the publication.
    pub number: u64,
}

/// How a publication bears on others, besides by replacing or withdrawing its publisher's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links {
    /// For each document that it replaces or withdraws, the latest publications by other nodes of the organisation.
    pub adopted: Vec<(DocumentId, Origin)>,
    /// Those of the documents that it replaces which its own text names. They stay listed.
    pub cited: Vec<DocumentId>,
    /// What becomes of those.
    pub effect: Effect,
    /// When its own text says that it ends, in microseconds since 1970.
    pub stated_end_us: Option<u64>,
    /// It had been corrected by the time that it was sent.
    pub is_outdated: bool,
    /// It repeats a correction whose original came after it, and is only for those who were sent what it replaces under
    /// this number or a later one.
    pub repeated_from: Option<u64>,
}

/// What a document does to those that it cites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It is in force in their place.
    #[default]
    Supersedes,
    /// It ends them.
    Cancels,
    /// They stay in force.
    Mentions,
}

/// What a publication does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Act {
    /// Whether it withdraws the document rather than publishing it.
    pub withdraws: bool,
    /// Mostly none.
    pub links: Links,
}

/// One without links takes a single byte.
#[derive(Serialize, Deserialize)]
enum Encoded<'a> {
    Publish,
    Withdraw,
    Linked(bool, Cow<'a, Links>),
}

impl Serialize for Act {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.withdraws {
            withdraws if self.links != Links::default() => {
                Encoded::Linked(withdraws, Cow::Borrowed(&self.links))
            }
            true => Encoded::Withdraw,
            false => Encoded::Publish,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Act {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Encoded::deserialize(deserializer)? {
            Encoded::Publish => Self::default(),
            Encoded::Withdraw => Self { withdraws: true, ..Self::default() },
            Encoded::Linked(withdraws, links) => Self { withdraws, links: links.into_owned() },
        })
    }
}
