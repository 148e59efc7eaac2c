//! Bytes that anyone may read, or only some named nodes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::PairKey;

/// Sealed bytes are padded to a multiple of this, so that their length says less.
const PADDING_BYTES: usize = 256;

/// Bytes for anyone, or for a few.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Envelope {
    /// For anyone.
    Open(Bytes),
    /// For those that can open one of its keys. It does not say who they are.
    Sealed {
        /// The body's key, sealed once to each reader.
        keys: Vec<Bytes>,
        /// The bytes.
        body: Bytes,
    },
}

impl Envelope {
    /// The most readers of a sealed one. Each node that sees it tries every key.
    pub const READERS_MAX: usize = 4096;

    /// Seals bytes to the other ends of some pairs, under a `secret` that is random and used once.
    pub fn seal(plain: &[u8], secret: [u8; 32], readers: impl Iterator<Item = PairKey>) -> Self {
        let nonce = blake3::derive_key("netx envelope nonce", &secret);
        let nonce = std::array::from_fn(|i| nonce[i]);
        // As in ISO 7816-4: a marker, and then zeros.
        let mut padded = [plain, &[0x80]].concat();
        padded.resize(padded.len().next_multiple_of(PADDING_BYTES), 0);
        let keys = readers.map(|reader| reader.seal(nonce, &secret)).collect();
        Self::Sealed { keys, body: PairKey::derive(&secret).seal(nonce, &padded) }
    }

    /// Its bytes, if it is open or was sealed to the key that `with_sender` gives.
    pub fn open(self, with_sender: impl FnOnce() -> Option<PairKey>) -> Option<Bytes> {
        let (keys, body) = match self {
            Self::Open(plain) => return Some(plain),
            Self::Sealed { keys, body } => (keys, body),
        };
        let pair = with_sender()?;
        let secret = keys.iter().take(Self::READERS_MAX).find_map(|key| pair.open(key))?;
        let mut plain = PairKey::derive(&secret).open(&body)?;
        plain.truncate(plain.iter().rposition(|&byte| byte != 0)?);
        Some(plain.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Identity, encode};

    #[test]
    fn only_its_readers_open_a_sealed_envelope_and_short_ones_look_alike() {
        let [sender, a, b, other] = [1, 2, 3, 4].map(|n| Identity::from_secret([n; 32]));
        let readers = [&a, &b].map(|reader| sender.pair_with(reader.id()).unwrap());
        let seal = |plain| Envelope::seal(plain, [9; 32], readers.into_iter());
        let open = |reader: &Identity| seal(b"tsunami\0").open(|| reader.pair_with(sender.id()));
        assert_eq!([open(&a).unwrap(), open(&b).unwrap()], [&b"tsunami\0"[..]; 2]);
        assert_eq!(open(&other), None);
        assert_eq!(encode(&seal(b"a")).len(), encode(&seal(&[7; 200])).len());
    }
}
