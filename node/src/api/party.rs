//! Naming nodes and organisations.

use std::{collections::BTreeSet, fmt, sync::Arc};

use netx_rendezvous::Entitlements;
use netx_transport::{Label, Transport};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Error, ErrorCode, NodeId, OverlayKey, api::prefix::IdPrefix};

/// A name that is longer, or is an overlay's key, is no label and may be a secret given by mistake.
const QUOTED_BYTES_MAX: usize = 128;

/// One node by its id, or an organisation by its label: all the nodes for which an admin has vouched under that label,
/// now or later. A [`NodeId`] or a string converts into one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Party(String);

impl Party {
    fn node(&self) -> Option<NodeId> {
        self.0.parse().ok().filter(|id: &NodeId| !id.is_organisation())
    }
}

impl From<NodeId> for Party {
    fn from(node: NodeId) -> Self {
        Self(node.to_string())
    }
}

impl From<&str> for Party {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for Party {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// An empty list would read as "nobody" and mean "anybody".
pub(crate) fn some_parties<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<Party>, D::Error> {
    let complaint = |cause: &dyn fmt::Display| {
        de::Error::custom(format_args!("\"from\" and \"to\" each take a list of node ids or labels: {cause}"))
    };
    let parties = BTreeSet::deserialize(deserializer).map_err(|cause| complaint(&cause))?;
    if parties.is_empty() { Err(complaint(&"this one is empty")) } else { Ok(parties) }
}

fn unknown(complaint: impl fmt::Display) -> Error {
    Error::new(ErrorCode::UnknownNode, complaint)
}

/// Finds whom a name stands for.
#[derive(Clone)]
pub(crate) struct Directory {
    transport: Arc<Transport>,
    entitlements: Arc<Entitlements>,
}

impl Directory {
    pub(crate) fn new(transport: Arc<Transport>, entitlements: Arc<Entitlements>) -> Self {
        Self { transport, entitlements }
    }

    fn vouched(&self, party: &Party) -> Option<NodeId> {
        let organisation =
            || Some(NodeId::of_organisation(&party.0)).filter(|&it| self.entitlements.label(it).is_some());
        party.node().or_else(organisation)
    }

    fn labelled(&self, name: &str, is_vouched: bool) -> Vec<NodeId> {
        self.transport.labelled(&Label { text: name.into(), is_vouched })
    }

    /// Asks the peers for news if any label is not known to be vouched for.
    pub(crate) fn learn<'a, I: IntoIterator<Item = &'a Party>>(
        &self,
        parties: I,
    ) -> impl Future<Output = ()> + Send + use<I> {
        let transport =
            parties.into_iter().any(|it| self.vouched(it).is_none()).then(|| self.transport.clone());
        async move {
            if let Some(transport) = transport {
                transport.catch_up().await;
            }
        }
    }

    /// The ids of some nodes and organisations, by what is known now.
    pub(crate) fn ids(&self, parties: &BTreeSet<Party>) -> Result<BTreeSet<NodeId>, Error> {
        parties.iter().map(|party| self.vouched(party).ok_or_else(|| self.refusal(&party.0))).collect()
    }

    /// The same, once it has asked for news.
    pub(crate) async fn resolve(&self, parties: &BTreeSet<Party>) -> Result<BTreeSet<NodeId>, Error> {
        self.learn(parties).await;
        self.ids(parties)
    }

    fn refusal(&self, name: &str) -> Error {
        let claimants = Vec::from_iter(self.labelled(name, false).iter().map(NodeId::to_string));
        unknown(match &claimants[..] {
            [] if name.len() > QUOTED_BYTES_MAX || name.parse::<OverlayKey>().is_ok() => {
                "no member has that id or label".into()
            }
            [] => format!("no member has the id or label {name:?}"),
            all => format!(
                "the label {name:?} is unverified: {} chose it, and any member could. Give the id, or check it and have \
                 an admin vouch for it with `netx grant {} --label {name:?}`",
                all.join(" and "),
                if let [only] = all { only } else { "ID" }
            ),
        })
    }

    /// The members that a name stands for: a vouched label, or else the start of an id or, if it may, a self-chosen label.
    pub(crate) async fn members(&self, name: &str, takes_unverified: bool) -> Result<Vec<NodeId>, Error> {
        let named = || match name.parse::<NodeId>() {
            Ok(id) => Vec::from_iter(self.transport.knows(id).then_some(id)),
            Err(_) => self.labelled(name, true),
        };
        if named().is_empty() {
            self.transport.catch_up().await;
        }
        if let certain @ [_, ..] = &named()[..] {
            return Ok(certain.into());
        }
        let mut members = BTreeSet::new();
        if let Some(prefix) = IdPrefix::parse(name) {
            members.extend(
                self.transport.entries().into_iter().map(|entry| entry.id).filter(|id| prefix.begins(id)),
            );
        }
        let is_prefix = !members.is_empty();
        // A label that was meant must not be taken for a prefix, since a member can choose how its id begins.
        if takes_unverified || is_prefix {
            members.extend(self.labelled(name, false));
        }
        match members.len() {
            0 => Err(self.refusal(name)),
            several @ 2.. if is_prefix => {
                Err(unknown(format!("{name:?} could stand for {several} members: give more of the id")))
            }
            _ => Ok(members.into_iter().collect()),
        }
    }

    /// The same where there must be one.
    pub(crate) async fn member(&self, name: &str, takes_unverified: bool) -> Result<NodeId, Error> {
        match self.members(name, takes_unverified).await?[..] {
            [only] => Ok(only),
            ref several => {
                Err(unknown(format!("{} members have the label {name:?}: give an id", several.len())))
            }
        }
    }

    /// The nodes that some ids stand for, and the labels of the organisations among them.
    pub(crate) fn describe(&self, ids: &BTreeSet<NodeId>) -> (Vec<NodeId>, Vec<String>) {
        let labels = ids.iter().filter_map(|&id| self.entitlements.label(id));
        (self.entitlements.nodes(ids).into_iter().collect(), labels.collect())
    }
}

/// A member's label, and whether an admin has vouched for it.
pub(crate) fn label_of(node: NodeId, transport: &Transport) -> (Option<String>, bool) {
    transport.label_of(node).map_or((None, false), |label| (Some(label.text), label.is_vouched))
}

/// A member as the log and the doctor name it: the start of its id, and its label.
pub(crate) fn short_name(node: NodeId, label: Option<&Label>) -> String {
    match label {
        Some(Label { text, is_vouched: true }) => format!("{node:.8} ({text})"),
        Some(Label { text, .. }) => format!("{node:.8} ({text}, unverified)"),
        None => format!("{node:.8}"),
    }
}
