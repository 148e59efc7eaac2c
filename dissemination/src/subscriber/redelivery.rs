//! Giving a subscription one of its earlier events again.

use netx_schemas::{
    act::Act,
    delivery::{Publication, Readers},
};

use super::{
    EventKind, SubscriptionError,
    log::{StoredEvent, StoredKind},
};
use crate::Dissemination;

impl Dissemination {
    /// Appends a copy of an event, which retention may long have taken, and returns once that is on disk.
    pub async fn redeliver(&self, name: &str, event: EventKind) -> Result<(), SubscriptionError> {
        let inbox = &self.inbox;
        let (subscription, _) = inbox.registry.lock().find(name)?;
        inbox.store.check_room(0)?;
        inbox.write(|writer| {
            if writer.progress(subscription).is_none() {
                return Ok(());
            }
            let (publisher, kind) = match event {
                EventKind::Document {
                    id,
                    publisher,
                    published_us,
                    meta,
                    source,
                    replaces,
                    expires_us,
                    bytes,
                    ..
                } => {
                    // Who may read it is no longer known, and a feed has shown it already.
                    let to = Readers([inbox.id].into());
                    let act = Act::default();
                    let publication = Publication {
                        number: published_us,
                        id,
                        act,
                        meta,
                        source,
                        expires_us,
                        replaces,
                        tree: None,
                        to,
                    };
                    let body = writer.log.next_serial();
                    writer.log.add_document(body, &publication, &bytes, 1);
                    (Some(publisher), StoredKind::Document { body, late: true })
                }
                EventKind::Withdrawn { id, publisher } => (Some(publisher), StoredKind::Withdrawn(id)),
                EventKind::Overrun { id, publisher } => (Some(publisher), StoredKind::Overrun(id)),
                EventKind::Gap { publisher, reason } => (publisher, StoredKind::Gap(reason)),
                EventKind::Skipped => return Ok(()),
            };
            // With no number, it leaves alone what is known of the publisher's repeats.
            writer.push(subscription, publisher, StoredEvent { seq: 0, number: 0, end: None, kind })
        })?;
        Ok(inbox.flush().await?)
    }
}
