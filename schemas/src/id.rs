//! The names of nodes and documents, and where they fall in the overlay's key space.

use std::{collections::BTreeSet, fmt, str::FromStr};

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

/// Text that does not spell an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an id is 64 hexadecimal digits")]
#[non_exhaustive]
pub struct ParseIdError;

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(#[doc(hidden)] pub [u8; 32]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&HEXLOWER.encode(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self:.8}")
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let bytes = HEXLOWER_PERMISSIVE.decode(text.as_bytes()).map_err(|_| ParseIdError)?;
                bytes.try_into().map(Self).map_err(|_| ParseIdError)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serde_bytes::serialize(&self.0, serializer)
                }
            }
        }

        #[cfg(feature = "json-schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "pattern": "^[0-9a-f]{64}$" })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
                } else {
                    serde_bytes::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

hex_id! {
    /// A node's ed25519 public key.
    NodeId
}

hex_id! {
    /// The BLAKE3 hash of a document's bytes.
    DocumentId
}

impl DocumentId {
    /// The id of the document with these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl NodeId {
    /// What precedes an ed25519 key in a libp2p peer id: an identity multihash around a protobuf.
    const PEER_ID_PREFIX: [u8; 6] = [0x00, 0x24, 0x08, 0x01, 0x12, 0x20];

    /// Nobody can find a key that begins with as many given bytes.
    const ORGANISATION_PREFIX: &[u8; 12] = b"organisation";

    /// Stands for all the nodes with a vouched label, wherever nodes are listed.
    #[doc(hidden)]
    pub fn of_organisation(label: &str) -> Self {
        let mut id = blake3::derive_key("netx organisation", label.as_bytes());
        id[..Self::ORGANISATION_PREFIX.len()].copy_from_slice(Self::ORGANISATION_PREFIX);
        Self(id)
    }

    /// Whether it stands for an organisation, and is no key.
    #[doc(hidden)]
    pub fn is_organisation(&self) -> bool {
        self.0.starts_with(Self::ORGANISATION_PREFIX)
    }

    /// The bytes that Kademlia knows this node by.
    #[doc(hidden)]
    pub fn routing_key(&self) -> Vec<u8> {
        [&Self::PEER_ID_PREFIX[..], &self.0].concat()
    }

    /// Where this node sits in the key space.
    #[doc(hidden)]
    pub fn point(&self) -> Point {
        Point::of(&self.routing_key())
    }
}

/// A node, with the organisation that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal {
    /// The node.
    pub node: NodeId,
    /// From [`NodeId::of_organisation`].
    pub organisation: Option<NodeId>,
}

impl Principal {
    /// The ids that stand for it.
    pub fn ids(self) -> impl Iterator<Item = NodeId> {
        [self.node].into_iter().chain(self.organisation)
    }

    /// Whether a list names the node or its organisation.
    pub fn is_among(self, named: &BTreeSet<NodeId>) -> bool {
        self.ids().any(|id| named.contains(&id))
    }
}

impl From<NodeId> for Principal {
    fn from(node: NodeId) -> Self {
        Self { node, organisation: None }
    }
}

/// A place in Kademlia's key space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(u128, u128);

impl Point {
    /// Where libp2p's Kademlia puts a key.
    pub fn of(routing_key: &[u8]) -> Self {
        let hash: [u8; 32] = Sha256::digest(routing_key).into();
        let (halves, _) = hash.as_chunks();
        Self(u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
    }

    /// The points that begin with the same bits as this one. All others are farther from it than they.
    pub fn neighbourhood(self, bits: u32) -> std::ops::RangeInclusive<Self> {
        let rest = u128::MAX.unbounded_shr(bits);
        Self(self.0 & !rest, 0)..=Self(self.0 | rest, u128::MAX)
    }

    /// The XOR distance to another point, for sorting.
    pub fn distance(self, other: Self) -> (u128, u128) {
        (self.0 ^ other.0, self.1 ^ other.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_id_is_its_blake3_in_hex() {
        let empty = "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262";
        assert_eq!(DocumentId::of(b"").to_string(), empty);
        assert_eq!(empty.to_uppercase().parse(), Ok(DocumentId::of(b"")));
        assert_eq!(empty[2..].parse::<DocumentId>(), Err(ParseIdError));
        assert_eq!("../api".parse::<DocumentId>(), Err(ParseIdError));
    }
}
