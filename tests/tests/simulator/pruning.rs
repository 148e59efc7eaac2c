//! Nothing grows without bound: what has expired, ended or gone silent is cleared away, and nothing owed goes with it.

use std::time::Duration;

use futures::future::join_all;
use netx_dissemination::{EventKind, GapReason, PublishOptions, SubscribeOptions};
use netx_schemas::{DocumentId, shard::Topic};
use netx_store::Table;
use netx_tests::{Node, Setup, World};

use crate::{
    bulky,
    member::{at, events, got, listen, send, try_send, unchecked_story},
    wait,
};

pub(crate) fn rows(world: &World, node: Node, table: Table) -> usize {
    at(world, node).overlay.store.raw_rows(table, &[], &[]).count()
}

fn small_files() -> Setup {
    let mut setup = Setup::default();
    setup.sealing.bytes = 64 << 10;
    setup
}

fn short_retention() -> Setup {
    let mut setup = Setup::default();
    setup.settings.retention = Duration::from_secs(120);
    setup
}

async fn send_for(world: &World, xml: &str, seconds: u64) -> DocumentId {
    let options = PublishOptions { ttl: Some(Duration::from_secs(seconds)), ..PublishOptions::default() };
    try_send(world, 0, xml, options).await.unwrap()
}

/// Acknowledges all that node 1 has under the name `s`, and returns what that was.
async fn consume(world: &World) -> Vec<EventKind> {
    let node = at(world, 1).dissemination;
    let events = node.events("s", node.subscription("s").unwrap().acknowledged, usize::MAX).unwrap();
    if let Some(last) = events.last() {
        node.acknowledge("s", last.seq).await.unwrap();
    }
    events.into_iter().map(|event| event.kind).collect()
}

/// Publishes 20 KB a second that lasts 10 s, all of which must arrive.
async fn stream(world: &World, seconds: u64) {
    let mut arrived = Vec::new();
    for _ in 0..seconds {
        let documents = Vec::from_iter((0..5).map(|_| bulky(world, 4000)));
        join_all(documents.iter().map(|xml| send_for(world, xml, 10))).await;
        wait(1).await;
        arrived.extend(consume(world).await);
    }
    assert_eq!(arrived.len() as u64, 5 * seconds);
    assert!(arrived.iter().all(|event| matches!(event, EventKind::Document { late: false, .. })));
}

#[test]
fn under_a_ttl_both_ends_level_off_and_then_fall_even_behind_a_document_that_lasts() {
    unchecked_story(4, small_files(), async |world| {
        listen(world, 1, "/alert").await;
        let lasting = send(world, 0, "<alert/>").await;
        wait(2).await;
        consume(world).await;
        for _ in 0..3 {
            stream(world, 40).await;
            let bytes = [0, 1].map(|node| world.disk_bytes(node));
            assert!(bytes.iter().all(|&bytes| bytes < 600_000), "{bytes:?}");
            assert!(rows(world, 0, Table::Outbox) < 50 && rows(world, 1, Table::Events) < 50);
        }
        wait(60).await;
        assert!(world.disk_bytes(1) < 15_000, "{}", world.disk_bytes(1));
        assert_eq!([rows(world, 0, Table::Outbox), rows(world, 1, Table::Events)], [2, 1]);
        assert_eq!(got(world, 1), [lasting]);
        let gap = EventKind::Gap { publisher: None, reason: GapReason::Retention };
        assert_eq!(events(world, 1, "s")[1..], [gap]);
    });
}

#[test]
fn an_event_outlasts_its_document_until_it_is_acknowledged_and_pins_no_other() {
    unchecked_story(4, small_files(), async |world| {
        listen(world, 1, "/alert").await;
        at(world, 1).dissemination.subscribe("unread", "/alert[rare]".into()).await.unwrap();
        for _ in 0..6 {
            send_for(world, "<alert><rare/></alert>", 10).await;
            wait(1).await;
            consume(world).await;
            stream(world, 5).await;
        }
        world.crash(1).await;
        world.start(1);
        wait(120).await;
        let unread = events(world, 1, "unread");
        assert!(unread.len() == 6 && unread.iter().all(|event| matches!(event, EventKind::Document { .. })));
        assert!(world.disk_bytes(1) < 20_000 + (64 << 10), "{}", world.disk_bytes(1));
        at(world, 1).dissemination.unsubscribe("unread").await.unwrap();
        wait(10).await;
        for table in [Table::Events, Table::References, Table::Received, Table::ReceivedFiles] {
            assert_eq!(rows(world, 1, table), 0, "{table:?}");
        }
    });
}

#[test]
fn a_restored_subscriber_gets_what_lasts_and_no_gap_for_what_had_expired() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        wait(2).await;
        let backup = world.back_up(1);
        stream(world, 3).await;
        let mut expected = vec![send(world, 0, "<alert/>").await];
        wait(2).await;
        consume(world).await;
        stream(world, 3).await;
        wait(30).await;
        assert_eq!(rows(world, 0, Table::Outbox), 2);
        world.restore(backup).await;
        expected.push(send(world, 0, "<alert>again</alert>").await);
        wait(20).await;
        assert_eq!(got(world, 1), expected);
        assert_eq!(events(world, 1, "s").len(), 2);
    });
}

#[test]
fn an_old_document_still_comes_late_after_newer_events_have_been_trimmed() {
    unchecked_story(4, Setup::default(), async |world| {
        let old = send_for(world, "<alert>old</alert>", 3600).await;
        wait(5).await;
        listen(world, 1, "/alert").await;
        stream(world, 3).await;
        wait(30).await;
        assert_eq!(rows(world, 1, Table::Events), 0);
        for since in [600, 700] {
            listen(
                world,
                1,
                SubscribeOptions {
                    since: Some(netx_schemas::pull::Moment::Ago(Duration::from_secs(since))),
                    .."/alert".into()
                },
            )
            .await;
            wait(5).await;
        }
        assert!(
            matches!(consume(world).await[..], [EventKind::Document { id, late: true, .. }] if id == old)
        );
    });
}

#[test]
fn distinct_remembers_bytes_for_the_retention_period_though_their_event_goes_sooner() {
    unchecked_story(4, short_retention(), async |world| {
        listen(world, 1, SubscribeOptions { distinct: true, .."/alert".into() }).await;
        for (pause, count) in [(40, 1), (100, 0), (0, 1)] {
            send_for(world, "<alert/>", 5).await;
            wait(2).await;
            assert_eq!(consume(world).await.len(), count);
            wait(pause).await;
        }
    });
}

#[test]
fn two_nodes_forget_each_other_after_the_retention_period_and_start_again_with_no_gap() {
    unchecked_story(4, short_retention(), async |world| {
        listen(world, 1, "/alert").await;
        for n in 0..3 {
            send(world, 0, &format!("<alert>{n}</alert>")).await;
        }
        wait(2).await;
        at(world, 1).dissemination.unsubscribe("s").await.unwrap();
        wait(400).await;
        assert!(!at(world, 1).rendezvous.has_own(Topic::ProfileDirectory));
        for table in [Table::Sessions, Table::Outbox, Table::Lapsed, Table::Mirror] {
            assert_eq!(rows(world, 0, table), 0, "{table:?}");
        }
        for table in [Table::Positions, Table::Heard, Table::Events, Table::ChoresByAge, Table::ChoresByTime]
        {
            assert_eq!(rows(world, 1, table), 0, "{table:?}");
        }
        listen(world, 1, "/alert").await;
        let document = send(world, 0, "<alert/>").await;
        wait(5).await;
        assert!(matches!(consume(world).await[..], [EventKind::Document { id, .. }] if id == document));
    });
}

#[test]
fn a_publisher_that_returns_after_it_was_forgotten_causes_no_gap_and_no_repeat() {
    unchecked_story(4, short_retention(), async |world| {
        listen(world, 1, "/alert").await;
        send(world, 0, "<alert>before</alert>").await;
        wait(3).await;
        consume(world).await;
        world.crash(0).await;
        wait(300).await;
        assert_eq!(rows(world, 1, Table::Positions), 0);
        world.start(0);
        let document = send(world, 0, "<alert/>").await;
        wait(20).await;
        assert!(matches!(consume(world).await[..], [EventKind::Document { id, .. }] if id == document));
    });
}

#[test]
fn of_a_subscriptions_ended_filters_a_mirror_keeps_only_what_corrections_need() {
    unchecked_story(4, short_retention(), async |world| {
        listen(world, 1, "/alert").await;
        let original = send(world, 0, "<alert/>").await;
        for filter in ["/alert[1]", "/alert[2]", "/alert[3]", "/order"] {
            wait(2).await;
            listen(world, 1, filter).await;
        }
        consume(world).await;
        wait(400).await;
        assert_eq!(rows(world, 0, Table::Mirror), 1);
        assert_eq!(at(world, 1).rendezvous.own_slots(Topic::ProfileDirectory).0.len(), 1);
        let options = PublishOptions { replaces: vec![original], ..PublishOptions::default() };
        let correction = try_send(world, 0, "<alert>mended</alert>", options).await.unwrap();
        wait(5).await;
        assert!(matches!(consume(world).await[..], [EventKind::Document { id, .. }] if id == correction));
    });
}

#[test]
fn a_publisher_that_meets_many_filters_goes_on_publishing_and_misses_none() {
    const FILTERS: usize = 6000;
    netx_tests::simulate(0, Setup::default(), async |world| {
        world.populate(3).await;
        let subscriber = at(world, 1).dissemination;
        let request = |n| (format!("s{n}"), format!("/alert[@n = '{n}']").as_str().into());
        subscriber.subscribe_all((0..FILTERS).map(request).collect()).await.unwrap();
        let wanted = Vec::from_iter((0..FILTERS).step_by(100));
        for n in &wanted {
            send(world, 0, &format!("<alert n='{n}'/>")).await;
        }
        wait(15).await;
        assert_eq!(rows(world, 0, Table::Mirror), FILTERS);
        assert!(wanted.iter().all(|n| events(world, 1, &format!("s{n}")).len() == 1));
    });
}

#[test]
fn a_clock_that_jumps_forward_prunes_no_event_and_ends_no_document() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        let options = PublishOptions { ttl: Some(DAY), ..Default::default() };
        let id = try_send(world, 0, "<alert/>", options).await.unwrap();
        wait(5).await;
        (0..2).for_each(|node| world.jump_clock(node, 8 * DAY));
        wait(60).await;
        assert_eq!(events(world, 1, "s").len(), 1);
        assert_eq!(world.query(2, "/alert").await.unwrap().0.len(), 1);
        for _ in 0..2 {
            world.crash(1).await;
            world.start(1);
            wait(60).await;
            assert_eq!(got(world, 1), [id]);
        }
    });
}
