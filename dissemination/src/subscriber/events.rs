//! Reading and acknowledging a subscription's events.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::{DocumentId, NodeId, act::Links, delivery::GapReason};
use netx_store::{
    StoreError, Table, UnlessDamaged,
    keys::{key, trailing_number},
};

use super::{
    Inbox, SubscriptionError,
    log::{Chunk, Received, StoredEvent, StoredKind},
};
use crate::Dissemination;

/// One read takes no more events once it has this many bytes of documents.
const READ_BYTES: usize = 1 << 20;

/// Something that happened to a subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Counts from 1 under each name.
    pub seq: u64,
    /// What it was.
    pub kind: EventKind,
}

impl Event {
    pub(super) fn bytes(&self) -> usize {
        if let EventKind::Document { bytes, .. } = &self.kind { bytes.len() } else { 0 }
    }
}

/// What can happen to a subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A document matched, or corrects one that did.
    Document {
        /// The document.
        id: DocumentId,
        /// Who signed it.
        publisher: NodeId,
        /// When, on the publisher's clock.
        published_us: u64,
        /// Whether a later publication by the same publisher came before it.
        late: bool,
        /// The publisher's labels.
        meta: BTreeMap<String, String>,
        /// The name of the file that it came from.
        source: Option<String>,
        /// The documents that it corrects.
        replaces: Vec<DocumentId>,
        /// When it ends, on the publisher's clock.
        expires_us: Option<u64>,
        /// Its exact bytes.
        bytes: Bytes,
    },
    /// A document that was owed to the subscription has been withdrawn.
    Withdrawn {
        /// The document.
        id: DocumentId,
        /// Who withdrew it.
        publisher: NodeId,
    },
    /// The filter could not be decided on a document: it failed, or needed more than the publisher's limits.
    Overrun {
        /// The document.
        id: DocumentId,
        /// Who published it.
        publisher: NodeId,
    },
    /// In a subscription to current documents, one that no longer stood. It is only there to be acknowledged.
    Skipped,
    /// Some events may be missing.
    Gap {
        /// Whose, if that is known.
        publisher: Option<NodeId>,
        /// Why.
        reason: GapReason,
    },
}

/// An event, with what says whether its document still stands.
pub(super) struct Read {
    pub(super) event: Event,
    pub(super) links: Links,
    pub(super) is_private: bool,
    /// When its publication expires, on this node's clock.
    pub(super) ends_us: Option<u64>,
}

impl From<Event> for Read {
    fn from(event: Event) -> Self {
        Self { event, links: Links::default(), is_private: false, ends_us: None }
    }
}

/// Stands for the pruned events up to `seq`.
fn pruned(seq: u64) -> Read {
    Event { seq, kind: EventKind::Gap { publisher: None, reason: GapReason::Retention } }.into()
}

impl Inbox {
    pub(super) fn reading_position(&self, name: &str, after: u64) -> Result<u64, StoreError> {
        if after == 0 { self.seq_before_first(name) } else { Ok(after) }
    }

    fn expand(&self, publisher: Option<NodeId>, event: StoredEvent) -> Result<Read, StoreError> {
        let StoredEvent { seq, kind, end, .. } = event;
        let kind = match (kind, publisher) {
            (StoredKind::Document { body, late }, Some(publisher)) => {
                let Some(received) = self.bodies.get(body).unless_damaged()? else {
                    let kind = EventKind::Gap { publisher: Some(publisher), reason: GapReason::Damage };
                    return Ok(Event { seq, kind }.into());
                };
                let Some(Received { publication, body }) = received else { return Ok(pruned(seq)) };
                let kind = EventKind::Document {
                    id: publication.id,
                    publisher,
                    published_us: publication.number,
                    late,
                    meta: publication.meta,
                    source: publication.source,
                    replaces: publication.replaces,
                    expires_us: publication.expires_us,
                    bytes: body,
                };
                return Ok(Read {
                    event: Event { seq, kind },
                    links: publication.act.links,
                    is_private: !publication.to.is_public(),
                    ends_us: end.map(|end| end.here_us),
                });
            }
            (StoredKind::Withdrawn(id), Some(publisher)) => EventKind::Withdrawn { id, publisher },
            (StoredKind::Overrun(id), Some(publisher)) => EventKind::Overrun { id, publisher },
            (StoredKind::Gap(reason), publisher) => EventKind::Gap { publisher, reason },
            (_, None) => return Err(StoreError::Failed("a stored event has no publisher".into())),
        };
        Ok(Event { seq, kind }.into())
    }

    pub(super) fn read(&self, name: &str, after: u64, limit: usize) -> Result<Vec<Read>, SubscriptionError> {
        let after = self.reading_position(name, after)?;
        let (id, readable, unfiled) = {
            let registry = self.registry.lock();
            let (id, subscription) = registry.find(name)?;
            let last_filed = subscription.progress.last_filed();
            let skipped = after.checked_sub(last_filed).unwrap_or(u64::MAX);
            let count = subscription.readable.saturating_sub(after).min(limit as u64);
            let unfiled = subscription.unfiled.iter().skip(skipped as usize).take(count as usize);
            (id, subscription.readable.min(last_filed), Vec::from_iter(unfiled.cloned()))
        };
        let mut events = Vec::new();
        let mut last = after;
        let mut read_bytes = 0;
        for (broadcast, before) in unfiled.iter().zip(after..=u64::MAX) {
            let read = self.expand(Some(broadcast.publisher), broadcast.event(before + 1))?;
            read_bytes += read.event.bytes();
            events.push(read);
            if read_bytes >= READ_BYTES {
                break;
            }
        }
        let mut chunk_seq = after;
        while last < readable && events.len() < limit {
            let Some((row, chunk)) =
                self.store.first_row::<Chunk>(Table::Events, &key(id), &key(chunk_seq + 1))?
            else {
                events.push(pruned(readable));
                break;
            };
            chunk_seq = trailing_number(&row);
            for stored in chunk.events.into_iter().filter(|stored| stored.seq > after) {
                let missing_through = readable.min(stored.seq - 1);
                if missing_through > last {
                    events.push(pruned(missing_through));
                }
                if stored.seq > readable || events.len() == limit {
                    return Ok(events);
                }
                let read = self.expand(chunk.publisher, stored)?;
                read_bytes += read.event.bytes();
                last = read.event.seq;
                events.push(read);
                if read_bytes >= READ_BYTES || events.len() == limit {
                    return Ok(events);
                }
            }
        }
        Ok(events)
    }
}

impl Dissemination {
    /// The next events after `after`: at most `limit`, and none only if there are none. One gap stands for any
    /// that have been pruned. After 0 is from the subscription's first event.
    pub fn events(&self, name: &str, after: u64, limit: usize) -> Result<Vec<Event>, SubscriptionError> {
        let inbox = &self.inbox;
        let is_current = inbox.registry.lock().find(name)?.1.current;
        match is_current {
            false => Ok(inbox.read(name, after, limit)?.into_iter().map(|read| read.event).collect()),
            // The mail may have the cancellation of what has come so far.
            true if inbox.awaits_mail() => Ok(Vec::new()),
            true => inbox.only_current(name, inbox.read(name, after, limit)?),
        }
    }

    /// Ends when a subscription has an event after `after`, or is removed.
    pub async fn wait_for_events(&self, name: &str, after: u64) -> Result<(), SubscriptionError> {
        let registry = &self.inbox.registry;
        let (id, changed, is_current) =
            registry.lock().find(name).map(|(id, it)| (id, it.changed.clone(), it.current))?;
        if is_current {
            self.inbox.until_mail_is_read().await;
        }
        let after = self.inbox.reading_position(name, after)?;
        let readable = || registry.lock().subscriptions.get(&id).map(|subscription| subscription.readable);
        let waiting = changed.until(|| readable().is_none_or(|seq| seq > after));
        self.inbox.tasks.until_stopped(waiting).await.ok_or(SubscriptionError::Stopped)?;
        readable().map(drop).ok_or_else(|| SubscriptionError::Unknown(name.into()))
    }

    /// Notes that all events up to `seq` have been handled.
    pub async fn acknowledge(&self, name: &str, seq: u64) -> Result<(), SubscriptionError> {
        let (id, last) = self.inbox.registry.lock().find(name).map(|(id, it)| (id, it.readable))?;
        if seq > last {
            return Err(SubscriptionError::NoSuchEvent { seq, last });
        }
        self.inbox.write(|writer| {
            if let Some(progress) = writer.progress(id) {
                progress.acknowledged = progress.acknowledged.max(seq);
            }
            Ok(())
        })?;
        Ok(self.inbox.flush().await?)
    }
}
