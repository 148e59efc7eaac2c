//! Nodes that have fallen behind together catch up together, down a tree with one root.
//!
//! They fall behind when the publisher is faster than their tree, or while a large document is on its way.
//! Left to their retransmitters, each would then cost the publisher a copy of its own.

use std::sync::Arc;

use netx_schemas::chunks::WHOLE_BYTES_MAX;
use netx_store::StoreError;

use super::{
    batcher::Batcher,
    in_flight::WindowSlot,
    outbox::{MESSAGE_BYTES, Outbox, Recipient},
    publications::Unsigned,
    session::{EntrySize, SessionState},
};

/// Several messages are on their way at once, so that every level of the tree has work.
const CATCH_UP_BATCH_BYTES: usize = 4 * MESSAGE_BYTES;

impl Outbox {
    /// Ends window slots that have been acknowledged, and sends what their sessions were owed meanwhile.
    pub(super) fn catch_up_together(self: &Arc<Self>, arrived: Vec<WindowSlot>) {
        let is_waiting = |window_slot: &&WindowSlot| {
            let state = window_slot.session.state.lock();
            state.bytes_in_flight == window_slot.bytes && state.sent == state.settled() && state.owed() > 0
        };
        // Until their window slots end, nothing else sends to these.
        let waiting: Vec<_> = arrived.iter().filter(is_waiting).collect();
        if waiting.len() > 1 {
            let mut batcher = Batcher::new(self, 1);
            if let Err(error) = self.fill(&mut batcher, &waiting) {
                tracing::error!(%error, "cannot read what is owed");
            }
            self.send_batch(batcher.all_together());
        }
        arrived.into_iter().for_each(WindowSlot::release);
    }

    /// Takes the sessions' entries in step, oldest publication first.
    fn fill(&self, batcher: &mut Batcher<'_>, waiting: &[&WindowSlot]) -> Result<(), StoreError> {
        let mut queues = Vec::new();
        for WindowSlot { session, .. } in waiting {
            let SessionState { sent, durable, .. } = *session.state.lock();
            let mut rest = self.entries(session.node, sent, durable);
            queues.push((session, rest.next().transpose()?, rest));
        }
        let admit = |state: &mut SessionState, entry_size: EntrySize| {
            state.reserve(entry_size.count, entry_size.bytes);
            true
        };
        let mut bytes = 0;
        let mut unsigned = Vec::new();
        let mut recipients = Vec::new();
        while bytes < CATCH_UP_BATCH_BYTES
            && let Some(number) = queues.iter().filter_map(|(_, next, _)| Some(next.as_ref()?.number)).min()
        {
            let lookup = self.publications.get(number)?;
            let is_large = lookup
                .found()
                .and_then(|it| it.body.as_ref())
                .is_some_and(|body| body.len() > WHOLE_BYTES_MAX);
            if is_large && bytes > 0 {
                break;
            }
            let mut to = Vec::new();
            for (session, next, rest) in &mut queues {
                if let Some(mut entry) = next.take_if(|entry| entry.number == number) {
                    lookup.address(&mut entry.header);
                    to.push(Recipient { session: Arc::clone(session), header: entry.header });
                    *next = rest.next().transpose()?;
                }
            }
            let header_bytes = to.iter().map(|recipient| recipient.header.bytes()).sum::<usize>();
            bytes += if is_large {
                CATCH_UP_BATCH_BYTES
            } else {
                lookup.found().map_or(0, Unsigned::bytes) + header_bytes
            };
            unsigned.push(lookup.into_found());
            recipients.push(to);
        }
        for (payload, to) in self.publications.sign(unsigned).into_iter().zip(recipients) {
            batcher.add(payload, to, admit, &mut Vec::new());
        }
        Ok(())
    }
}
