//! A node's secret key, and the secret that any two nodes share.

use std::fmt;

use bytes::Bytes;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::{NodeId, encode};

/// An ed25519 key pair.
#[derive(Clone)]
pub struct Identity(SigningKey);

impl Identity {
    /// The key pair of 32 random bytes.
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&secret))
    }

    /// The bytes to keep, and to show to nobody.
    pub fn secret(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// The public half.
    pub fn id(&self) -> NodeId {
        NodeId(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    /// The secret shared with `peer`, by X25519 on the two identities. None if `peer` is no usable key.
    pub fn pair_with(&self, peer: NodeId) -> Option<PairKey> {
        let public = VerifyingKey::from_bytes(&peer.0).ok().filter(|key| !key.is_weak())?;
        let shared = public.to_montgomery().mul_clamped(self.0.to_scalar_bytes());
        let material = [shared.to_bytes(), self.id().min(peer).0, self.id().max(peer).0].concat();
        Some(PairKey::derive(&material))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({:?})", self.id())
    }
}

/// Proof that one of a pair of nodes wrote something, for a hundredth of the cost of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag(#[serde(with = "serde_bytes")] [u8; 16]);

/// Lets two nodes speak through others that can neither forge nor read what they carry.
#[derive(Clone, Copy)]
pub struct PairKey {
    tagging: [u8; 32],
    sealing: [u8; 32],
}

impl PairKey {
    pub(crate) fn derive(secret: &[u8]) -> Self {
        Self {
            tagging: blake3::derive_key("netx pair tag", secret),
            sealing: blake3::derive_key("netx pair seal", secret),
        }
    }

    /// Authenticates a value. It should name its purpose and its sender, since both ends hold the key.
    pub fn tag(&self, value: &impl Serialize) -> Tag {
        let hash = blake3::keyed_hash(&self.tagging, &encode(value));
        Tag(std::array::from_fn(|i| hash.as_bytes()[i]))
    }

    /// Encrypts under a random `nonce`.
    pub fn seal(&self, nonce: [u8; 24], plain: &[u8]) -> Bytes {
        let sealed = self.cipher().encrypt(&nonce.into(), plain).expect("far below the cipher's 256 GiB");
        [&nonce[..], &sealed].concat().into()
    }

    /// What the other end sealed, unless it was altered.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<24>()?;
        self.cipher().decrypt(&(*nonce).into(), sealed).ok()
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.sealing.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pair_can_open_or_tag() {
        let [a, b, c] = [1, 2, 3].map(|n| Identity::from_secret([n; 32]));
        let key = |own: &Identity, peer: &Identity| own.pair_with(peer.id()).unwrap();
        let sealed = key(&a, &b).seal([9; 24], b"tsunami");
        assert!(!sealed.windows(7).any(|window| window == b"tsunami"));
        assert_eq!(key(&b, &a).open(&sealed).unwrap(), b"tsunami");
        assert_eq!(key(&c, &a).open(&sealed), None);
        assert_eq!(key(&b, &a).open(&sealed[..sealed.len() - 1]), None);
        assert_eq!(key(&a, &b).tag(&7), key(&b, &a).tag(&7));
        assert_ne!(key(&a, &b).tag(&7), key(&c, &b).tag(&7));
        assert_ne!(key(&a, &b).tag(&7), key(&a, &b).tag(&8));
    }
}
