//! Carrying loads down their trees, and acknowledgements back up.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

use futures::{StreamExt, future::join, stream::FuturesUnordered};
use netx_rendezvous::Overlay;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    delivery::{Ack, Cargo, Carry, Load},
};

use crate::{Dissemination, subscriber::Delivery, tree::trees};

/// Sorts forests into one consignment for each node that is the root of a tree.
pub(crate) fn by_root(forests: impl IntoIterator<Item = Cargo>) -> BTreeMap<NodeId, Vec<Cargo>> {
    let mut consignments: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Cargo { load, stops } in forests {
        for tree in trees(&stops) {
            consignments
                .entry(tree[0].node)
                .or_default()
                .push(Cargo { load: load.clone(), stops: tree.to_vec() });
        }
    }
    consignments
}

fn below_root(cargo: &[Cargo]) -> BTreeMap<NodeId, Vec<Cargo>> {
    let forwarded = cargo.iter().filter(|cargo| cargo.stops.len() > 1);
    by_root(forwarded.map(|cargo| Cargo { load: cargo.load.clone(), stops: cargo.stops[1..].to_vec() }))
}

/// Sends consignments on and gathers the acknowledgements. A child that fails has its children adopted.
pub(crate) async fn send_down(
    overlay: &Overlay,
    (publisher, sent_us): (NodeId, u64),
    consignments: impl IntoIterator<Item = (NodeId, Vec<Cargo>)>,
) -> Vec<Ack> {
    let send = async |(child, cargo): (NodeId, Vec<Cargo>)| {
        let carry = Carry { publisher, sent_us, reset: None, cargo };
        if overlay.is_absent(child) {
            return Err(carry.cargo);
        }
        overlay.call(child, &carry).await.map_err(|error| {
            tracing::debug!(%error, ?child, "a child took no delivery");
            carry.cargo
        })
    };
    let mut sending: FuturesUnordered<_> = consignments.into_iter().map(send).collect();
    let mut acks = Vec::new();
    while let Some(outcome) = sending.next().await {
        match outcome {
            Ok(from_below) => acks.extend(from_below),
            Err(orphaned) => sending.extend(below_root(&orphaned).into_iter().map(send)),
        }
    }
    acks
}

/// Whether the publisher signed a load's publication, and the body is the document that it names.
pub(crate) fn is_genuine(overlay: &Overlay, publisher: NodeId, load: &Load) -> bool {
    let Some(signed) = &load.publication else { return load.body.is_none() };
    signed.author == publisher
        && overlay.verifier.verify(signed)
        && load.body.as_ref().is_none_or(|body| DocumentId::of(body) == signed.content.id)
}

impl Dissemination {
    pub(crate) async fn answer_carry(
        self: Arc<Self>,
        from: NodeId,
        carry: Carry,
    ) -> Result<Vec<Ack>, Refusal> {
        let overlay = &self.rendezvous.overlay;
        let Carry { publisher, sent_us, reset, cargo } = carry;
        let invalid = |cause: &str| Refusal::Invalid(cause.into());
        let key = overlay.pair_key(publisher).ok_or_else(|| invalid("the publisher's id is no key"))?;
        if from != publisher && (reset.is_some() || cargo.is_empty()) {
            return Err(invalid("only the publisher may send a reset or a heartbeat"));
        }
        let mut deliveries = Vec::with_capacity(cargo.len());
        for Cargo { load, stops } in &cargo {
            let stop = stops.first().filter(|stop| stop.node == overlay.id);
            let stop = stop.ok_or_else(|| invalid("a tree has another root"))?;
            if stop.tag != load.tag(&key, publisher, &stop.slip) || !is_genuine(overlay, publisher, load) {
                return Err(invalid("a delivery is not as its publisher sent it"));
            }
            deliveries.push(Delivery { slip: stop.slip.clone(), load: load.clone() });
        }

        let onward = below_root(&cargo);
        let bodies = |cargo: &[Cargo]| cargo.iter().filter(|cargo| cargo.load.body.is_some()).count() as u64;
        self.forwarded.fetch_add(onward.values().map(|cargo| bodies(cargo)).sum(), Ordering::Relaxed);
        if from != overlay.id {
            self.inbox.documents_received.fetch_add(bodies(&cargo), Ordering::Relaxed);
        }
        let forward = send_down(overlay, (publisher, sent_us), onward);
        let (mut acks, taken) =
            join(forward, self.inbox.receive(publisher, sent_us, reset, deliveries)).await;
        match taken {
            Ok(position) => acks.push(Ack::new(&key, overlay.id, position)),
            Err(error) if acks.is_empty() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "cannot take in what was forwarded"),
        }
        Ok(acks)
    }
}
