//! A node's key, and what it has worked out from others'.

use std::collections::BTreeMap;

use netx_schemas::{Identity, NodeId, PairKey, Verifier};
use parking_lot::Mutex;

const PAIR_KEYS_MAX: usize = 16_384;

/// Signs, verifies and seals.
pub struct Keyring {
    /// This node's key.
    pub identity: Identity,
    /// Checks what others signed.
    pub verifier: Verifier,
    pair_keys: Mutex<BTreeMap<NodeId, PairKey>>,
}

impl Keyring {
    pub(crate) fn new(identity: Identity) -> Self {
        Self { identity, verifier: Verifier::default(), pair_keys: Mutex::default() }
    }

    /// The secret shared with a peer. None if its id is no usable key.
    pub fn pair_key(&self, peer: NodeId) -> Option<PairKey> {
        let mut keys = self.pair_keys.lock();
        if let Some(&key) = keys.get(&peer) {
            return Some(key);
        }
        if keys.len() == PAIR_KEYS_MAX {
            keys.pop_first();
        }
        Some(*keys.entry(peer).or_insert(self.identity.pair_with(peer)?))
    }
}
