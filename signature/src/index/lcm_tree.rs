//! Net-X's tree, over the distinct structures of some documents.
//!
//! An inner entry is the LCM of its children, so a query that does not divide it divides nothing below.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::slab::{Id, Slab};
use crate::{Structure, feature::Feature};

const CHILDREN_MAX: usize = 16;

struct Node {
    lcm: Structure,
    parent: Option<Id>,
    /// None in a leaf.
    children: Vec<Id>,
    /// In a leaf, the documents that have exactly this structure.
    documents: BTreeSet<Id>,
}

#[derive(Default)]
pub(super) struct LcmTree {
    nodes: Slab<Node>,
    root: Option<Id>,
    leaves: HashMap<Structure, Id>,
}

impl LcmTree {
    /// Returns the document's leaf.
    pub(super) fn insert(&mut self, document: Id, structure: Structure) -> Id {
        let leaf = self.leaves.get(&structure).copied().unwrap_or_else(|| self.grow_leaf(structure));
        self.nodes[leaf].documents.insert(document);
        leaf
    }

    fn grow_leaf(&mut self, structure: Structure) -> Id {
        let leaf = self.add_node(structure.clone(), Vec::new());
        if let Some(mut at) = self.root {
            while !self.nodes[at].children.is_empty() {
                self.nodes[at].lcm.absorb(&structure);
                let children = self.nodes[at].children.iter().copied();
                at = children.max_by_key(|&child| structure.likeness(&self.nodes[child].lcm)).unwrap_or(at);
            }
            self.add_beside(at, leaf);
        } else {
            self.root = Some(leaf);
        }
        self.leaves.insert(structure, leaf);
        leaf
    }

    fn add_node(&mut self, lcm: Structure, children: Vec<Id>) -> Id {
        let id = self.nodes.insert(Node {
            lcm,
            parent: None,
            children: children.clone(),
            documents: BTreeSet::new(),
        });
        for child in children {
            self.nodes[child].parent = Some(id);
        }
        id
    }

    fn lcm_of(&self, children: &[Id]) -> Structure {
        let mut lcm = Structure::default();
        for &child in children {
            lcm.absorb(&self.nodes[child].lcm);
        }
        lcm
    }

    /// The entries above `sibling` already cover the new node.
    fn add_beside(&mut self, sibling: Id, new: Id) {
        let Some(parent) = self.nodes[sibling].parent else {
            self.root = Some(self.add_node(self.lcm_of(&[sibling, new]), vec![sibling, new]));
            return;
        };
        self.nodes[new].parent = Some(parent);
        self.nodes[parent].children.push(new);
        if self.nodes[parent].children.len() > CHILDREN_MAX {
            // The half that is most like the newcomer moves out with it.
            let mut staying = std::mem::take(&mut self.nodes[parent].children);
            staying.sort_by_cached_key(|&child| self.nodes[new].lcm.likeness(&self.nodes[child].lcm));
            let leaving = staying.split_off(CHILDREN_MAX / 2);
            self.nodes[parent].lcm = self.lcm_of(&staying);
            self.nodes[parent].children = staying;
            let half = self.add_node(self.lcm_of(&leaving), leaving);
            self.add_beside(parent, half);
        }
    }

    pub(super) fn remove(&mut self, document: Id, leaf: Id) {
        self.nodes[leaf].documents.remove(&document);
        if !self.nodes[leaf].documents.is_empty() {
            return;
        }
        self.leaves.remove(&self.nodes[leaf].lcm);
        let mut at = leaf;
        while self.nodes[at].children.is_empty() {
            let Some(parent) = self.nodes.remove(at).parent else {
                self.root = None;
                return;
            };
            self.nodes[parent].children.retain(|&child| child != at);
            at = parent;
        }
        let mut above = Some(at);
        while let Some(at) = above {
            let lcm = self.lcm_of(&self.nodes[at].children);
            above = self.nodes[at].parent.filter(|_| lcm != self.nodes[at].lcm);
            self.nodes[at].lcm = lcm;
        }
    }

    /// The documents whose structure these structural factors divide.
    pub(super) fn search(&self, divisor: &[Feature]) -> Vec<Id> {
        let mut found = Vec::new();
        let mut pending = Vec::from_iter(self.root);
        while let Some(at) = pending.pop() {
            let node = &self.nodes[at];
            if node.lcm.dividend().is_divisible_by(divisor) {
                pending.extend(&node.children);
                found.extend(&node.documents);
            }
        }
        found
    }
}
