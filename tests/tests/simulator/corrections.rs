//! Documents that are replaced, withdrawn or run out.

use std::time::Duration;

use netx_dissemination::{EventKind, SubscribeOptions};
use netx_tests::{Failure, Publish, Setup, Subscribe};

use crate::{found, member::*, publish, story, subscribe, wait};

#[test]
fn a_cancellation_reaches_those_who_got_the_severe_alert_though_it_does_not_match() {
    story(6, Setup::default(), async |world| {
        let severe = "/alert[severity = 'Extreme' or severity = 'Severe']";
        subscribe(world, 1, "s", severe).await;
        let warning =
            publish(world, 0, "<alert><severity>Extreme</severity><event>Tsunami</event></alert>").await;
        wait(30).await;
        subscribe(world, 2, "s", severe).await;
        world.crash(0).await;
        world.start(0);
        let cancellation =
            world.document("<alert><msgType>Cancel</msgType><severity>Unknown</severity></alert>");
        world.publish(0, cancellation, Publish { replaces: vec![warning], ttl: None }).await.unwrap();
        wait(2).await;
        assert_eq!(world.received(1, "s"), [warning, cancellation]);
        assert!(world.received(2, "s").is_empty());
        assert_eq!(found(world, 3, "/alert").await, [cancellation]);
    });
}

#[test]
fn a_withdrawal_reaches_a_subscriber_that_was_away() {
    story(6, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        let document = publish(world, 0, "<alert/>").await;
        wait(2).await;
        world.crash(1).await;
        world.withdraw(0, document).await.unwrap();
        world.stop(0).await;
        world.start(1);
        wait(15).await;
        let notice = EventKind::Withdrawn { id: world.document_id(document), publisher: world.id(0) };
        assert_eq!(world.events(1, "s").into_iter().skip(1).map(|it| it.kind).collect::<Vec<_>>(), [notice]);
        assert!(found(world, 2, "/alert").await.is_empty());
    });
}

#[test]
fn an_expired_document_is_neither_delivered_nor_found() {
    story(6, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/alert").await;
        world.crash(1).await;
        let [brief, lasting] =
            [30, 3000].map(|seconds| (world.document("<alert/>"), Duration::from_secs(seconds)));
        for (document, ttl) in [brief, lasting] {
            world.publish(0, document, Publish { ttl: Some(ttl), replaces: Vec::new() }).await.unwrap();
        }
        wait(10).await;
        assert_eq!(found(world, 2, "/alert").await, [brief.0, lasting.0]);
        wait(22).await;
        assert_eq!(found(world, 2, "/alert").await, [lasting.0]);
        assert!(world.get(2, brief.0).await.is_err());
        // So that it is the mailbox's copy that must be known to be stale.
        world.crash(0).await;
        world.start(1);
        wait(15).await;
        assert_eq!(world.received(1, "s"), [lasting.0]);
    });
}

#[test]
fn a_replaced_document_that_is_published_again_is_found_only_for_its_new_lifetime() {
    story(3, Setup::default(), async |world| {
        let original = publish(world, 0, "<alert/>").await;
        let correction = world.document("<order/>");
        world.publish(0, correction, Publish { ttl: None, replaces: vec![original] }).await.unwrap();
        let briefly = Publish { ttl: Some(Duration::from_secs(5)), replaces: Vec::new() };
        world.publish(0, original, briefly).await.unwrap();
        wait(2).await;
        assert_eq!(found(world, 1, "/alert").await, [original]);
        wait(4).await;
        assert!(found(world, 1, "/alert").await.is_empty());
    });
}

#[test]
fn a_replay_brings_no_notice_of_a_withdrawal_from_before_the_publication_that_it_has() {
    story(4, Setup::default(), async |world| {
        let document = publish(world, 0, "<alert/>").await;
        world.withdraw(0, document).await.unwrap();
        wait(30).await;
        subscribe(world, 1, "s", "/alert").await;
        world.publish(0, document, Publish::default()).await.unwrap();
        wait(2).await;
        let all = Subscribe { since: Some(Duration::MAX), ..Subscribe::default() };
        world.subscribe(1, "s", "/*", all).await.unwrap();
        wait(5).await;
        assert!(world.events(1, "s").iter().all(|event| matches!(event.kind, EventKind::Document { .. })));
    });
}

#[test]
fn only_a_document_of_the_node_s_own_can_be_corrected_even_after_it_has_expired() {
    story(3, Setup::default(), async |world| {
        let foreign = publish(world, 1, "<alert/>").await;
        let expired = world.document("<alert/>");
        world
            .publish(0, expired, Publish { ttl: Some(Duration::from_secs(1)), replaces: Vec::new() })
            .await
            .unwrap();
        wait(20).await;
        let correct = async |replaces| {
            world.publish(0, world.document("<order/>"), Publish { ttl: None, replaces }).await
        };
        for original in [foreign, world.document("<alert/>")] {
            let refusal = correct(vec![expired, original]).await.unwrap_err();
            let cause = format!("cannot correct {}", world.document_id(original));
            assert!(
                matches!(&refusal, Failure::Refused(message) if message.starts_with(&cause)),
                "{refusal}"
            );
        }
        correct(vec![expired]).await.unwrap();
        wait(2).await;
        assert_eq!(found(world, 2, "/order").await.len(), 1);
    });
}

#[test]
fn distinct_delivers_again_what_was_withdrawn() {
    story(3, Setup::default(), async |world| {
        world
            .subscribe(2, "s", "/alert", Subscribe { distinct: true, ..Subscribe::default() })
            .await
            .unwrap();
        let document = publish(world, 0, "<alert/>").await;
        world.withdraw(0, document).await.unwrap();
        for publisher in [0, 1, 0] {
            wait(2).await;
            world.publish(publisher, document, Publish::default()).await.unwrap();
        }
        wait(2).await;
        assert_eq!(world.received(2, "s"), [document, document]);
    });
}

#[test]
fn distinct_follows_a_correction_that_is_taken_back_and_ignores_a_publisher_that_lags() {
    story(3, Setup::default(), async |world| {
        world
            .subscribe(2, "s", "/alert", Subscribe { distinct: true, ..Subscribe::default() })
            .await
            .unwrap();
        let [watch, warning] =
            ["<alert>watch</alert>", "<alert>warning</alert>"].map(|xml| world.document(xml));
        let versions =
            [(watch, None), (warning, Some(watch)), (watch, Some(warning)), (warning, Some(watch))];
        // The second publisher repeats the first's three versions, and then takes over.
        for (publisher, count) in [(0, 3), (1, 4)] {
            for &(document, original) in &versions[..count] {
                let how = Publish { ttl: None, replaces: Vec::from_iter(original) };
                world.publish(publisher, document, how).await.unwrap();
            }
            wait(2).await;
        }
        assert_eq!(world.received(2, "s"), [watch, warning, watch, warning]);
    });
}

#[test]
fn a_correction_that_ends_before_it_is_delivered_still_ends_its_originals() {
    // The publisher sends what is left of it, or the mailbox has it whole.
    for (is_withdrawn, is_from_mailbox) in [(false, false), (true, false), (false, true)] {
        let mut setup = Setup::default();
        if !is_from_mailbox {
            setup.settings.mailbox_bytes_max = 0;
        }
        story(6, setup, async |world| {
            subscribe(world, 1, "s", "/alert").await;
            let originals = [publish(world, 0, "<alert/>").await, publish(world, 0, "<alert/>").await];
            wait(2).await;
            world.crash(1).await;
            let correction = world.document("<order/>");
            let ttl = (!is_withdrawn).then_some(Duration::from_secs(30));
            world.publish(0, correction, Publish { ttl, replaces: originals.into() }).await.unwrap();
            if is_withdrawn {
                world.withdraw(0, correction).await.unwrap();
            }
            wait(60).await;
            if is_from_mailbox {
                world.crash(0).await;
            }
            world.start(1);
            wait(15).await;
            let events = Vec::from_iter(world.events(1, "s").into_iter().map(|it| it.kind));
            for original in originals {
                let notice = EventKind::Withdrawn { id: world.document_id(original), publisher: world.id(0) };
                assert!(events.contains(&notice), "{events:?}");
            }
        });
    }
}

#[test]
fn a_replay_is_whole_though_retention_takes_events_before_it_comes() {
    let mut setup = Setup::default();
    setup.settings.retention = Duration::from_secs(600);
    unchecked_story(6, setup, async |world| {
        let old = send(world, 0, "<order/>").await;
        listen(world, 1, "/alert").await;
        wait(30).await;
        send(world, 0, "<alert/>").await;
        wait(500).await;
        world.stop(0).await;
        listen(
            world,
            1,
            SubscribeOptions {
                since: Some(netx_schemas::pull::Moment::Ago(Duration::MAX)),
                ..SubscribeOptions::from("/order")
            },
        )
        .await;
        wait(200).await;
        world.start(0);
        wait(20).await;
        assert_eq!(got(world, 1), [old]);
    });
}
