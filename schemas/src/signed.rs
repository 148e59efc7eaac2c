//! One ed25519 signature for a batch of values, each of which can still travel and be checked alone.
//!
//! The signature covers the root of a Merkle tree, and each value carries its path to that root. Whoever
//! receives several values of one batch pays for one verification.

use std::collections::BTreeSet;

use ed25519_dalek::{Signature, VerifyingKey};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Identity, NodeId, encode};

/// Batches hold 64 values: signing then costs each a third of a microsecond, and a path is 192 bytes.
const HEIGHT_MAX: usize = 6;

const REMEMBERED_ROOTS_MAX: usize = 4096;

/// Keys that keep the hashes of leaves, inner nodes and roots apart.
const LEAF: &[u8; 32] = b"netx signed batch: leaf        1";
const INNER: &[u8; 32] = b"netx signed batch: inner node  1";
const ROOT: &[u8; 32] = b"netx signed batch: root        1";

type Hash = [u8; 32];

/// A type that can be signed.
pub trait Signable: Serialize {
    /// Keeps a signature on one type from passing for a signature on another.
    const DOMAIN: &'static str;
}

/// A value and the proof of who wrote it. Check one from elsewhere with a [`Verifier`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed<T> {
    /// What was signed.
    pub content: T,
    /// Who signed it.
    pub author: NodeId,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
    index: u8,
    #[serde(with = "serde_bytes")]
    siblings: Vec<u8>,
}

fn leaf<T: Signable>(content: &T) -> Hash {
    blake3::keyed_hash(LEAF, &encode(&(T::DOMAIN, content))).into()
}

fn join(left: &Hash, right: &Hash) -> Hash {
    blake3::keyed_hash(INNER, [*left, *right].as_flattened()).into()
}

fn statement(root: &Hash) -> Hash {
    blake3::keyed_hash(ROOT, root).into()
}

impl<T: Signable> Signed<T> {
    /// Signs one value.
    pub fn new(identity: &Identity, content: T) -> Self {
        let signature = identity.sign(&statement(&leaf(&content)));
        Self { content, author: identity.id(), signature, index: 0, siblings: Vec::new() }
    }

    /// Signs many values, in order, with one signature for every 64.
    pub fn batch(identity: &Identity, contents: impl IntoIterator<Item = T>) -> Vec<Self> {
        let author = identity.id();
        let unsigned = |content| Self { content, author, signature: [0; 64], index: 0, siblings: Vec::new() };
        let mut all: Vec<Self> = contents.into_iter().map(unsigned).collect();
        for batch in all.chunks_mut(1 << HEIGHT_MAX) {
            let mut level: Vec<Hash> = batch.iter().map(|signed| leaf(&signed.content)).collect();
            let mut height = 0;
            let path_bytes = size_of::<Hash>() * batch.len().next_power_of_two().ilog2() as usize;
            batch.iter_mut().for_each(|signed| signed.siblings.reserve_exact(path_bytes));
            while level.len() > 1 {
                level.resize(level.len().next_multiple_of(2), [0; 32]);
                for (index, signed) in batch.iter_mut().enumerate() {
                    signed.siblings.extend_from_slice(&level[(index >> height) ^ 1]);
                }
                level = level.chunks(2).map(|pair| join(&pair[0], &pair[1])).collect();
                height += 1;
            }
            let signature = identity.sign(&statement(&level[0]));
            for (index, signed) in (0..).zip(batch) {
                signed.index = index;
                signed.signature = signature;
            }
        }
        all
    }

    fn root(&self) -> Option<Hash> {
        let (siblings, []) = self.siblings.as_chunks() else { return None };
        if siblings.len() > HEIGHT_MAX || self.index >> siblings.len() != 0 {
            return None;
        }
        Some(siblings.iter().enumerate().fold(leaf(&self.content), |hash, (height, sibling)| {
            if (self.index >> height) & 1 == 0 { join(&hash, sibling) } else { join(sibling, &hash) }
        }))
    }
}

/// Checks signed values, and remembers the batches that it has lately found good.
#[derive(Debug, Default)]
pub struct Verifier {
    good: Mutex<BTreeSet<(Hash, NodeId, [u8; 64])>>,
}

impl Verifier {
    /// Whether the value's author really signed it.
    #[must_use]
    pub fn verify<T: Signable>(&self, signed: &Signed<T>) -> bool {
        let Some(root) = signed.root() else { return false };
        let batch = (root, signed.author, signed.signature);
        if self.good.lock().contains(&batch) {
            return true;
        }
        let genuine = VerifyingKey::from_bytes(&signed.author.0)
            .and_then(|key| key.verify_strict(&statement(&root), &Signature::from_bytes(&signed.signature)))
            .is_ok();
        if genuine {
            let mut good = self.good.lock();
            if good.len() == REMEMBERED_ROOTS_MAX {
                good.clear();
            }
            good.insert(batch);
        }
        genuine
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Signable for u32 {
        const DOMAIN: &'static str = "test";
    }

    #[test]
    fn every_value_of_any_batch_verifies_alone() {
        let identity = Identity::from_secret([1; 32]);
        for count in [1, 2, 3, 7, 64, 65, 131] {
            let batch = Signed::batch(&identity, 0..count);
            assert!(batch.iter().map(|signed| signed.content).eq(0..count));
            assert!(batch.iter().all(|signed| Verifier::default().verify(signed)));
        }
        assert_eq!(Signed::batch(&identity, [5]), [Signed::new(&identity, 5)]);
    }

    #[test]
    fn any_change_is_caught_even_in_a_batch_known_to_be_good() {
        let verifier = Verifier::default();
        let batch = Signed::batch(&Identity::from_secret([1; 32]), 0..5);
        assert!(verifier.verify(&batch[0]));
        let changes: [fn(&mut Signed<u32>); 6] = [
            |signed| signed.content = 9,
            |signed| signed.author = Identity::from_secret([2; 32]).id(),
            |signed| signed.signature[3] ^= 1,
            |signed| signed.index ^= 1,
            |signed| signed.index |= 0x80,
            |signed| signed.siblings.push(0),
        ];
        for change in changes {
            let mut forged = batch[2].clone();
            change(&mut forged);
            assert!(!verifier.verify(&forged));
        }
    }
}
