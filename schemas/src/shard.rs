//! Shards of signed records.

mod calls;

use bytes::Bytes;
use netx_signature::{FilterSignature, Name, Summary, ValueFilter};
use serde::{Deserialize, Serialize};

pub use self::calls::*;
use crate::{NodeId, Signable, Signed, encode, envelope::Envelope};

/// What the records of a shard are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    /// The names that anchor any profile, as slots. Bodies are empty.
    ProfileDirectory,
    /// The profiles anchored under one name, or under none. A body is a [`Profile`].
    Profiles(Option<Name>),
    /// The root names in use, as slots. A body is the `Lcm` of the structures of its author's documents with that root.
    DocumentDirectory,
    /// A slot for each node that has stored documents. A body is a list of [`SegmentSummary`].
    Segments,
    /// A node's latest corrections and withdrawals, so that it has them again after a backup is restored.
    Retractions,
    /// What waits for a node. A body is a sealed [`crate::delivery::MailboxBatch`].
    Mailbox(NodeId),
    /// A slot for the nodes that hold posting lists. Then a slot for each node, taken by those that store private
    /// documents for it. Bodies are empty.
    Rosters,
    /// Has no records. The node nearest to it holds the word's posting list.
    Postings(crate::words::Word),
    /// The segments of collections, their holders and the workers. A body is a [`crate::collections::Notice`].
    Collections,
    /// One record of each member. A body is a [`crate::census::Checkpoint`].
    Checkpoints,
}

/// The leading bits of a 64-bit place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Prefix {
    length: u8,
    #[serde(with = "postcard::fixint::le")]
    bits: u64,
}

impl Prefix {
    /// A split makes sixteen children, whose prefixes are this much longer.
    const STEP: u8 = 4;

    /// Records that share more bits than this stay together.
    const SPLIT_LENGTH_MAX: u8 = 16;

    /// How many splits lead to a shard with this prefix.
    pub fn depth(self) -> u32 {
        u32::from(self.length.min(Self::SPLIT_LENGTH_MAX) / Self::STEP)
    }

    /// The last place that begins with it.
    pub fn last(self) -> u64 {
        self.bits | !Self::mask(self.length)
    }

    /// The longest prefix that all these places share.
    pub fn common(places: &[u64]) -> Self {
        let Some(&first) = places.first() else { return Self::default() };
        let length = places.iter().fold(0, |differing, place| differing | (place ^ first)).leading_zeros();
        Self { length: length as u8, bits: first & Self::mask(length as u8) }
    }

    /// Whether `other` begins with this prefix.
    pub fn covers(self, other: Self) -> bool {
        self.length <= other.length && other.bits & Self::mask(self.length) == self.bits
    }

    fn mask(length: u8) -> u64 {
        !u64::MAX.checked_shr(length.into()).unwrap_or(0)
    }
}

/// The name of a shard: the records of one topic whose places begin with a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ShardKey {
    /// What its records are about.
    pub topic: Topic,
    /// Empty for a topic's first shard.
    pub prefix: Prefix,
}

impl From<Topic> for ShardKey {
    fn from(topic: Topic) -> Self {
        Self { topic, prefix: Prefix::default() }
    }
}

impl ShardKey {
    /// The child in which a record of this shard may be, unless its place is too vague or there can be none.
    pub fn child(self, place: Prefix) -> Option<Self> {
        let splits = matches!(self.topic, Topic::Profiles(Some(_)) | Topic::Segments | Topic::Retractions);
        let length = self.prefix.length.saturating_add(Prefix::STEP);
        let prefix = Prefix { length, bits: place.bits & Prefix::mask(length) };
        (splits && length <= Prefix::SPLIT_LENGTH_MAX.min(place.length)).then_some(Self { prefix, ..self })
    }

    /// The children that it would have, in the order of their places.
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let Prefix { length, bits } = self.prefix;
        let place = move |digit: u64| bits | (digit << (64 - Prefix::STEP)).unbounded_shr(length.into());
        (0..1 << Prefix::STEP).map_while(move |digit| self.child(Prefix::common(&[place(digit)])))
    }

    /// The bytes that Kademlia knows this shard by.
    pub fn routing_key(&self) -> Vec<u8> {
        encode(&("netx shard", self)).into()
    }
}

/// Tells one author's records in a shard apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Slot {
    /// The one slot of a mailbox that is taken in even past the quota, if it is small.
    pub const MAILBOX_NOTE: Self = Self([0xff; 32]);

    /// The slot in [`Topic::Rosters`] of the nodes that hold posting lists.
    pub const LIST_HOLDERS: Self = Self::from_pair(1, 0);

    /// The slot of a marker, which says that its author has records below the shard with this prefix.
    /// Its body is a version: the author's earlier records are all in the children, if they can be.
    pub fn of_split(prefix: Prefix) -> Self {
        let mut slot = Self([0xfe; 32]);
        slot.0[16] = prefix.length;
        slot.0[24..].copy_from_slice(&prefix.bits.to_be_bytes());
        slot
    }

    /// Whether it is a marker's.
    pub fn is_split(self) -> bool {
        self.0[..16] == [0xfe; 16]
    }

    /// A slot that sorts by two numbers.
    pub const fn from_pair(first: u64, second: u64) -> Self {
        let mut bytes = [0; 32];
        bytes.split_at_mut(16).0.copy_from_slice(&((first as u128) << 64 | second as u128).to_be_bytes());
        Self(bytes)
    }

    /// The slot of a name in a directory.
    pub fn of_name(name: Option<Name>) -> Self {
        Self::from_pair(name.map_or(0, |name| name.0), name.is_some().into())
    }

    /// The name that [`Slot::of_name`] was given.
    pub fn name(self) -> Option<Name> {
        let (name, is_named) = self.pair();
        (is_named != 0).then_some(Name(name))
    }

    /// The slot in [`Topic::Rosters`] of those that store private documents for a node.
    pub fn of_reader(reader: NodeId) -> Self {
        Self(reader.0)
    }

    /// The node that [`Slot::of_reader`] was given. The other rosters' slots are small numbers.
    pub fn reader(self) -> Option<NodeId> {
        (self.0[8..] != [0; 24]).then_some(NodeId(self.0))
    }

    /// The place of a slot that is a hash.
    pub fn place(self) -> Prefix {
        Prefix::common(&[self.pair().0])
    }

    /// The two numbers that the slot begins with.
    pub fn pair(self) -> (u64, u64) {
        let (words, _) = self.0.as_chunks();
        (u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1]))
    }
}

/// One author's statement in a shard. Of two in one slot, the higher version wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Where it belongs.
    pub topic: Topic,
    /// It may be held by any shard of its topic whose prefix covers this.
    pub place: Prefix,
    /// Which of the author's records it is.
    pub slot: Slot,
    /// Grows with every change.
    pub version: u64,
    /// The age at which it is forgotten. Without one, it lasts as long as its author's lease.
    pub lifetime_us: Option<u64>,
    /// What [`Topic`] says it is. A tombstone has none.
    pub body: Option<Bytes>,
}

impl Signable for Record {
    const DOMAIN: &'static str = "record";
}

/// The body of a record in a profile shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// The filter's alternatives that are anchored under this shard's name.
    pub signature: FilterSignature,
    /// [`crate::delivery::WireFilter`], which mean nothing to a holder.
    pub filter: Envelope,
}

/// What the documents of a segment, or of several, may match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentSummary {
    /// The age of its record at which they have all ended, if they do.
    pub lifetime_us: Option<u64>,
    /// Their structure and numbers.
    pub summary: Summary,
    /// Their values and ids.
    pub values: ValueFilter,
}

/// How long ago a record was made. Clocks need not agree, so this is what travels; every hop widens it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Age {
    /// The lower bound.
    pub at_least_us: u64,
    /// The upper bound.
    pub at_most_us: u64,
}

/// A record on its way between nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireRecord {
    /// The record.
    pub record: Signed<Record>,
    /// Its age when it left.
    pub age: Age,
    /// How much longer its author's records are to be kept without word from the author.
    pub lease_us: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_prefix_covers_its_places_and_no_stranger() {
        let exact = |place| Prefix::common(&[place]);
        let a = 0xab00 << 48;
        let b = 0xab80 << 48;
        let both = Prefix::common(&[a, b]);
        assert!(both.covers(exact(a)) && both.covers(exact(b)) && !both.covers(exact(0xaa << 56)));
        assert!(!exact(a).covers(both) && exact(a).covers(exact(a)));
        assert_eq!(Prefix::common(&[0, u64::MAX]), Prefix::default());
        assert!(Prefix::default().covers(exact(u64::MAX)));
    }

    #[test]
    fn a_place_leads_down_through_one_child_at_each_level() {
        let mut shard = ShardKey::from(Topic::Segments);
        let place = Prefix::common(&[0x00ab_cdef << 40]);
        while let Some(child) = shard.child(place) {
            assert_eq!(shard.children().count(), 16);
            assert!(shard.children().filter(|it| it.prefix.covers(place)).eq([child]));
            shard = child;
        }
        assert_eq!((shard.prefix.depth(), shard.prefix.last() >> 40), (4, 0x00ab_cdff));
        assert_eq!(ShardKey::from(Topic::Segments).child(Prefix::common(&[0, 1 << 60])), None);
        assert_eq!(ShardKey::from(Topic::ProfileDirectory).children().count(), 0);
    }
}
