//! The production protocol in the simulator: random runs, and scripted stories of known failures.

mod absence;
mod answers;
mod broadcasts;
mod citations;
mod collections;
mod completeness;
mod corrections;
mod delivery;
mod dishonest;
mod limits;
mod member;
mod privacy;
mod pruning;
mod random;
mod rights;
mod segments;
mod shards;
mod slow_links;
mod standby;
mod trees;
mod wire;
mod words;

use std::{sync::Arc, time::Duration};

use netx_tests::{Doc, Node, Publish, RESUMPTION, Setup, Subscribe, World, noise, simulate};
use rand::RngExt;
use tokio::time::sleep;

/// Runs a story among so many nodes under a few seeds, and has the checker go over each run as well.
fn story(nodes: usize, setup: Setup, script: impl AsyncFn(&Arc<World>)) {
    if let Some(level) = std::env::var("SIMULATOR_LOG").ok().and_then(|level| level.parse().ok()) {
        netx_tests::print_log(level);
    }
    for seed in 0..3 {
        println!("seed {seed}");
        let report = simulate(seed, setup.clone(), async |world| {
            world.populate(nodes).await;
            script(world).await;
            sleep(RESUMPTION).await;
            world.check().await
        });
        assert_eq!(report.violations, [""; 0]);
    }
}

/// Lets simulated time pass.
async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

async fn subscribe(world: &Arc<World>, node: Node, name: &str, xpath: &str) {
    world.subscribe(node, name, xpath, Subscribe::default()).await.unwrap();
}

async fn publish(world: &World, node: Node, xml: &str) -> Doc {
    let document = world.document(xml);
    world.publish(node, document, Publish::default()).await.unwrap();
    document
}

fn bulky(world: &World, bytes: usize) -> String {
    noise("alert", bytes, world.random().random())
}

/// The documents that a query finds, in the order of writing.
async fn found(world: &World, node: Node, xpath: &str) -> Vec<Doc> {
    let (hits, _) = world.query(node, xpath).await.unwrap();
    let document = |id| (0..).find(|&document| world.document_id(document) == id).unwrap();
    let mut documents: Vec<_> = hits.into_iter().map(|hit| document(hit.id)).collect();
    documents.sort_unstable();
    documents
}
