//! Leaving out the documents that no longer stand when they are read.
//!
//! A reader must still hear of the end of whatever it was given. So it is noted what it was spared, and in any doubt a
//! correction is given.

use std::sync::Arc;

use netx_schemas::{
    DocumentId, NodeId,
    act::{Effect, Origin},
    delivery::SubscriptionId,
};
use netx_store::{StoreError, Table, Transaction, documents::Mark, keys::key, segment::parse_stored};
use netx_xpath::{Context, Filter};
use serde::{Deserialize, Serialize};

use super::{Event, EventKind, Inbox, SubscriptionError, events::Read};
use crate::{expiry::Expiry, inline_budget};

/// A row of [`Table::Told`].
#[derive(PartialEq, Serialize, Deserialize)]
enum Told {
    Given,
    /// With the earlier documents that it would have replaced for the reader.
    Spared(Vec<DocumentId>),
}

/// What has become of a received document.
pub(super) struct Standing {
    pub(super) mark: Option<Mark>,
    /// Its publication has expired.
    pub(super) has_ended: bool,
    /// It is past the end that it states.
    pub(super) is_over: bool,
}

impl Inbox {
    /// None if an event is no document.
    pub(super) fn standing(
        &self,
        rows: &Transaction<'_>,
        read: &Read,
    ) -> Result<Option<Standing>, StoreError> {
        let EventKind::Document { id, publisher, published_us, ref bytes, .. } = read.event.kind else {
            return Ok(None);
        };
        let now_us = self.clock.now_us();
        let retraction = Self::retracted(rows, Origin { publisher, number: published_us }, id)?;
        let stated_end_us = read.links.stated_end_us.or_else(|| {
            self.citation_rules
                .stated_end_us(&parse_stored(bytes).ok()?, &self.context(published_us, bytes))
                .ok()?
        });
        Ok(Some(Standing {
            mark: retraction.map(|it| it.mark).or(read.links.is_outdated.then_some(Mark::Superseded)),
            has_ended: read.ends_us.is_some_and(|end_us| end_us <= now_us),
            is_over: stated_end_us.is_some_and(|end_us| end_us <= now_us),
        }))
    }

    fn context(&self, published_us: u64, body: &[u8]) -> Context {
        inline_budget(Context::at((published_us / 1000).cast_signed(), self.limits.work_max), body)
    }

    pub(super) fn only_current(&self, name: &str, reads: Vec<Read>) -> Result<Vec<Event>, SubscriptionError> {
        let (subscription, filters, may_have_read) =
            self.registry.lock().find(name).map(|(id, it)| (id, it.filters.clone(), it.may_have_read))?;
        Ok(self.documents.change(|change| {
            let mut reader =
                Reader { inbox: self, rows: &mut change.rows, subscription, filters, may_have_read };
            reads.into_iter().map(|read| reader.screen(read)).collect()
        })?)
    }
}

struct Reader<'r, 'a> {
    inbox: &'r Inbox,
    rows: &'r mut Transaction<'a>,
    subscription: SubscriptionId,
    filters: Option<Arc<[Filter]>>,
    may_have_read: u64,
}

impl Reader<'_, '_> {
    fn told(&self, id: DocumentId) -> Result<Option<Told>, StoreError> {
        self.rows.load(Table::Told, &key(self.subscription).and(id))
    }

    fn note(&mut self, id: DocumentId, told: &Told) -> Result<(), StoreError> {
        if self.told(id)?.is_none_or(|known| known != Told::Given && known != *told) {
            self.rows.put(Table::Told, key(self.subscription).and(id), told);
            let due_us = self.inbox.clock.now_us().saturating_add(self.inbox.settings.retention_us());
            Expiry::Told(self.subscription, id).schedule(self.rows, due_us);
        }
        Ok(())
    }

    /// What the reader may have in place of some documents.
    fn held(&self, originals: &[DocumentId]) -> Result<Vec<DocumentId>, StoreError> {
        let mut held = Vec::new();
        for &original in originals {
            let ids =
                if let Some(Told::Spared(earlier)) = self.told(original)? { earlier } else { vec![original] };
            held.retain(|id| !ids.contains(id));
            held.extend(ids);
        }
        Ok(held)
    }

    /// A notice for the last that the reader is known to have been given, or else for the last that it may have.
    fn withdrawal(&self, held: &[DocumentId], publisher: NodeId) -> Result<EventKind, StoreError> {
        for &id in held.iter().rev() {
            if self.told(id)? == Some(Told::Given) {
                return Ok(EventKind::Withdrawn { id, publisher });
            }
        }
        Ok(held.last().map_or(EventKind::Skipped, |&id| EventKind::Withdrawn { id, publisher }))
    }

    fn may_match(&self, bytes: &[u8], published_us: u64) -> bool {
        let Some((filters, document)) = self.filters.as_ref().zip(parse_stored(bytes).ok()) else {
            return true;
        };
        let context = self.inbox.context(published_us, bytes);
        filters.iter().any(|filter| filter.matches(&document, &context).unwrap_or(true))
    }

    fn screen(&mut self, read: Read) -> Result<Event, StoreError> {
        let standing = self.inbox.standing(self.rows, &read)?;
        let Read { event: Event { seq, mut kind }, links, .. } = read;
        match (&mut kind, standing) {
            (&mut EventKind::Withdrawn { id, publisher }, _) => {
                kind = self.withdrawal(&self.held(&[id])?, publisher)?
            }
            (
                &mut EventKind::Document { id, publisher, published_us, ref mut replaces, ref bytes, .. },
                Some(it),
            ) => {
                let mut held = self.held(replaces)?;
                let is_wanted = replaces.is_empty()
                    || !held.is_empty()
                    || links.repeated_from.is_none() && self.may_match(bytes, published_us);
                let ends_held = links.effect == Effect::Cancels && !held.is_empty();
                if ends_held || is_wanted && it.mark.is_none() && !it.has_ended && !it.is_over {
                    held.retain(|id| !replaces.contains(id));
                    replaces.extend(held);
                    self.note(id, &Told::Given)?;
                    return Ok(Event { seq, kind });
                }
                if links.effect == Effect::Mentions {
                    held.retain(|id| !links.cited.contains(id));
                }
                // No later correction is known that would tell the reader of the end of what it has.
                kind =
                    if it.mark.is_none() { self.withdrawal(&held, publisher)? } else { EventKind::Skipped };
                if seq > self.may_have_read {
                    self.note(id, &Told::Spared(held))?;
                }
            }
            _ => {}
        }
        Ok(Event { seq, kind })
    }
}
