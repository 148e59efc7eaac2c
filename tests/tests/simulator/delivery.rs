//! Delivery among nodes that are up: trees, replays, and what a reader or a disk can do wrong.

use std::{collections::BTreeSet, time::Duration};

use netx_dissemination::{EventKind, SubscribeOptions};
use netx_tests::{Failure, NetworkFault, Publish, Setup, Subscribe};

use crate::{found, publish, story, subscribe, wait};

#[test]
fn a_document_goes_once_to_each_interested_node_down_a_tree_and_to_no_other() {
    story(16, Setup { fanout: 2, ..Setup::default() }, async |world| {
        for node in 1..16 {
            subscribe(world, node, "s", if node <= 10 { "/alert" } else { "/order" }).await;
        }
        let document = world.document(&format!("<alert>{}</alert>", "flood ".repeat(20_000)));
        let receipt = world.publish(0, document, Publish::default()).await.unwrap();
        wait(5).await;
        assert_eq!(receipt.matched, 10);
        let copies: Vec<_> =
            world.copies().into_iter().map(|((node, _), times)| (node, times.len())).collect();
        assert_eq!(copies, (1..=10).map(|node| (node, 1)).collect::<Vec<_>>());
        let forwarded = |node| world.running(node).unwrap().dissemination.status().documents_forwarded;
        assert_eq!((1..16).map(forwarded).sum::<u64>(), 8);
    });
}

#[test]
fn a_subscription_is_in_force_everywhere_the_moment_it_is_confirmed() {
    story(8, Setup::default(), async |world| {
        let mut expected = Vec::new();
        for round in 0..8 {
            subscribe(world, 0, "s", &format!("/round{round}")).await;
            expected.push(publish(world, 1 + round % 3, &format!("<round{round}/>")).await);
            wait(1).await;
        }
        assert_eq!(world.received(0, "s"), expected);
        assert!(
            world.events(0, "s").iter().all(|it| matches!(it.kind, EventKind::Document { late: false, .. }))
        );
    });
}

#[test]
fn a_filter_that_is_replaced_while_a_document_is_being_routed_still_gets_it() {
    story(8, Setup::default(), async |world| {
        for pause_ms in [10, 40, 80, 160] {
            let publisher = world.join(Some(0));
            let name = format!("s{pause_ms}");
            subscribe(world, 1, &name, "/alert").await;
            let replacing = async {
                tokio::time::sleep(Duration::from_millis(pause_ms)).await;
                subscribe(world, 1, &name, "/order").await;
            };
            let (document, ()) =
                futures::future::join(publish(world, publisher, "<alert/>"), replacing).await;
            wait(5).await;
            assert_eq!(world.received(1, &name).last(), Some(&document));
        }
    });
}

#[test]
fn a_document_published_while_cut_off_reaches_a_subscription_that_it_could_not_see() {
    story(6, Setup::default(), async |world| {
        let cut = world.inject(NetworkFault::Partition(BTreeSet::from([0])));
        subscribe(world, 1, "s", "/alert").await;
        let document = publish(world, 0, "<alert/>").await;
        wait(60).await;
        world.crash(0).await;
        world.start(0);
        wait(60).await;
        assert!(world.received(1, "s").is_empty());
        world.mend(cut);
        wait(15).await;
        assert_eq!(world.received(1, "s"), [document]);
    });
}

#[test]
fn since_replays_what_is_stored_and_runs_on_into_live_documents() {
    story(6, Setup::default(), async |world| {
        let mut all = vec![publish(world, 0, "<alert/>").await];
        wait(120).await;
        all.push(publish(world, 0, "<alert/>").await);
        publish(world, 0, "<order/>").await;
        wait(30).await;
        let since = |since| Subscribe { since: Some(since), ..Subscribe::default() };
        let subscribing = async {
            world.subscribe(1, "all", "/alert", since(Duration::MAX)).await.unwrap();
            world.subscribe(2, "minute", "/alert", since(Duration::from_secs(60))).await.unwrap();
        };
        let publishing = async {
            for _ in 0..40 {
                all.push(publish(world, 0, "<alert/>").await);
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        futures::future::join(subscribing, publishing).await;
        wait(5).await;
        assert_eq!(world.received(1, "all"), all);
        assert_eq!(world.received(2, "minute"), all[1..]);
    });
}

#[test]
fn distinct_drops_the_same_bytes_from_a_second_publisher() {
    story(5, Setup::default(), async |world| {
        subscribe(world, 2, "every", "/alert").await;
        world
            .subscribe(2, "once", "/alert", Subscribe { distinct: true, ..Subscribe::default() })
            .await
            .unwrap();
        let document = publish(world, 0, "<alert/>").await;
        world.publish(1, document, Publish::default()).await.unwrap();
        wait(5).await;
        assert_eq!(world.received(2, "every"), [document, document]);
        assert_eq!(world.received(2, "once"), [document]);
    });
}

#[test]
fn a_kept_document_outlives_its_publisher() {
    story(6, Setup::default(), async |world| {
        world.subscribe(1, "s", "/alert", Subscribe { keep: true, ..Subscribe::default() }).await.unwrap();
        subscribe(world, 2, "s", "/order").await;
        let kept = publish(world, 0, "<alert/>").await;
        let other = publish(world, 0, "<order/>").await;
        wait(2).await;
        assert_eq!(found(world, 3, "/*").await, [kept, other]);
        world.depart(0).await;
        assert_eq!(found(world, 3, "/*").await, [kept]);
        assert!(world.get(3, kept).await.unwrap().starts_with(b"<alert/>"));
    });
}

#[test]
fn a_reader_that_never_reads_holds_up_nobody_and_loses_nothing() {
    story(5, Setup { fanout: 1, ..Setup::default() }, async |world| {
        let slow = world.running(1).unwrap().dissemination;
        slow.subscribe("slow", SubscribeOptions::from("/alert")).await.unwrap();
        subscribe(world, 1, "quick", "/alert").await;
        subscribe(world, 2, "quick", "/alert").await;
        let documents: Vec<_> = (0..200).map(|_| world.document("<alert/>")).collect();
        futures::future::join_all(documents.iter().map(|&it| world.publish(0, it, Publish::default()))).await;
        wait(3).await;
        assert_eq!(world.received(1, "quick"), documents);
        assert_eq!(world.received(2, "quick"), documents);
        assert_eq!(world.running(0).unwrap().dissemination.status().backlog, 0);
        assert_eq!(slow.events("slow", 0, 1000).unwrap().len(), 200);
    });
}

#[test]
fn a_full_disk_refuses_a_publication_and_harms_nothing_stored() {
    story(5, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        let before = publish(world, 0, "<alert/>").await;
        let full = world.fill_disk(0, 0);
        let refusal = world.publish(0, world.document("<alert/>"), Publish::default()).await.unwrap_err();
        assert!(matches!(&refusal, Failure::Refused(cause) if cause.contains("disk is full")), "{refusal}");
        wait(2).await;
        assert_eq!(found(world, 2, "/alert").await, [before]);
        world.mend(full);

        let full = world.fill_disk(1, 0);
        let after = publish(world, 0, "<alert/>").await;
        wait(20).await;
        world.mend(full);
        wait(15).await;
        assert_eq!(world.received(1, "s"), [before, after]);
    });
}
