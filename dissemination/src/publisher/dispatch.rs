//! Sending what has been routed down its trees, once it is on disk.
//!
//! It is a task of its own so that the router matches the next batch while this one is flushed.

use std::{collections::BTreeMap, sync::Arc};

use netx_schemas::{DocumentId, NodeId};
use netx_store::StoreError;
use tokio::sync::{mpsc, oneshot};

use super::{
    Reply,
    batcher::Batcher,
    outbox::{Outbox, Owed, Recipient},
    session::SessionState,
};
use crate::Receipt;

/// How many batches the router may be ahead of the disk.
const QUEUED_MAX: usize = 8;

pub(super) enum Waiting {
    /// `matched` is what earlier dispatches found.
    Receipt {
        id: DocumentId,
        number: u64,
        matched: usize,
        reply: Reply,
    },
    Flush(oneshot::Sender<()>),
}

impl Waiting {
    pub(super) fn fail(self, error: &StoreError) {
        if let Self::Receipt { reply, .. } = self {
            drop(reply.send(Err(error.clone().into())));
        }
    }
}

pub(super) struct Dispatch {
    pub(super) owed: Vec<Owed>,
    pub(super) waiting: Vec<Waiting>,
}

pub(super) fn start(outbox: &Arc<Outbox>) -> mpsc::Sender<Dispatch> {
    let (dispatcher, mut queue) = mpsc::channel::<Dispatch>(QUEUED_MAX);
    let running = outbox.clone();
    outbox.tasks.spawn(async move {
        // What a failed flush left behind goes out with the next that succeeds.
        let mut dispatches = Vec::new();
        let mut owed = Vec::new();
        while queue.recv_many(&mut dispatches, QUEUED_MAX).await > 0 {
            let mut waiting = Vec::new();
            for dispatch in dispatches.drain(..) {
                owed.extend(dispatch.owed);
                waiting.extend(dispatch.waiting);
            }
            match running.store.sync().await {
                Ok(()) => running.dispatch(std::mem::take(&mut owed), waiting),
                Err(error) => waiting.into_iter().for_each(|waiting| waiting.fail(&error)),
            }
        }
    });
    dispatcher
}

impl Outbox {
    fn dispatch(self: &Arc<Self>, owed: Vec<Owed>, waiting: Vec<Waiting>) {
        let mut outcomes: BTreeMap<u64, (usize, Vec<(NodeId, NodeId)>)> = BTreeMap::new();
        let mut sessions = BTreeMap::new();
        let mut batcher = Batcher::new(self, self.fanout);
        for Owed { number, payload, to } in owed {
            let (matched, edges) = outcomes.entry(number).or_default();
            for Recipient { session, header } in &to {
                *matched += header.addressees.matched.len();
                sessions.entry(session.node).or_insert_with(|| session.clone());
            }
            batcher.add(payload, to, SessionState::mark_durable, edges);
        }
        // Each subtree flies by itself, so that a slow one keeps no other's acknowledgements waiting.
        batcher.by_subtree().for_each(|in_flight| self.send_batch(in_flight));
        sessions.values().for_each(|session| session.changed.raise());

        for waiting in waiting {
            match waiting {
                Waiting::Receipt { id, number, matched: earlier, reply } => {
                    let (matched, tree) = outcomes.get(&number).cloned().unwrap_or_default();
                    drop(reply.send(Ok(Receipt { id, matched: matched.max(earlier), tree })));
                }
                Waiting::Flush(reply) => reply.send(()).unwrap_or_default(),
            }
        }
    }
}
