//! A subscription's latest documents, for a feed.

use netx_schemas::act::Effect;
use netx_store::{StoreError, Transaction, documents::Mark};

use super::{Event, EventKind, Inbox, SubscriptionError, current::Standing, events::Read};
use crate::Dissemination;

/// A page ends after so many events, or bytes of documents, however few of them it shows.
const EVENTS_MAX: u64 = 4096;
const BYTES_MAX: usize = 32 << 20;

/// Some of a subscription's documents.
#[derive(Clone, Debug, Default)]
pub struct Latest {
    /// The latest first.
    pub events: Vec<Event>,
    /// What to give as `before` for the next of them, if there may be any.
    pub before: Option<u64>,
}

impl Inbox {
    /// A cancellation is always current, since a reader may have what it cancels.
    fn shows(&self, read: &Read, only_current: bool) -> Result<bool, StoreError> {
        let standing = self.standing(&Transaction::new(&*self.store), read)?;
        Ok(standing.is_some_and(|Standing { mark, has_ended, is_over }| {
            let is_past = only_current && read.links.effect != Effect::Cancels && (mark.is_some() || is_over);
            !read.is_private && mark < Some(Mark::Replaced) && !has_ended && !is_past
        }))
    }
}

impl Dissemination {
    /// At most `limit` documents before an event, less those that are private, hidden, withdrawn or expired. A
    /// subscription to current documents also leaves out those that are not.
    pub fn latest(&self, name: &str, before: u64, limit: usize) -> Result<Latest, SubscriptionError> {
        let inbox = &self.inbox;
        let (readable, is_current) =
            inbox.registry.lock().find(name).map(|(_, it)| (it.readable, it.current))?;
        let floor = match inbox.read(name, 0, 1)?.pop().map(|read| read.event) {
            Some(Event { seq, kind: EventKind::Gap { .. } }) => seq,
            _ => inbox.reading_position(name, 0)?,
        };
        let first = before.saturating_sub(1).min(readable);
        let mut events = Vec::new();
        let mut bytes = 0;
        for seq in (floor + 1..=first).rev() {
            if events.len() >= limit || bytes >= BYTES_MAX || first - seq >= EVENTS_MAX {
                return Ok(Latest { events, before: Some(seq + 1) });
            }
            for read in inbox.read(name, seq - 1, 1)? {
                bytes += read.event.bytes();
                events.extend(inbox.shows(&read, is_current)?.then_some(read.event));
            }
        }
        Ok(Latest { events, before: None })
    }

    /// One of those by its `seq`, even if it is no longer current.
    pub fn shown(&self, name: &str, seq: u64) -> Result<Option<Event>, SubscriptionError> {
        let read =
            self.inbox.read(name, seq.saturating_sub(1), 1)?.pop().filter(|read| read.event.seq == seq);
        let Some(read) = read else { return Ok(None) };
        Ok(self.inbox.shows(&read, false)?.then_some(read.event))
    }
}
