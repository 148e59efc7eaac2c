//! Trees under payload, and with forwarders that die, stall, trickle or lie.

use std::{collections::BTreeSet, num::NonZeroU64, sync::Arc, time::Duration};

use bytes::Bytes;
use netx_dissemination::Outcome;
use netx_rendezvous::{Lane, Overlay, Uplink};
use netx_schemas::{
    NodeId,
    chunks::{CHUNK_BYTES, ReadChunk},
    deliver::{Ack, Deliver, Delivered, Report, Route},
};
use netx_tests::{Doc, Node, Publish, Setup, Subscribe, World};
use tokio::time::{sleep, sleep_until};

use crate::{bulky, member::unchecked_story, publish, story, subscribe, wait};

const RATE: u64 = 1 << 20;
const LARGE: usize = 2 << 20;
const NODES: usize = 9;

/// A large document takes two seconds to upload once.
fn narrow() -> Setup {
    Setup { fanout: 2, uplink: NonZeroU64::new(RATE), ..Setup::default() }
}

/// All but node 0 subscribe, and it learns of them.
async fn gather(world: &Arc<World>) {
    for node in 1..NODES {
        subscribe(world, node, "s", "/alert").await;
    }
    publish(world, 0, "<alert/>").await;
    wait(5).await;
}

/// Publishes from node 0, and returns one of its children that has grandchildren.
async fn publish_down(world: &World, xml: &str) -> (Doc, Node) {
    let document = world.document(xml);
    let tree = world.publish(0, document, Publish::default()).await.unwrap().tree;
    let children = |node: NodeId| tree.iter().filter(move |edge| edge.0 == node).map(|edge| edge.1);
    let top = children(world.id(0)).find(|&child| children(child).flat_map(children).next().is_some());
    (document, (1..NODES).find(|&node| Some(world.id(node)) == top).unwrap())
}

fn overlay(world: &World, node: Node) -> Arc<Overlay> {
    world.running(node).unwrap().overlay.into()
}

fn has(world: &World, node: Node, document: Doc) -> bool {
    world.arrival(node, "s", document).is_some()
}

async fn restart(world: &Arc<World>, node: Node) {
    world.crash(node).await;
    world.start(node);
}

/// The nodes with children in the tree that node 0 now picks for a document.
async fn forwarders(world: &World, xml: &str) -> BTreeSet<NodeId> {
    let tree = world.publish(0, world.document(xml), Publish::default()).await.unwrap().tree;
    tree.into_iter().map(|(parent, _)| parent).collect()
}

/// Has a node serve a document's chunks at once, but to those that `is_narrow` picks through a narrow link.
fn serve_through(
    world: &World,
    node: Node,
    document: Doc,
    link: &Arc<Uplink>,
    is_narrow: impl Fn(NodeId) -> bool + Send + Sync + 'static,
) {
    let stored =
        world.running(0).unwrap().dissemination.documents.bytes(world.document_id(document), world.id(0));
    let served = Arc::new((stored.unwrap().unwrap(), link.clone(), world.id(node), is_narrow));
    overlay(world, node).rpc.serve(&served, |served, from, read: ReadChunk| async move {
        let (body, link, own, is_narrow) = &*served;
        if is_narrow(from) {
            sleep_until(link.admit(*own, Lane::Chunks, CHUNK_BYTES).await).await;
        }
        Ok(body.chunks(CHUNK_BYTES).nth(read.index).map(|chunk| body.slice_ref(chunk)))
    });
}

fn link(bytes_per_second: u64) -> Arc<Uplink> {
    Arc::new(Uplink::new(NonZeroU64::new(bytes_per_second).unwrap()))
}

/// Each node with the one that served it, of a document that all have acknowledged.
fn edges_taken(world: &World, document: Doc) -> BTreeSet<(NodeId, NodeId)> {
    let trace = world.running(0).unwrap().dissemination.trace(world.document_id(document)).unwrap();
    assert!(trace.hops.iter().all(|hop| hop.outcome == Outcome::Acknowledged), "{trace:?}");
    trace.hops.iter().map(|hop| (hop.parent, hop.node)).collect()
}

#[test]
fn a_forwarder_that_trickles_chunks_is_passed_over_and_made_a_leaf() {
    story(NODES, narrow(), async |world| {
        gather(world).await;
        let xml = bulky(world, LARGE);
        let (document, forwarder) = publish_down(world, &xml).await;
        // A chunk every 2 s, so that the document would take two minutes to reach both its children.
        serve_through(world, forwarder, document, &link(CHUNK_BYTES as u64 / 2), |_| true);
        wait(25).await;
        let edges = edges_taken(world, document);
        assert!(edges.iter().all(|&(parent, _)| parent != world.id(forwarder)));
        assert!(edges.iter().filter(|&&(parent, _)| parent != world.id(0)).count() >= 4);
        assert!(!forwarders(world, &bulky(world, LARGE)).await.contains(&world.id(forwarder)));
        restart(world, forwarder).await;
        wait(10).await;
    });
}

#[test]
fn a_forwarder_that_trickles_deliveries_is_passed_over_and_made_a_leaf() {
    story(NODES, narrow(), async |world| {
        gather(world).await;
        let (_, forwarder) = publish_down(world, "<alert/>").await;
        wait(2).await;
        world.trickle::<Deliver>(forwarder, Duration::from_secs(3));
        let mut documents = Vec::new();
        for _ in 0..10 {
            documents.push(publish(world, 0, "<alert/>").await);
        }
        wait(6).await;
        let others = || (1..NODES).filter(|&node| node != forwarder);
        assert!(others().all(|node| documents.iter().all(|&document| has(world, node, document))));
        let document = publish(world, 0, "<alert/>").await;
        wait(1).await;
        assert!(others().all(|node| has(world, node, document)));
        restart(world, forwarder).await;
    });
}

#[test]
fn no_forwarder_is_blamed_for_a_slow_publisher() {
    let mut setup = narrow();
    setup.uplink = NonZeroU64::new(RATE / 16);
    unchecked_story(NODES, setup, async |world| {
        gather(world).await;
        for bytes in [100_000, LARGE / 2] {
            let document = world.document(&bulky(world, bytes));
            let tree = world.publish(0, document, Publish::default()).await.unwrap().tree;
            wait(90).await;
            assert_eq!(edges_taken(world, document), tree.into_iter().collect(), "of {bytes} bytes");
        }
    });
}

#[test]
fn no_forwarder_is_blamed_for_a_receivers_own_slow_link() {
    unchecked_story(NODES, narrow(), async |world| {
        gather(world).await;
        let xml = bulky(world, LARGE);
        let document = world.document(&xml);
        let tree = world.publish(0, document, Publish::default()).await.unwrap().tree;
        let (_, slow) = *tree.iter().find(|(parent, _)| *parent != world.id(0)).unwrap();
        let downlink = link(CHUNK_BYTES as u64);
        (0..NODES)
            .for_each(|node| serve_through(world, node, document, &downlink, move |asker| asker == slow));
        wait(45).await;
        assert_eq!(edges_taken(world, document), tree.into_iter().collect());
    });
}

#[test]
fn a_large_document_is_forwarded_before_it_is_whole_and_holds_up_no_small_one() {
    story(NODES, narrow(), async |world| {
        gather(world).await;
        publish(world, 1, "<alert/>").await;
        wait(5).await;
        let began = world.now();
        let sent = world.traffic(0).bytes_sent;
        let large = publish(world, 0, &bulky(world, LARGE)).await;
        wait(1).await;
        let small = publish(world, 1, "<alert/>").await;
        wait(1).await;
        assert!((1..NODES).all(|node| has(world, node, small) && !has(world, node, large)));
        wait(4).await;
        // Three levels of whole copies would take 10 s.
        assert!((1..NODES).all(|node| has(world, node, large)), "after {:?}", world.now() - began);
        assert!(world.traffic(0).bytes_sent - sent < LARGE as u64 * 21 / 10);
    });
}

#[test]
fn the_subtree_of_a_forwarder_that_dies_stalls_or_corrupts_goes_on_from_the_chunks_that_it_has() {
    for fault in ["dies", "stalls", "corrupts"] {
        story(NODES, narrow(), async |world| {
            gather(world).await;
            let (document, forwarder) = publish_down(world, &bulky(world, LARGE)).await;
            wait(1).await;
            let bad = overlay(world, forwarder);
            match fault {
                "dies" => world.crash(forwarder).await,
                "stalls" => bad.rpc.serve(&bad, |_, _, _: ReadChunk| std::future::pending()),
                _ => bad.rpc.serve(&bad, |_, _, _: ReadChunk| async {
                    Ok(Some(Bytes::from(vec![b'x'; CHUNK_BYTES])))
                }),
            }
            wait(18).await;
            let trace = world.running(0).unwrap().dissemination.trace(world.document_id(document)).unwrap();
            for hop in trace.hops.iter().filter(|hop| hop.node != bad.id) {
                assert_eq!(hop.outcome, Outcome::Acknowledged, "when it {fault}");
                assert_ne!(hop.parent, bad.id, "when it {fault}");
            }
            assert_eq!(trace.hops.len(), NODES - 1);
            assert!(trace.hops.iter().filter(|hop| hop.parent != world.id(0)).count() >= 4);
            restart(world, forwarder).await;
        });
    }
}

#[test]
fn the_children_of_a_forwarder_that_sits_on_a_small_document_are_adopted() {
    story(NODES, narrow(), async |world| {
        gather(world).await;
        let (_, forwarder) = publish_down(world, "<alert/>").await;
        wait(2).await;
        let bad = overlay(world, forwarder);
        bad.rpc.serve(&bad, |_, _, _: Deliver| std::future::pending());
        let document = publish(world, 0, "<alert/>").await;
        wait(9).await;
        assert!((1..NODES).all(|node| node == forwarder || has(world, node, document)));
        restart(world, forwarder).await;
    });
}

#[test]
fn a_forwarder_cannot_acknowledge_for_those_below_it() {
    story(NODES, narrow(), async |world| {
        gather(world).await;
        let (_, forwarder) = publish_down(world, "<alert/>").await;
        wait(2).await;
        let bad = overlay(world, forwarder);
        bad.rpc.serve(&bad, |bad: Arc<Overlay>, _, deliver: Deliver| async move {
            let Some(routed) = deliver.routed.first() else { return Ok(Delivered::Acks(Vec::new())) };
            let Route::Spelled(below) = &routed.route else { return Ok(Delivered::UnknownTree) };
            let key = bad.keys.pair_key(deliver.publisher).unwrap();
            let forged = below.iter().zip(&routed.headers[1..]).map(|(&(node, _), (header, _))| {
                let position = header.position;
                let hints = bad.rpc.hints(2);
                Ack::new(&key, Report { node, position, is_fetching: false, adopter: None, hints })
            });
            Ok(Delivered::Acks(forged.collect()))
        });
        let document = publish(world, 0, "<alert/>").await;
        wait(2).await;
        assert!((1..NODES).all(|node| node == forwarder || has(world, node, document)));
        restart(world, forwarder).await;
    });
}

#[test]
fn a_publisher_that_outruns_its_tree_still_uploads_two_copies() {
    story(NODES, Setup { uplink: NonZeroU64::new(8 * RATE), ..narrow() }, async |world| {
        gather(world).await;
        let sizes = [LARGE, 100_000, LARGE / 2].into_iter().chain([100_000; 10]);
        let documents: Vec<_> = sizes.clone().map(|bytes| world.document(&bulky(world, bytes))).collect();
        let sent = world.traffic(0).bytes_sent;
        futures::future::join_all(documents.iter().map(|&it| world.publish(0, it, Publish::default()))).await;
        wait(10).await;
        assert!((1..NODES).all(|node| world.received(node, "s")[1..] == documents));
        let copies = (world.traffic(0).bytes_sent - sent) as f64 / sizes.sum::<usize>() as f64;
        assert!(copies < 2.1, "{copies}");
    });
}

#[test]
fn a_node_keeps_to_its_upload_limit() {
    let mut setup = Setup::default();
    setup.settings.upload_limit = NonZeroU64::new(RATE / 4);
    story(3, setup, async |world| {
        subscribe(world, 1, "s", "/alert").await;
        let began = world.now();
        let document = publish(world, 0, &bulky(world, LARGE)).await;
        wait(12).await;
        let took = world.arrival(1, "s", document).unwrap() - began;
        assert!((8..10).contains(&took.as_secs()), "{took:?}");
    });
}

#[test]
fn get_draws_on_every_holder_and_resumes() {
    story(6, narrow(), async |world| {
        for keeper in [1, 2] {
            world
                .subscribe(keeper, "s", "/alert", Subscribe { keep: true, ..Subscribe::default() })
                .await
                .unwrap();
        }
        let document = publish(world, 0, &bulky(world, 2 * LARGE)).await;
        wait(15).await;
        let sent = || [0, 1, 2].map(|holder| world.traffic(holder).bytes_sent);
        let before = sent();
        assert!(world.get(3, document).await.unwrap().len() > 2 * LARGE);
        assert!(sent().into_iter().zip(before).all(|(after, before)| after - before > LARGE as u64 / 4));

        world.crash(1).await;
        world.crash(2).await;
        let cut_short = async {
            while world.traffic(4).bytes_received < LARGE as u64 {
                sleep(Duration::from_millis(10)).await;
            }
            world.crash(0).await;
        };
        assert!(futures::future::join(world.get(4, document), cut_short).await.0.is_err());
        world.start(1);
        wait(5).await;
        let before = world.traffic(1).bytes_sent;
        assert!(world.get(4, document).await.unwrap().len() > 2 * LARGE);
        assert!(world.traffic(1).bytes_sent - before < LARGE as u64 * 13 / 10);
        [0, 2].into_iter().for_each(|node| world.start(node));
    });
}
