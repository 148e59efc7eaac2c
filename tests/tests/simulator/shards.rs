//! Shards outlast their holders, and what was removed from them stays removed.

use netx_schemas::shard::{Topic, Wanted};
use netx_signature::Divisor;
use netx_tests::{Node, Setup, World};

use crate::{found, publish, story, subscribe, wait};

fn records_held(world: &World, nodes: impl IntoIterator<Item = Node>) -> usize {
    nodes.into_iter().map(|node| world.running(node).unwrap().rendezvous.status().records_held).sum()
}

#[test]
fn newcomers_take_shards_over_and_three_copies_remain() {
    story(3, Setup::default(), async |world| {
        subscribe(world, 1, "s", "/order").await;
        let document = publish(world, 0, "<alert/>").await;
        wait(5).await;
        let copies = records_held(world, 0..3);
        assert_eq!(copies, 3 * records_held(world, [2]));
        for _ in 0..9 {
            world.join(Some(2));
        }
        wait(15).await;
        let checkpoints = 3 * 9;
        assert_eq!(records_held(world, 0..12), copies + checkpoints);
        assert!(records_held(world, 3..12) > 0);
        assert_eq!(found(world, 11, "/alert").await, [document]);
    });
}

#[test]
fn an_absent_nodes_subscription_survives_the_loss_of_all_its_holders_one_by_one() {
    story(6, Setup::default(), async |world| {
        subscribe(world, 0, "s", "/alert").await;
        world.crash(0).await;
        for holder in 1..6 {
            world.join(Some(holder));
            wait(15).await;
            world.depart(holder).await;
        }
        publish(world, 10, "<alert/>").await;
        wait(10).await;
        assert_eq!(world.running(10).unwrap().dissemination.status().backlog, 1);
    });
}

#[test]
fn delivery_resumes_in_time_when_a_new_subscriptions_holders_all_die_at_once() {
    story(20, Setup::default(), async |world| {
        let holders = world.holders(Topic::ProfileDirectory);
        let others = Vec::from_iter((0..20).filter(|node| !holders.contains(node)));
        subscribe(world, others[0], "s", "/alert").await;
        wait(1).await;
        for holder in holders {
            world.depart(holder).await;
        }
        publish(world, others[1], "<alert/>").await;
        wait(20).await;
    });
}

#[test]
fn authors_announce_again_when_all_holders_are_lost_at_once() {
    story(12, Setup::default(), async |world| {
        subscribe(world, 0, "s", "/order").await;
        let stored = publish(world, 1, "<alert/>").await;
        wait(5).await;
        for holder in (2..12).filter(|&node| records_held(world, [node]) > 0).collect::<Vec<_>>() {
            world.depart(holder).await;
        }
        let newcomer = world.join(Some(0));
        wait(15).await;
        assert_eq!(found(world, newcomer, "/alert").await, [stored]);
        let order = publish(world, newcomer, "<order/>").await;
        wait(5).await;
        assert_eq!(world.received(0, "s"), [order]);
    });
}

#[test]
fn holders_that_missed_a_removal_do_not_bring_it_back() {
    story(8, Setup::default(), async |world| {
        subscribe(world, 0, "s", "/alert").await;
        let document = publish(world, 1, "<alert/>").await;
        wait(5).await;
        for holder in 2..6 {
            world.crash(holder).await;
        }
        world.withdraw(1, document).await.unwrap();
        world.unsubscribe(0, "s").await.unwrap();
        // By then its segment is deleted.
        wait(30).await;
        // The authors are not there to put the stale holders right.
        world.crash(0).await;
        world.crash(1).await;
        (2..6).for_each(|holder| world.start(holder));
        wait(15).await;
        let listed = world.running(2).unwrap().rendezvous;
        let listed = listed.find_all(Topic::Segments, Wanted::DividedBy(Divisor::one())).await;
        assert_eq!(listed.authors(), [].into());
        let newcomer = world.join(Some(2));
        publish(world, newcomer, "<alert/>").await;
        wait(10).await;
        assert_eq!(world.running(newcomer).unwrap().dissemination.status().backlog, 0);
    });
}

#[test]
fn a_crowded_shard_splits_and_nothing_in_it_is_missed() {
    let mut setup = Setup::default();
    setup.settings.shard_records_max = 20;
    story(16, setup, async |world| {
        let reading = |sensor: usize| format!("<reading><sensor>s{sensor}</sensor></reading>");
        let filter = |sensor: usize| format!("/reading[sensor = 's{sensor}']");
        // Its record stays in the first shard, since nobody else may move it.
        subscribe(world, 15, "s", &filter(1000)).await;
        world.crash(15).await;
        for sensor in 0..120 {
            subscribe(world, sensor % 4, &sensor.to_string(), &filter(sensor)).await;
        }
        wait(10).await;
        let most = (0..15).map(|node| records_held(world, [node])).max().unwrap();
        assert!(most < 90, "one node holds {most} of 120");

        let mut documents = Vec::new();
        for sensor in (0..40).chain([1000]) {
            documents.push(publish(world, 5, &reading(sensor)).await);
        }
        wait(10).await;
        assert!((0..40).all(|sensor| world.received(sensor % 4, &sensor.to_string()) == [documents[sensor]]));
        assert_eq!(found(world, 6, "/reading").await, documents);
        assert_eq!(found(world, 7, &filter(17)).await, [documents[17]]);
        assert!(world.get(8, documents[3]).await.is_ok());
        world.stop(5).await;
        world.start(15);
        wait(15).await;
        assert_eq!(world.received(15, "s"), documents[40..]);
        world.start(5);
    });
}
