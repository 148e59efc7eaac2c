//! Gossiped popularity: how soon the nodes agree, and how near the truth.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use netx_schemas::words::Gossip;
use tokio::time::sleep;

use crate::overlay::{NODES, Overlay, word};

/// A node's round while there is news.
pub(crate) const ROUND: Duration = Duration::from_secs(2);

/// Past the last word that a synopsis can have.
const RANKS: usize = 4000;

/// Gossips until every node has the same estimates, and stops. Returns the rounds until 99% of the estimates
/// for the commonest thousand words were within a tenth of their last value, and the rounds in all.
pub(crate) async fn converge(overlay: &Overlay) -> (usize, usize) {
    overlay.begin_gossip().await;
    let words: Vec<_> = (0..RANKS).map(word).collect();
    let estimates =
        |node: usize, count| words[..count].iter().map(move |&word| overlay.nodes[node].popularity(word));
    let sample = || (0..NODES).step_by(10).flat_map(|node| estimates(node, 1000)).collect::<Vec<_>>();
    let mut rounds = vec![sample()];
    while !(1..NODES).all(|node| estimates(node, RANKS).eq(estimates(0, RANKS))) {
        assert!(rounds.len() < 200, "gossip does not converge");
        sleep(ROUND).await;
        rounds.push(sample());
    }
    overlay.network.gossips.store(false, Relaxed);
    let last = sample();
    let is_near = |round: &Vec<Option<u64>>| {
        let near =
            round.iter().zip(&last).filter(|(then, now)| 10 * then.unwrap_or(0) >= 9 * now.unwrap_or(0));
        100 * near.count() >= 99 * last.len()
    };
    (1 + rounds.iter().position(is_near).expect("the last round is near itself"), rounds.len())
}

/// `sizes` are the true numbers of documents, by rank.
pub(crate) async fn report(overlay: &Overlay, sizes: &[usize]) {
    let (near, rounds) = converge(overlay).await;
    let network = &overlay.network;
    println!(
        "\nPopularity: {NODES} nodes are near after {near} rounds, and agree after {rounds} and {} KB a node; the largest message is {} bytes\n",
        network.bytes::<Gossip>() / NODES as u64 / 1000,
        network.largest_message.load(Relaxed),
    );
    println!("| Ranks | With an estimate | Median error | 95th percentile | Bias |\n|---|---|---|---|---|");
    for ranks in [0..100, 100..1000, 1000..2000, 2000..RANKS] {
        let error = |rank| Some(overlay.nodes[0].popularity(word(rank))? as f64 / sizes[rank] as f64 - 1.0);
        let mut errors: Vec<_> = ranks.clone().filter_map(error).collect();
        errors.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        let percentile = |percent: usize| 100.0 * errors[errors.len() * percent / 100].abs();
        println!(
            "| {} to {} | {}% | {:.0}% | {:.0}% | {:+.0}% |",
            ranks.start + 1,
            ranks.end,
            100 * errors.len() / ranks.len(),
            percentile(50),
            percentile(95),
            100.0 * errors.iter().sum::<f64>() / errors.len() as f64,
        );
    }
}
