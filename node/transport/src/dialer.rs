//! Getting connected: to one peer when there is a request for it, and to the overlay at all times.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use netx_rendezvous::Role;
use netx_schemas::NodeId;
use tokio::time::sleep;

use crate::{
    State, address,
    link::Link,
    peers::{NEIGHBOURS, RELAY_CANDIDATES},
    swarm,
};

/// A member is known to its nearest neighbours, so a search for it need not settle on more of them.
const SEARCH_WIDTH: usize = 4;
/// How many of the address book's newest members are dialled without being asked for.
const REJOIN_CONTACTS_MAX: usize = 64;
/// How many of them are tried in each later round while there is no peer at all.
const ALONE_CONTACTS_MAX: usize = 8;
const ALONE_PAUSE: Duration = Duration::from_millis(500);
/// With peers, one absent member is tried this often, so that the sides of a partition find each other.
const ABSENT_PAUSE: Duration = Duration::from_secs(5);

/// The link to a peer. If it has no connection, one search for that serves all its requests.
pub(crate) fn link_to(state: &Arc<State>, id: NodeId) -> Link {
    let (link, is_new) = state.peers.link(id);
    if is_new {
        let search = PeerSearch { state: state.clone(), id, link: link.clone() };
        state.spawn(search.run());
    }
    link
}

struct PeerSearch {
    state: Arc<State>,
    id: NodeId,
    link: Link,
}

impl PeerSearch {
    async fn run(self) {
        let state = &*self.state;
        let id = self.id;
        let width = match state.membership.role(id) {
            Some(Role::Left | Role::Revoked) => return,
            Some(Role::OutboundOnly) if dial_through_relays(state, id).await => return,
            Some(Role::OutboundOnly) => RELAY_CANDIDATES,
            _ if dial(state, id).await => return,
            _ => SEARCH_WIDTH,
        };
        // Kademlia dials the nodes that it hears of, and so the one that it is looking for, or its relays.
        swarm::look_up(state, id.routing_key(), width).await;
        // One that this node has not heard of yet may be outbound-only too.
        if state.membership.role(id) != Some(Role::Holder) {
            dial_through_relays(state, id).await;
        }
    }
}

impl Drop for PeerSearch {
    fn drop(&mut self) {
        self.state.peers.give_up(self.id, &self.link);
    }
}

async fn dial(state: &State, id: NodeId) -> bool {
    let addresses = address::resolve(&state.address_book.addresses(id)).await;
    swarm::dial(state, id, addresses.into_iter().map(address::multiaddr).collect()).await
}

async fn dial_through_relays(state: &State, id: NodeId) -> bool {
    let relays = state.peers.relays_near(id).into_iter();
    swarm::dial(state, id, relays.map(|(relay, address)| address::circuit(relay, address)).collect()).await
}

/// Joins through the address book, and joins again whenever members have been lost.
pub(crate) async fn stay_joined(state: Arc<State>) {
    let state = &*state;
    let absent = || -> Vec<NodeId> {
        let newest = state.contacts().into_iter().take(REJOIN_CONTACTS_MAX);
        newest.map(|contact| contact.id).filter(|id| !state.peers.is_connected(*id)).collect()
    };
    let is_alone = || state.peers.ids().is_empty();
    let mut round = absent();
    if round.is_empty() {
        state.joined.send_replace(Some(Ok(())));
    }
    let mut turn = 0;
    loop {
        let mut dials: FuturesUnordered<_> = round.iter().map(|id| dial(state, *id)).collect();
        let mut reached = false;
        while !reached && let Some(outcome) = dials.next().await {
            reached = outcome;
        }
        let has_joined = *state.joined.borrow() == Some(Ok(()));
        if reached || !(has_joined || is_alone()) {
            let announce = async {
                swarm::look_up(state, state.credentials.identity.id().routing_key(), NEIGHBOURS).await;
                state.joined.send_replace(Some(Ok(())));
            };
            tokio::join!(announce, dials.count());
        } else if !has_joined && let Some(refusal) = *state.refusal.lock() {
            state.joined.send_replace(Some(Err(refusal)));
        }

        // Even a revoked node keeps trying, since a revocation can be undone.
        let is_out = state.is_refused_for_good();
        sleep(if is_alone() && !is_out { ALONE_PAUSE } else { ABSENT_PAUSE }).await;
        if state.outbound_only {
            // New members do not find this node, so it must find those that are now its nearest relays.
            swarm::look_up(state, state.credentials.identity.id().routing_key(), SEARCH_WIDTH).await;
        }
        state.peers.trim();
        let absent = absent();
        let count = absent.len().min(if is_alone() { ALONE_CONTACTS_MAX } else { 1 });
        round = (turn..turn + count).map(|n| absent[n % absent.len()]).collect();
        turn += count;
    }
}
