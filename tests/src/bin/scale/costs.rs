//! The messages that a node's own work takes, with modelled Kademlia's requests in brackets.

use std::{sync::Arc, time::Duration};

use netx_tests::{Node, World};

use crate::{document, publish, subscribe, wait};

pub(crate) const HEADING: &str = "| Nodes | A publication | A node's first | A subscription | Idle, a second | Idle, the busiest | Peers a minute | The most |\n|---|---|---|---|---|---|---|---|";

const IDLE_SECONDS: u64 = 120;
const TRIALS: usize = 6;

/// Long enough for what follows a request, such as its records' way to their holders.
const AFTERMATH_SECONDS: u64 = 2;

fn sent(world: &World, node: Node) -> [f64; 2] {
    let traffic = world.traffic(node);
    [traffic.messages_sent as f64, traffic.kademlia_requests as f64]
}

fn show([messages, kademlia]: [f64; 2]) -> String {
    format!("{messages:.1} ({:.1})", kademlia.max(0.0))
}

fn mean(rates: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|kind| rates.iter().map(|rate| rate[kind]).sum::<f64>() / rates.len() as f64)
}

/// What each of some nodes sends in a second, while nothing is asked of any.
async fn idle_rates(world: &World, nodes: &[Node]) -> Vec<[f64; 2]> {
    let before: Vec<_> = nodes.iter().map(|&node| sent(world, node)).collect();
    wait(IDLE_SECONDS).await;
    let rate = |(&node, before): (&Node, [f64; 2])| {
        [0, 1].map(|kind| (sent(world, node)[kind] - before[kind]) / IDLE_SECONDS as f64)
    };
    nodes.iter().zip(before).map(rate).collect()
}

pub(crate) async fn idle(world: &World) -> String {
    let nodes = world.up();
    let rates = idle_rates(world, &nodes).await;
    let busiest = rates.iter().map(|rate| rate[0]).fold(0.0, f64::max);
    let peers = nodes.iter().map(|&node| world.peers_within(node, Duration::from_secs(60)));
    let usual = peers.clone().sum::<usize>() / nodes.len();
    let most = peers.max().unwrap_or(0);
    format!("{} | {busiest:.1} | {usual} | {most}", show(mean(&rates)))
}

/// What a node sends for a publication that nobody wants, for its first one, and for a subscription.
pub(crate) async fn operations(world: &Arc<World>, publishers: usize) -> String {
    let nodes: Vec<_> = (publishers..publishers + TRIALS).collect();
    let publishing = async |node| drop(publish(world, node, document(world, "none", 2_000)).await);
    let first = cost(world, &nodes, &publishing).await;
    let later = cost(world, &nodes, &publishing).await;
    let subscribing = async |node| subscribe(world, node, "other", &format!("/other{node}")).await;
    format!("{later} | {first} | {}", cost(world, &nodes, &subscribing).await)
}

/// The mean over some nodes, less what they send anyway.
async fn cost(world: &World, nodes: &[Node], operation: &impl AsyncFn(Node)) -> String {
    let mut costs = Vec::new();
    for (&node, idle) in nodes.iter().zip(idle_rates(world, nodes).await) {
        let began = world.now();
        let before = sent(world, node);
        operation(node).await;
        wait(AFTERMATH_SECONDS).await;
        let seconds = (world.now() - began).as_secs_f64();
        costs.push([0, 1].map(|kind| sent(world, node)[kind] - before[kind] - idle[kind] * seconds));
    }
    show(mean(&costs))
}
