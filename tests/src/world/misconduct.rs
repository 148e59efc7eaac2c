//! Members that lie or pry, and members that are shut out.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{HOLDERS, Handler, Role, Standing};
use netx_schemas::{
    NodeId, Point,
    call::{Answer, Call},
    membership::Terms,
    pack,
    shard::{ShardKey, Topic},
    unpack,
};

use super::World;
use crate::history::Node;

type Alter = Arc<dyn Fn(&[u8], Bytes) -> Bytes + Send + Sync>;

struct Tampering {
    honest: Arc<dyn Handler>,
    alter: Alter,
}

impl Handler for Tampering {
    fn handle(&self, from: NodeId, request: Bytes) -> BoxFuture<'static, Bytes> {
        let alter = self.alter.clone();
        self.honest.handle(from, request.clone()).map(move |reply| alter(&request, reply)).boxed()
    }

    fn met(&self, peer: NodeId) {
        self.honest.met(peer);
    }

    fn assign(&self, node: NodeId, standing: Standing) {
        self.honest.assign(node, standing);
    }
}

/// Takes the requests of one kind in turn, and sits on each before it does.
struct Trickling {
    honest: Arc<dyn Handler>,
    kind: u8,
    pause: Duration,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Handler for Trickling {
    fn handle(&self, from: NodeId, request: Bytes) -> BoxFuture<'static, Bytes> {
        if request.first() != Some(&self.kind) {
            return self.honest.handle(from, request);
        }
        let honest = self.honest.clone();
        let turn = self.turn.clone();
        let pause = self.pause;
        async move {
            let turn = turn.lock().await;
            tokio::time::sleep(pause).await;
            drop(turn);
            honest.handle(from, request).await
        }
        .boxed()
    }

    fn met(&self, peer: NodeId) {
        self.honest.met(peer);
    }

    fn assign(&self, node: NodeId, standing: Standing) {
        self.honest.assign(node, standing);
    }
}

impl World {
    /// Until a node restarts, it takes up one request of a type after each pause.
    pub fn trickle<C: Call>(&self, node: Node, pause: Duration) {
        let handler = &mut self.wires.lock().stations[node].handler;
        let honest = handler.take().expect("it is up");
        *handler = Some(Arc::new(Trickling { honest, kind: C::KIND, pause, turn: Arc::default() }));
    }

    /// Until a node restarts, shows it each request of one type that it grants, and lets it change the reply.
    pub fn tamper<C: Call>(&self, node: Node, tamper: impl Fn(C, &mut C::Reply) + Send + Sync + 'static) {
        let alter = move |request: &[u8], reply: Bytes| {
            if request.first() != Some(&C::KIND) {
                return reply;
            }
            let mut answer: Answer<C::Reply> = unpack(&reply, usize::MAX).expect("the node is honest so far");
            if let (Ok(call), Ok(granted)) = (unpack(request, usize::MAX), &mut answer.outcome) {
                tamper(call, granted);
            }
            pack(C::KIND, &answer)
        };
        let handler = &mut self.wires.lock().stations[node].handler;
        let honest = handler.take().expect("it is up");
        *handler = Some(Arc::new(Tampering { honest, alter: Arc::new(alter) }));
    }

    /// Tells all nodes what one is to the overlay, as their networks would.
    pub fn assign(&self, node: Node, role: Role) {
        self.wires.lock().assign(node, |standing| standing.role = role);
    }

    /// Tells all nodes what one is entitled to.
    pub fn entitle(&self, node: Node, terms: Terms) {
        self.wires.lock().assign(node, |standing| standing.terms = terms);
    }

    /// Has a node act as if it had every right.
    pub fn ignore_limits(&self, node: Node) {
        let mut wires = self.wires.lock();
        wires.stations[node].ignores_limits = true;
        wires.assign(node, |_| {});
    }

    /// The nodes that are up and should hold a topic's first shard.
    pub fn holders(&self, topic: Topic) -> Vec<Node> {
        let mut nodes = self.up();
        let point = Point::of(&ShardKey::from(topic).routing_key());
        nodes.sort_by_key(|&node| point.distance(self.id(node).point()));
        nodes.truncate(HOLDERS);
        nodes
    }
}
