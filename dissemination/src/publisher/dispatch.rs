//! Sending what has been routed down its trees, once it is on disk.
//!
//! It is a task of its own so that the router matches the next batch while this one is flushed.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::StoreError;
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{Cargo, Load, Stop},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    Reply,
    link::Link,
    outbox::{MESSAGE_BYTES, Outbox, Owed, Recipient},
};
use crate::{
    Receipt,
    relay::{by_root, send_down},
    tree,
};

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

pub(super) fn start(outbox: &Arc<Outbox>, fanout: u16) -> mpsc::Sender<Dispatch> {
    let (dispatcher, mut queue) = mpsc::channel::<Dispatch>(QUEUED_MAX);
    let running = outbox.clone();
    outbox.overlay.tasks.spawn(async move {
        // What a failed flush left behind goes out with the next that succeeds.
        let (mut dispatches, mut owed) = (Vec::new(), Vec::new());
        while queue.recv_many(&mut dispatches, QUEUED_MAX).await > 0 {
            let mut waiting = Vec::new();
            for dispatch in dispatches.drain(..) {
                owed.extend(dispatch.owed);
                waiting.extend(dispatch.waiting);
            }
            match running.overlay.store.sync().await {
                Ok(()) => running.dispatch(std::mem::take(&mut owed), waiting, fanout),
                Err(error) => waiting.into_iter().for_each(|waiting| waiting.fail(&error)),
            }
        }
    });
    dispatcher
}

fn flight_bytes(load: &Load, stop: &Stop) -> usize {
    load.bytes() + stop.slip.bytes()
}

impl Outbox {
    fn dispatch(self: &Arc<Self>, owed: Vec<Owed>, waiting: Vec<Waiting>, fanout: u16) {
        let mut outcomes: BTreeMap<u64, (usize, Vec<(NodeId, NodeId)>)> = BTreeMap::new();
        let (mut links, mut forests, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        for Owed { number, load, to } in owed {
            let (matched, edges) = outcomes.entry(number).or_default();
            *matched += to.iter().map(|recipient| recipient.slip.addressees.matched.len()).sum::<usize>();
            links.extend(to.iter().map(|recipient| (recipient.link.node, recipient.link.clone())));
            let (readers, others) = to.into_iter().partition(|it| !it.slip.addressees.matched.is_empty());
            let notice = Load { publication: load.publication.clone(), body: None };
            bytes += load.bytes();
            let cargo = self.plant(load, readers, fanout);
            edges.extend(
                tree::edges(self.overlay.id, &cargo.stops).into_iter().filter(|(up, down)| up != down),
            );
            forests.extend([cargo, self.plant(notice, others, fanout)]);
            if bytes >= MESSAGE_BYTES {
                self.launch(std::mem::take(&mut forests), &links);
                bytes = 0;
            }
        }
        self.launch(forests, &links);
        links.values().for_each(|link| link.changed.raise());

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

    /// Makes the trees for those recipients that are up, and up to date.
    fn plant(&self, load: Load, recipients: Vec<Recipient>, fanout: u16) -> Cargo {
        let (own, mut audience, mut at_home) = (self.overlay.id, Vec::new(), None);
        for Recipient { link, slip, fanout } in recipients {
            let Some(key) = self.overlay.pair_key(link.node) else { continue };
            let stop = Stop { node: link.node, descendants: 0, tag: load.tag(&key, own, &slip), slip };
            let is_present = !self.overlay.is_absent(link.node);
            if !link.state.lock().release(stop.slip.position.count, flight_bytes(&load, &stop), is_present) {
                continue;
            }
            if link.node == own {
                at_home = Some(stop);
            } else {
                audience.push((stop, fanout));
            }
        }
        let mut stops = tree::arrange(own, fanout, audience);
        stops.extend(at_home);
        Cargo { load, stops }
    }

    /// Each child has a task of its own, so that a slow subtree keeps no other's acknowledgements waiting.
    fn launch(self: &Arc<Self>, forests: Vec<Cargo>, links: &BTreeMap<NodeId, Arc<Link>>) {
        for (child, cargo) in by_root(forests) {
            let mut flights: BTreeMap<NodeId, (Arc<Link>, u64, usize)> = BTreeMap::new();
            for Cargo { load, stops } in &cargo {
                for stop in stops {
                    let (_, through, bytes) =
                        flights.entry(stop.node).or_insert_with(|| (links[&stop.node].clone(), 0, 0));
                    (*through, *bytes) = (stop.slip.position.count, *bytes + flight_bytes(load, stop));
                }
            }
            let outbox = self.clone();
            self.overlay.tasks.spawn(async move {
                let overlay = &outbox.overlay;
                for ack in send_down(overlay, (overlay.id, overlay.clock.now_us()), [(child, cargo)]).await {
                    if let Some((link, ..)) = flights.get(&ack.node)
                        && let Some(position) = outbox.verified(link, &ack)
                        && outbox.can_go_on_from(link, position) == Ok(true)
                    {
                        link.state.lock().acknowledge(position.count);
                    }
                }
                for (link, through, bytes) in flights.into_values() {
                    link.update(|state| state.land(through, bytes));
                }
            });
        }
    }
}
