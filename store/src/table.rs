//! The tables of a data folder.

/// A table of the store. The numbers are part of the folder's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Table {
    /// The node's own settings and address book, by name.
    Node = 0,
    /// Signed records, by shard, author and slot.
    Records = 1,
    /// Until when an author's records are kept, by shard and author.
    Leases = 2,
    /// The bytes of stored documents, by id.
    Documents = 3,
    /// Why a document is stored here, by id.
    References = 4,
    /// What runs out, by time.
    Expiries = 5,
    /// This node's publications, by number.
    Log = 6,
    /// The publication that an idempotency key stands for.
    IdempotencyKeys = 7,
    /// The first publication to use each element or attribute name.
    Names = 8,
    /// The profiles that this node has read, by subscriber and term.
    Mirror = 9,
    /// What each subscriber is owed, by subscriber and position.
    Outbox = 10,
    /// How far each subscriber has acknowledged.
    Sessions = 11,
    /// The subscriptions that were sent a document, by its id.
    Audiences = 12,
    /// This node's subscriptions, by id.
    Subscriptions = 13,
    /// Their events, by subscription and sequence number.
    Events = 14,
    /// The publications and bytes that events refer to, by arrival.
    Received = 15,
    /// The publications that a subscription has had, by document id.
    Seen = 16,
    /// How far each publisher's deliveries have been taken in.
    Positions = 17,
    /// The latest publication that a subscription has had from each publisher.
    Heard = 18,
    /// Single numbers, by name.
    Counters = 19,
    /// The numbers of this node's publications, by document id.
    Publications = 20,
    /// How far each subscription's events have been stored and handled.
    Progress = 21,
    /// Removed subscriptions whose rows are still to be deleted.
    Removed = 22,
    /// The trees that publications went down, by document id.
    Trees = 23,
    /// Private documents, by reader and id. The node's own rows have their signatures.
    Private = 24,
    /// The ids of subscriptions that were removed within the retention period.
    Former = 25,
    /// The segments of collections that are held here, by id.
    Segments = 26,
    /// Their blocks, by part, section and number.
    Blocks = 27,
    /// The part that each document of this node's collections is in, by collection and document id.
    Collected = 28,
    /// Where subscriptions' events are posted, by name.
    Webhooks = 29,
    /// The events that handlers kept failing on, by subscription and sequence number.
    DeadLetters = 30,
    /// The last event of the latest subscription that was removed under each name.
    RemovedNames = 31,
    /// The files that are a part of the store, by id.
    Files = 32,
}

impl Table {
    /// Whether values are whole documents, which a store may want to keep apart from small rows.
    pub fn is_bulky(self) -> bool {
        matches!(self, Self::Documents | Self::Received | Self::Blocks | Self::DeadLetters)
    }
}
