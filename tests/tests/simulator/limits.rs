//! What one member, or one filter, may cost the others.

use std::num::NonZeroU32;

use futures::future::join_all;
use netx_dissemination::{EventKind, PublishError, PublishOptions, SubscriptionError};
use netx_rendezvous::{QuotaError, Quotas, ReplicationStatus};
use netx_schemas::{
    DocumentId,
    call::Ping,
    pull::{Among, Fetch},
    shard::{Prefix, Slot, Topic},
};
use netx_tests::Setup;
use tokio::time::Instant;

use crate::{member::*, wait};

fn with(quotas: Quotas) -> Setup {
    let mut setup = Setup::default();
    setup.settings.quotas = quotas;
    setup
}

#[test]
fn a_node_refuses_its_user_at_a_quota_and_has_room_again_after_a_removal() {
    let quotas = Quotas { subscriptions_max: 2, index_bytes_max: 70_000, ..Quotas::default() };
    unchecked_story(5, with(quotas), async |world| {
        let node = at(world, 1).dissemination;
        let outcomes =
            node.subscribe_all(["a", "b", "c"].map(|name| (name.into(), "/alert".into())).into()).await;
        let past = |outcome| matches!(outcome, Err(SubscriptionError::Quota(QuotaError::Subscriptions(2))));
        assert_eq!(Vec::from_iter(outcomes.unwrap().into_iter().map(past)), [false, false, true]);
        node.subscribe("a", "/alert".into()).await.unwrap();
        node.unsubscribe("b").await.unwrap();
        listen(world, 1, "//alert").await;

        // Documents take no room in the index, but each new root name does.
        let mut taken = Vec::new();
        let refusal = loop {
            match try_send(
                world,
                0,
                &format!("<r{0}><alert/></r{0}>", taken.len()),
                PublishOptions::default(),
            )
            .await
            {
                Ok(id) => taken.push(id),
                Err(refusal) => break refusal,
            }
            assert!(taken.len() < 1000);
        };
        assert!(matches!(refusal, PublishError::Quota(QuotaError::IndexBytes(70_000))));
        wait(2).await;
        assert!(!taken.is_empty() && got(world, 1) == taken);
        assert_eq!(world.query(2, "//alert").await.unwrap().0.len(), taken.len());
    });
}

#[test]
fn holders_refuse_a_member_that_goes_past_a_quota_and_no_other() {
    let quotas = Quotas { subscriptions_max: 5, index_bytes_max: 100_000, ..Quotas::default() };
    unchecked_story(8, with(quotas), async |world| {
        for (topic, body_bytes) in [(Topic::Profiles(None), 1), (Topic::Retractions, 10_000)] {
            let holders = world.holders(topic);
            let mut others = (0..8).filter(|node| !holders.contains(node));
            let write = async |node, records| {
                let rendezvous = at(world, node).rendezvous;
                let flood = |rows: &mut netx_rendezvous::Transaction<'_>| {
                    for number in 0..records {
                        rows.announce(
                            topic,
                            Prefix::default(),
                            Slot::from_pair(number, 0),
                            vec![0; body_bytes].into(),
                        );
                    }
                    Ok::<_, netx_store::StoreError>(())
                };
                rendezvous.settle(&rendezvous.transact(flood).unwrap().1).await.unwrap()
            };
            let held = || at(world, holders[0]).rendezvous.status().records_stored;
            let before = held();
            assert_eq!(write(others.next().unwrap(), 100).await, ReplicationStatus::Refused);
            assert!(held() < before + 10);
            assert_eq!(write(others.next_back().unwrap(), 3).await, ReplicationStatus::Confirmed);
        }
    });
}

#[test]
fn a_flood_of_requests_is_slowed_then_refused_and_others_are_answered_at_once() {
    let quotas = Quotas { requests_per_second_max: NonZeroU32::new(100).unwrap(), ..Quotas::default() };
    unchecked_story(3, with(quotas), async |world| {
        let [flooder, other] = [1, 2].map(|node| at(world, node).overlay.rpc);
        let target = world.id(0);
        let fetch = Fetch { among: Among::Published, id: DocumentId([0; 32]) };
        let began = Instant::now();
        let flood = join_all((0..1000).map(|_| flooder.call(target, &fetch)));
        let meanwhile = async {
            tokio::time::sleep(world.distance(0, 1) * 2).await;
            assert!(other.call(target, &fetch).await.is_ok() && flooder.call(target, &Ping).await.is_ok());
            began.elapsed()
        };
        let (outcomes, waited) = futures::future::join(flood, meanwhile).await;
        let answered = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
        assert!((295..=305).contains(&answered), "{answered}");
        assert!(waited.as_secs() < 1 && began.elapsed().as_secs() >= 2);
    });
}

#[test]
fn a_costly_filter_delays_only_itself_and_misses_nothing_even_across_a_crash() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, "/r").await;
        let costly = "/r[count(//a[count(following-sibling::a) >= 0]) > 0 and not(@no)]";
        at(world, 1).dissemination.subscribe("costly", costly.into()).await.unwrap();
        let wide = |attribute| format!("<r {attribute}='1'>{}</r>", "<a/>".repeat(1000));
        let first = send(world, 0, &wide("one")).await;
        let small = send(world, 0, "<r><a/></r>").await;
        let options = PublishOptions { replaces: vec![first], ..Default::default() };
        let correction = try_send(world, 0, "<corrected/>", options).await.unwrap();
        let [miss, last] = [send(world, 0, &wide("no")).await, send(world, 0, &wide("two")).await];
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        assert_eq!(
            (got(world, 1), events(world, 1, "costly")),
            (vec![first, small, correction, miss, last], vec![])
        );

        wait(2).await;
        world.crash(0).await;
        world.start(0);
        wait(20).await;
        let in_order =
            |event| if let EventKind::Document { id, late: false, .. } = event { Some(id) } else { None };
        let delivered = Vec::from_iter(events(world, 1, "costly").into_iter().map(in_order));
        assert_eq!(delivered, [first, small, correction, last].map(Some));
        assert_eq!(world.query(2, costly).await.unwrap().0.len(), 2);
    });
}
