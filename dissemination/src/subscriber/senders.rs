//! Publishers that send what was not asked for: counting that, slowing them down, and blocking them.

use std::time::Duration;

use netx_rendezvous::Role;
use netx_schemas::NodeId;
use netx_store::StoreError;
use tokio::time::Instant;

use super::Inbox;
use crate::Dissemination;

/// Each unwanted document puts its publisher this much in debt, which time pays off.
const DEBT_EACH: Duration = Duration::from_millis(100);

/// With more debt than this, it is turned away.
const DEBT_TOLERATED: Duration = Duration::from_secs(10);

/// So it is turned away for at most 10 s at a time, and what is wanted from it still comes.
const DEBT_MAX: Duration = Duration::from_secs(20);

/// How a publisher has behaved towards this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conduct {
    /// The publisher.
    pub id: NodeId,
    /// The documents from it that no subscription took.
    pub unwanted: u64,
    /// It has lately sent so many of those that it is being turned away.
    pub is_throttled: bool,
    /// All that it sends is dropped.
    pub is_blocked: bool,
}

impl Inbox {
    pub(crate) fn is_throttled(&self, publisher: NodeId) -> bool {
        self.penalties.lock().get(&publisher).is_some_and(|&paid| paid > Instant::now() + DEBT_TOLERATED)
    }

    pub(super) fn charge(&self, publisher: NodeId, unwanted: u32) {
        let now = Instant::now();
        let mut penalties = self.penalties.lock();
        penalties.retain(|_, paid| *paid > now);
        let paid = penalties.entry(publisher).or_insert(now);
        *paid = (*paid + DEBT_EACH * unwanted).min(now + DEBT_MAX);
    }
}

impl Dissemination {
    /// Blocks a publisher, or ends that. What it sends meanwhile is acknowledged and dropped.
    pub async fn set_blocked(&self, publisher: NodeId, is_blocked: bool) -> Result<(), StoreError> {
        self.inbox.write(|writer| {
            writer.source(publisher).is_blocked = is_blocked;
            Ok(())
        })?;
        self.inbox.flush().await
    }

    /// Whether a publisher is blocked here or revoked, so that its documents are not to be shown.
    pub fn shuns(&self, publisher: NodeId) -> bool {
        self.inbox.registry.lock().source(publisher).is_blocked
            || self.inbox.rpc.role(publisher) == Role::Revoked
    }

    /// The publishers that are blocked, or have sent an unwanted document.
    pub fn suspect_senders(&self) -> Vec<Conduct> {
        let sources = self.inbox.registry.lock().sources.clone();
        let suspect = sources.into_iter().filter(|(_, source)| source.is_blocked || source.unwanted > 0);
        suspect
            .map(|(id, source)| Conduct {
                id,
                unwanted: source.unwanted,
                is_throttled: self.inbox.is_throttled(id),
                is_blocked: source.is_blocked,
            })
            .collect()
    }
}
