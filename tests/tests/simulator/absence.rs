//! Subscribers that are away: mailboxes, their quota, and the end of retention.

use std::time::Duration;

use netx_dissemination::EventKind;
use netx_schemas::delivery::GapReason;
use netx_tests::{Node, Setup, World};

use crate::{bulky, publish, story, subscribe, wait};

fn held_only_by(world: &World, node: Node) -> u64 {
    world.running(node).unwrap().dissemination.status().held_only_here
}

fn gaps(world: &World, node: Node) -> Vec<GapReason> {
    let reason = |kind| if let EventKind::Gap { reason, .. } = kind { Some(reason) } else { None };
    world.events(node, "s").into_iter().filter_map(|event| reason(event.kind)).collect()
}

#[test]
fn within_ten_seconds_a_sealed_mailbox_has_what_an_absent_subscriber_is_owed() {
    story(7, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        world.crash(1).await;
        let documents = [publish(world, 0, "<alert/>").await, publish(world, 0, "<alert/>").await];
        wait(10).await;
        assert_eq!(held_only_by(world, 0), 0);
        world.depart(0).await;
        wait(100).await;
        world.start(1);
        wait(15).await;
        assert_eq!(world.received(1, "s"), documents);
        assert!(world.copies().keys().all(|&(node, _)| node == 1));
    });
}

#[test]
fn a_node_that_is_told_to_stop_hands_over_first() {
    story(7, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        publish(world, 0, "<alert/>").await;
        wait(2).await;
        world.crash(1).await;
        let document = publish(world, 0, "<alert/>").await;
        assert_eq!(held_only_by(world, 0), 1);
        let began = world.now();
        world.stop(0).await;
        assert!(world.now() - began < Duration::from_secs(10));
        world.start(1);
        wait(15).await;
        assert_eq!(world.received(1, "s")[1..], [document]);
    });
}

#[test]
fn a_mailbox_outlasts_every_node_that_first_held_it() {
    story(6, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        world.crash(1).await;
        let document = publish(world, 0, "<alert/>").await;
        world.stop(0).await;
        for holder in 2..6 {
            world.join(Some(holder));
            wait(15).await;
            world.depart(holder).await;
        }
        world.invite(1, 9);
        world.start(1);
        wait(15).await;
        assert_eq!(world.received(1, "s"), [document]);
    });
}

#[test]
fn a_full_mailbox_is_reported_and_the_rest_comes_when_the_publisher_does() {
    let mut setup = Setup::default();
    setup.settings.mailbox_bytes_max = 100_000;
    story(6, setup, async |world| {
        subscribe(world, 1, "s", "/alert").await;
        world.crash(1).await;
        let mut documents = Vec::new();
        for _ in 0..10 {
            documents.push(publish(world, 0, &bulky(world, 30_000)).await);
        }
        wait(10).await;
        assert_eq!(held_only_by(world, 0), 7);
        assert!((2..6).all(|holder| world.disk_bytes(holder) < 150_000));
        world.crash(0).await;
        world.start(1);
        wait(15).await;
        assert_eq!(world.received(1, "s"), documents[..3]);
        assert_eq!(gaps(world, 1), [GapReason::MailboxFull]);
        world.start(0);
        wait(15).await;
        assert_eq!(world.received(1, "s"), documents);
    });
}

#[test]
fn what_retention_drops_is_reported_and_its_space_is_freed() {
    let mut setup = Setup::default();
    setup.settings.retention = Duration::from_secs(120);
    story(5, setup, async |world| {
        subscribe(world, 1, "s", "/alert").await;
        subscribe(world, 2, "s", "/alert").await;
        world.crash(1).await;
        publish(world, 0, &bulky(world, 200_000)).await;
        wait(10).await;
        assert!((2..5).all(|node| world.disk_bytes(node) > 200_000));
        wait(240).await;
        let bytes: Vec<_> = (0..5).map(|node| world.disk_bytes(node)).collect();
        assert!(bytes[0] < 220_000 && bytes[1..].iter().all(|&bytes| bytes < 20_000), "{bytes:?}");

        world.start(1);
        wait(15).await;
        assert!(!gaps(world, 1).is_empty());
        let document = publish(world, 0, "<alert/>").await;
        wait(2).await;
        assert_eq!(world.received(1, "s").last(), Some(&document));
    });
}

#[test]
fn both_ends_go_on_after_being_restored_from_backups() {
    story(5, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        let mut expected = vec![publish(world, 0, "<alert/>").await];
        wait(2).await;
        let backups = [world.back_up(1), world.back_up(0)];
        expected.push(publish(world, 0, "<alert/>").await);
        for backup in backups {
            wait(2).await;
            world.restore(backup).await;
            expected.push(publish(world, 0, "<alert/>").await);
            wait(15).await;
        }
        assert_eq!(world.received(1, "s"), expected);
    });
}

#[test]
fn a_subscription_made_after_a_backup_ends_when_that_is_restored() {
    story(12, Setup::default(), async |world| {
        let backup = world.back_up(1);
        subscribe(world, 1, "s", "/alert").await;
        world.restore(backup).await;
        wait(20).await;
        let document = publish(world, 0, "<alert/>").await;
        wait(5).await;
        assert!(!world.copies().contains_key(&(1, document)));
    });
}
