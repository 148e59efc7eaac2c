//! What one member may cost this node: records in the index, and requests.
//!
//! A node stores all its own records, so it knows when it has reached what any holder allows it, and can
//! refuse its user before a holder refuses it.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use netx_schemas::{NodeId, call::Refusal, shard::Topic};
use parking_lot::Mutex;
use tokio::time::Instant;

/// What a record takes besides its body.
pub(crate) const RECORD_OVERHEAD_BYTES: usize = 400;

/// A mailbox's note is taken in past the quota, if it is no larger than this.
pub(crate) const MAILBOX_NOTE_BYTES_MAX: usize = 16 << 10;

/// A second's requests may come at once.
const BURST: Duration = Duration::from_secs(1);

/// A request past the rate waits for its turn, unless that is further off than this.
const QUEUEING_MAX: Duration = Duration::from_secs(2);

/// With more paces than this, those of quiet members are forgotten.
const PACES_KEPT: usize = 4096;

/// The limits on each member. All nodes of an overlay should have the same.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    /// Its subscriptions, each counted once for every name that it is filed under.
    pub subscriptions_max: u64,
    /// Its records in the index.
    pub index_bytes_max: u64,
    /// Its requests to one node.
    pub requests_per_second_max: NonZeroU32,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            subscriptions_max: 2_000_000,
            index_bytes_max: 8 << 30,
            requests_per_second_max: NonZeroU32::new(5_000).expect("it is not zero"),
        }
    }
}

/// A member would go past a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuotaError {
    /// That on subscriptions.
    #[error("this node has reached a member's quota of {0} subscriptions")]
    Subscriptions(u64),
    /// That on index space.
    #[error("this node has reached a member's quota of {0} bytes in the overlay's index")]
    IndexBytes(u64),
}

/// What records count for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Live profiles.
    pub profiles: u64,
    /// Bytes.
    pub bytes: u64,
}

impl Usage {
    pub(crate) fn of(topic: Topic, body_bytes: Option<usize>) -> Self {
        // Mailbox batches have a quota of their own.
        let counted_max = if let Topic::Mailbox(_) = topic { MAILBOX_NOTE_BYTES_MAX } else { usize::MAX };
        Self {
            profiles: (matches!(topic, Topic::Profiles(_)) && body_bytes.is_some()).into(),
            bytes: (RECORD_OVERHEAD_BYTES + body_bytes.unwrap_or(0).min(counted_max)) as u64,
        }
    }

    /// How much more this is than another.
    pub(crate) fn beyond(self, other: Self) -> Self {
        Self {
            profiles: self.profiles.saturating_sub(other.profiles),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

/// What each member has used.
pub struct Accounts {
    quotas: Quotas,
    usages: Mutex<BTreeMap<NodeId, Usage>>,
    /// When a member's requests so far are paid for, as in the generic cell rate algorithm. Its pings are
    /// kept apart, or a busy member would take this node for absent.
    paces: Mutex<BTreeMap<(NodeId, bool), Instant>>,
}

impl Accounts {
    pub(crate) fn new(quotas: Quotas) -> Self {
        Self { quotas, usages: Mutex::default(), paces: Mutex::default() }
    }

    /// Whether a member's records may grow by so much.
    pub fn check(&self, member: NodeId, growth: Usage) -> Result<(), QuotaError> {
        let used = self.usages.lock().get(&member).copied().unwrap_or_default();
        let Quotas { subscriptions_max, index_bytes_max, .. } = self.quotas;
        if growth.profiles > subscriptions_max.saturating_sub(used.profiles) {
            Err(QuotaError::Subscriptions(subscriptions_max))
        } else if growth.bytes > index_bytes_max.saturating_sub(used.bytes) {
            Err(QuotaError::IndexBytes(index_bytes_max))
        } else {
            Ok(())
        }
    }

    pub(crate) fn replace(&self, member: NodeId, old: Usage, new: Usage) {
        let mut usages = self.usages.lock();
        let used = usages.entry(member).or_default();
        *used = Usage { profiles: used.profiles + new.profiles, bytes: used.bytes + new.bytes }.beyond(old);
        if used.bytes == 0 {
            usages.remove(&member);
        }
    }

    /// How long a request must wait before it is handled.
    pub(crate) fn pace(&self, member: NodeId, is_ping: bool) -> Result<Duration, Refusal> {
        let now = Instant::now();
        let rate = self.quotas.requests_per_second_max;
        let mut paces = self.paces.lock();
        if paces.len() > PACES_KEPT {
            paces.retain(|_, paid| *paid > now);
        }
        let paid = paces.entry((member, is_ping)).or_insert(now);
        let wait = paid.saturating_duration_since(now + BURST);
        if wait > QUEUEING_MAX {
            return Err(Refusal::Unable(format!("a member may make {rate} requests a second")));
        }
        *paid = now.max(*paid) + Duration::from_secs(1) / rate.get();
        Ok(wait)
    }
}
