//! The tree that a publication took, and who has acknowledged it.
//!
//! Only trees with a forwarder are written down. Every other node hangs from the publisher.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{DocumentId, NodeId};
use netx_store::{
    Batch, StoreError, Table,
    keys::{Key, key},
};

use super::outbox::Outbox;
use crate::{audiences, tree::Subtree};

/// A row of [`Table::Trees`]: nodes, each after its parent.
type Edges = Vec<(NodeId, NodeId)>;

/// How far a publication has got with one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The node has it on disk.
    Acknowledged,
    /// It is owed, and waits in the node's mailbox.
    InMailbox,
    /// It is owed, and only the publisher has it.
    Pending,
    /// The retention period has passed, and with it the record.
    Forgotten,
}

/// One node of a publication's audience.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    /// The node.
    pub node: NodeId,
    /// Who served it, or is to.
    pub parent: NodeId,
    /// How many of its subscriptions the publication was for.
    pub subscriptions: usize,
    /// How far it has got.
    pub outcome: Outcome,
}

/// Where a publication went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// When it was published.
    pub published_us: u64,
    /// Its audience, in preorder.
    pub hops: Vec<Hop>,
}

impl Outbox {
    /// Writes trees down as they are planned, and returns the row of each, if it has one.
    pub(super) fn begin_traces<'c>(
        &self,
        trees: impl Iterator<Item = &'c Subtree> + Clone,
    ) -> Vec<Option<Key>> {
        let row = |Subtree { wire_payload, tree_nodes }: &Subtree| {
            let publication = &wire_payload.payload.publication.as_ref()?.content;
            let is_document = wire_payload.payload.body.is_some() || wire_payload.outline.is_some();
            let forwarder = tree_nodes.iter().find(|tree_node| is_document && tree_node.descendants > 0)?;
            Some(key(publication.number).and(forwarder.node))
        };
        let rows: Vec<_> = trees.clone().map(row).collect();
        self.amend_traces(&rows, trees, &BTreeMap::new());
        rows
    }

    pub(super) fn amend_traces<'c>(
        &self,
        rows: &[Option<Key>],
        trees: impl Iterator<Item = &'c Subtree>,
        adopters: &BTreeMap<NodeId, NodeId>,
    ) {
        let mut batch = Batch::default();
        for (row, tree) in rows.iter().zip(trees).filter_map(|(row, tree)| Some((row.clone()?, tree))) {
            let served = |(parent, node)| (adopters.get(&node).copied().unwrap_or(parent), node);
            batch.put(Table::Trees, row, &tree.edges(self.id).map(served).collect::<Edges>());
        }
        if let Err(error) = self.store.commit(batch) {
            tracing::warn!(%error, "cannot note a tree");
        }
    }

    /// The trace of this node's latest publication of a document.
    pub(crate) fn trace(&self, id: DocumentId) -> Result<Option<Trace>, StoreError> {
        let store = &self.store;
        let own = self.id;
        let Some(number) = self.publications.documents.latest_publication(id)? else { return Ok(None) };
        let mut unplaced = BTreeMap::<NodeId, usize>::new();
        for (node, matched) in audiences::load(&*self.store, number)? {
            *unplaced.entry(node).or_default() += matched.len();
        }
        let mut children: BTreeMap<NodeId, BTreeSet<NodeId>> = BTreeMap::new();
        let mut forwarded_to = BTreeSet::new();
        for row in store.rows::<Edges>(Table::Trees, &key(number), &[]) {
            for (parent, node) in row?.1.into_iter().filter(|&(parent, _)| parent != own) {
                children.entry(parent).or_default().insert(node);
                forwarded_to.insert(node);
            }
        }
        // A stack. Those below a forwarder come last, in case nothing leads to them.
        let (below, roots): (Vec<_>, Vec<_>) =
            unplaced.keys().rev().partition(|node| forwarded_to.contains(*node));
        let mut pending: Edges = below.into_iter().chain(roots).map(|node: NodeId| (own, node)).collect();
        let mut hops = Vec::new();
        while let Some((parent, node)) = pending.pop() {
            let Some(subscriptions) = unplaced.remove(&node) else { continue };
            hops.push(Hop { node, parent, subscriptions, outcome: self.outcome(node, number)? });
            pending.extend(children.remove(&node).into_iter().flatten().rev().map(|child| (node, child)));
        }
        Ok(Some(Trace { published_us: number, hops }))
    }

    fn outcome(&self, node: NodeId, number: u64) -> Result<Outcome, StoreError> {
        let Some(session) = self.session(node) else { return Ok(Outcome::Forgotten) };
        let (settled, handed_over) = session.update(|state| (state.settled(), state.handed_over));
        for entry in self.entries(node, settled, u64::MAX) {
            let entry = entry?;
            if entry.number == number {
                return Ok(if entry.header.position.count <= handed_over {
                    Outcome::InMailbox
                } else {
                    Outcome::Pending
                });
            }
        }
        let is_old = self.clock.now_us().saturating_sub(number) > self.settings.retention_us();
        Ok(if is_old { Outcome::Forgotten } else { Outcome::Acknowledged })
    }
}
