//! The tables of a data folder.

/// A table of the store. The numbers are part of the folder's format, and those that are missing belong to format 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Table {
    /// The node's own settings and address book, by name.
    Node = 0,
    /// Signed records, by shard, author and slot.
    Records = 1,
    /// Until when an author's records are kept, by shard and author.
    Leases = 2,
    /// What runs out, by time.
    Expiries = 5,
    /// This node's notices of withdrawal, by number.
    Withdrawals = 6,
    /// The publication that an idempotency key stands for.
    IdempotencyKeys = 7,
    /// The first publication to use each element or attribute name.
    Names = 8,
    /// The profiles that this node has read, by subscriber and term.
    Mirror = 9,
    /// What each subscriber is owed, in chunks, by subscriber and last position.
    Outbox = 10,
    /// How far each subscriber has acknowledged.
    Sessions = 11,
    /// The subscriptions that were sent each publication, by its number.
    Audiences = 12,
    /// This node's subscriptions, by id.
    Subscriptions = 13,
    /// Their events, in chunks, by subscription and last sequence number.
    Events = 14,
    /// The documents that events refer to and that are not sealed yet, by the last serial in each row.
    Received = 15,
    /// The publications that a subscription has had, in runs, by publisher and last number.
    Seen = 16,
    /// How far each publisher's deliveries have been taken in.
    Positions = 17,
    /// The latest publications that a subscription has had from each publisher.
    Heard = 18,
    /// Single numbers, by name.
    Counters = 19,
    /// How far each subscription's events have been stored and handled.
    Progress = 21,
    /// Removed subscriptions whose rows are still to be deleted.
    Removed = 22,
    /// The trees that publications went down, by number.
    Trees = 23,
    /// The ids of subscriptions that were removed within the retention period.
    Former = 25,
    /// The segments of collections that are held here, by id.
    Segments = 26,
    /// Where subscriptions' events are posted, by name.
    Webhooks = 29,
    /// The events that handlers kept failing on, by subscription and sequence number.
    DeadLetters = 30,
    /// The last event of the latest subscription that was removed under each name.
    RemovedNames = 31,
    /// The files that are a part of the store, by id.
    Files = 32,
    /// The published documents that are not sealed yet, by the last serial in each row.
    Tail = 33,
    /// The segments of published documents, by their first file.
    Sealed = 34,
    /// Which documents have been replaced or withdrawn, by serial.
    Marks = 35,
    /// The withdrawn documents whose bytes are still stored, by serial.
    Purges = 36,
    /// How many events refer to each received document, by the last serial of those that came together.
    References = 40,
    /// The files of received documents, by their last serial.
    ReceivedFiles = 41,
    /// The notices of withdrawal that a subscription has had, by document id.
    Notices = 42,
    /// The documents that a distinct subscription has had, by id.
    Distinct = 43,
    /// What a subscriber has to clear away, by the time when that is due.
    ChoresByTime = 44,
    /// What it has to clear away after the retention period, by the time when that began.
    ChoresByAge = 45,
    /// The chunks of outboxes whose documents expire, by time.
    OutboxExpiries = 46,
    /// The last position that retention has taken from an outbox, by subscriber and subscription.
    Lapsed = 47,
    /// What a migration sorts or counts. It is empty afterwards.
    Scratch = 48,
    /// The notices of withdrawal that go in place of corrections which have ended, or which a node may not read, by number.
    Substitutes = 49,
    /// The received publications that have been corrected or withdrawn, by publisher, document and mark.
    Retracted = 50,
    /// The events that one received document gave many subscriptions, by its serial, until each has filed its own.
    Broadcasts = 51,
    /// The documents that have a key and those that cite it, by the key's hash.
    Citations = 52,
    /// Colleagues' documents that came after their corrections, by id, until those have been repeated.
    LateOriginals = 53,
    /// What a subscription to current documents was given and spared, by subscription and document.
    Told = 54,
    /// The events of shared subscriptions that are not handled yet, by name and sequence number.
    Attempts = 55,
}

impl Table {
    /// Whether values are whole documents, which are read one at a time.
    pub fn is_bulky(self) -> bool {
        matches!(self, Self::Tail | Self::Received | Self::DeadLetters)
    }
}
