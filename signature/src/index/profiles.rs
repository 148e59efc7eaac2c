//! The index that push asks: which of these filters might match this document?

use super::{AnchorTree, Id, Probe, Registry};
use crate::{DocumentSignature, FilterSignature};

/// Filter signatures under keys.
pub struct ProfileIndex<K> {
    signatures: Registry<K, FilterSignature, Option<Id>>,
    tree: AnchorTree<Id>,
}

impl<K> Default for ProfileIndex<K> {
    fn default() -> Self {
        Self { signatures: Registry::default(), tree: AnchorTree::default() }
    }
}

impl<K: Ord + Copy> ProfileIndex<K> {
    /// Adds a signature, in place of any that the key had.
    pub fn insert(&mut self, key: K, signature: &FilterSignature) {
        self.remove(&key);
        if let Ok(id) = self.signatures.insert(key, signature.clone()) {
            self.signatures.attach(id, self.tree.insert(id, signature.profiles()));
        }
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        self.signatures.remove(key, |_, profiles| self.tree.remove(profiles))
    }

    /// The keys of the signatures that divide the document's, in order.
    pub fn candidates(&self, document: &DocumentSignature) -> Vec<K> {
        let spans = document.spans();
        let mut keys = Vec::new();
        for id in
            self.tree.search(&Probe { dividend: document.dividend(), spans, areas: spans.area().as_slice() })
        {
            self.signatures.for_each_key(id, |key| keys.push(key));
        }
        keys.sort_unstable();
        keys
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.signatures.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
