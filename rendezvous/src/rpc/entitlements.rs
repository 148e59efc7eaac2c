//! What each member may do, and which organisation it belongs to, as far as this node has heard.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use netx_schemas::{
    NodeId, Principal,
    membership::{Right, Terms},
};
use netx_store::segment::parse_stored;
use netx_xpath::{Context, Document, Filter, FilterSource, Limits};
use parking_lot::RwLock;

use crate::Signal;

/// The work that one filter of a member's rights gets for a document, and for each of its bytes. It is no setting, so
/// that all nodes give the same verdict.
const WORK: u64 = 1_000_000;
const WORK_PER_BYTE: u64 = 64;

/// Why a member may not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    /// It lacks the right.
    #[error("this node lacks the right `{0}`; an admin can give it with `netx grant`")]
    Lacks(Right),
    /// A document does not match one of the filters that the right comes with.
    #[error("this node's right `{0}` covers only documents that match {1}")]
    Beyond(Right, String),
}

/// One member's terms, ready to be applied.
#[derive(Default)]
pub struct Entitlement {
    /// The terms.
    pub terms: Terms,
    /// What stands for its vouched label.
    pub organisation: Option<NodeId>,
    /// None for one that does not compile, which permits nothing.
    publishes: OnceLock<Vec<Option<Filter>>>,
    reads: OnceLock<Vec<Option<Filter>>>,
}

impl Entitlement {
    fn new(terms: Terms) -> Self {
        Self { organisation: terms.label.as_deref().map(NodeId::of_organisation), terms, ..Self::default() }
    }

    /// Fails unless it has a right, with or without filters.
    pub fn require(&self, right: Right) -> Result<(), Denied> {
        if self.terms.rights.has(right) { Ok(()) } else { Err(Denied::Lacks(right)) }
    }

    /// Fails unless it has a right with no filter.
    pub fn require_all(&self, right: Right) -> Result<(), Denied> {
        self.require(right)?;
        self.filters(right).0.first().map_or(Ok(()), |filter| Err(beyond(right, filter)))
    }

    /// Fails unless it has a right for a document that was published at a time.
    pub fn require_for(&self, right: Right, document: &Document, published_us: u64) -> Result<(), Denied> {
        self.require(right)?;
        let (sources, compiled) = self.filters(right);
        let compile = |source: &Arc<FilterSource>| Filter::compile(source, &Limits::default()).ok();
        let compiled = compiled.get_or_init(|| sources.iter().map(compile).collect());
        let work_max = WORK + WORK_PER_BYTE * document.text().len() as u64;
        let context = Context::at((published_us / 1000).cast_signed(), work_max);
        let matches = |filter: &Filter| filter.matches(document, &context) == Ok(true);
        let unmet = compiled.iter().position(|filter| !filter.as_ref().is_some_and(matches));
        unmet.map_or(Ok(()), |at| Err(beyond(right, &sources[at])))
    }

    /// The same for a document's bytes, which are parsed only if there is a filter.
    pub fn permits(&self, right: Right, body: &[u8], published_us: u64) -> bool {
        let has_right = self.terms.rights.has(right);
        let matches = |document| self.require_for(right, &document, published_us).is_ok();
        has_right && (self.filters(right).0.is_empty() || parse_stored(body).is_ok_and(matches))
    }

    fn filters(&self, right: Right) -> (&[Arc<FilterSource>], &OnceLock<Vec<Option<Filter>>>) {
        match right {
            Right::Publish => (&self.terms.rights.publishes, &self.publishes),
            _ => (&self.terms.rights.reads, &self.reads),
        }
    }

    /// Whether it may read any document. Only such a member holds anything for others.
    pub fn reads_all(&self) -> bool {
        self.terms.rights.has(Right::Read) && self.terms.rights.reads.is_empty()
    }

    /// Whether it may publish any document. Only such a member's word for a hit is taken without evidence.
    pub fn publishes_all(&self) -> bool {
        self.terms.rights.has(Right::Publish) && self.terms.rights.publishes.is_empty()
    }

    /// Whether both hold.
    pub fn is_unlimited(&self) -> bool {
        self.reads_all() && self.publishes_all()
    }
}

fn beyond(right: Right, filter: &FilterSource) -> Denied {
    Denied::Beyond(right, filter.to_string())
}

#[derive(Default)]
struct Table {
    members: BTreeMap<NodeId, Arc<Entitlement>>,
    organisations: BTreeMap<NodeId, BTreeSet<NodeId>>,
    epoch: u64,
}

/// Every member's entitlement, also of those that have gone.
#[derive(Default)]
pub struct Entitlements {
    /// Raised when a member's role or terms have become known, or have changed.
    pub changed: Signal,
    table: RwLock<Table>,
    nothing: Arc<Entitlement>,
}

impl Entitlements {
    pub(super) fn set(&self, node: NodeId, terms: Terms) {
        let entitlement = Arc::new(Entitlement::new(terms));
        let mut table = self.table.write();
        let earlier = table.members.insert(node, entitlement.clone());
        if let Some(organisation) = earlier.and_then(|earlier| earlier.organisation) {
            table.organisations.entry(organisation).or_default().remove(&node);
            table.organisations.retain(|_, members| !members.is_empty());
        }
        if let Some(organisation) = entitlement.organisation {
            table.organisations.entry(organisation).or_default().insert(node);
        }
        table.epoch += 1;
    }

    /// Counts the changes.
    pub fn epoch(&self) -> u64 {
        self.table.read().epoch
    }

    /// A stranger is entitled to nothing.
    pub fn of(&self, node: NodeId) -> Arc<Entitlement> {
        self.table.read().members.get(&node).unwrap_or(&self.nothing).clone()
    }

    /// Whether a node is or was a member.
    pub fn knows(&self, node: NodeId) -> bool {
        self.table.read().members.contains_key(&node)
    }

    /// A node with its organisation.
    pub fn principal(&self, node: NodeId) -> Principal {
        Principal { node, organisation: self.table.read().members.get(&node).and_then(|it| it.organisation) }
    }

    /// Whether two different nodes have the same vouched label.
    pub fn are_colleagues(&self, one: NodeId, other: NodeId) -> bool {
        let organisation = self.principal(one).organisation;
        one != other && organisation.is_some() && organisation == self.principal(other).organisation
    }

    /// Whether any other node has a node's vouched label.
    pub fn has_colleagues(&self, node: NodeId) -> bool {
        let table = self.table.read();
        let organisation = table.members.get(&node).and_then(|it| table.organisations.get(&it.organisation?));
        organisation.is_some_and(|members| members.len() > 1)
    }

    /// Each organisation's nodes.
    pub fn organisations(&self) -> BTreeMap<NodeId, BTreeSet<NodeId>> {
        self.table.read().organisations.clone()
    }

    /// The nodes that some ids stand for.
    pub fn nodes<'a>(&self, named: impl IntoIterator<Item = &'a NodeId>) -> BTreeSet<NodeId> {
        let table = self.table.read();
        let mut nodes = BTreeSet::new();
        for id in named {
            match id.is_organisation() {
                true => nodes.extend(table.organisations.get(id).into_iter().flatten()),
                false => _ = nodes.insert(*id),
            }
        }
        nodes
    }

    /// An organisation's label, while any node has it.
    pub fn label(&self, organisation: NodeId) -> Option<String> {
        let table = self.table.read();
        table.members.get(table.organisations.get(&organisation)?.first()?)?.terms.label.clone()
    }
}
