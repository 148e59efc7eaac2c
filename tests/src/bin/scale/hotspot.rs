//! How evenly the overlay holds very many subscriptions under one name.

use netx_tests::{Node, World, simulate};

use crate::{publish, wait, wide_area};

const NODES: usize = 1000;
const SUBSCRIBERS: usize = 100;
const AT_ONCE: usize = 1000;

/// The most records on any node, its own and those still to be handed over included.
fn most_stored(world: &World) -> usize {
    let stored = |node: Node| Some(world.running(node)?.rendezvous.status().records_stored);
    world.up().into_iter().filter_map(stored).max().unwrap_or(0)
}

pub(crate) fn run(seed: u64, subscriptions: usize) {
    let each = subscriptions / SUBSCRIBERS;
    simulate(seed, wide_area(), async |world| {
        world.populate(NODES).await;
        let mut peak = 0;
        for first in (0..each).step_by(AT_ONCE) {
            let subscribe = async |subscriber: Node| {
                let numbers = (first..each.min(first + AT_ONCE)).map(|number| subscriber * each + number);
                let wishes =
                    numbers.map(|n| (n.to_string(), format!("/reading[sensor = 's{n}']").as_str().into()));
                let node = world.running(subscriber).expect("it is up").dissemination;
                let outcomes = node.subscribe_all(wishes.collect()).await.expect("they are in force");
                assert!(outcomes.iter().all(Result::is_ok));
            };
            futures::future::join_all((0..SUBSCRIBERS).map(subscribe)).await;
            peak = peak.max(most_stored(world));
        }
        wait(60).await;
        let share = |records: usize| 100.0 * records as f64 / (each * SUBSCRIBERS) as f64;
        let statuses =
            world.up().into_iter().filter_map(|node| Some(world.running(node)?.rendezvous.status()));
        let holders = statuses.filter(|status| status.records_held > each / 10).count();
        println!(
            "{} subscriptions of {SUBSCRIBERS} nodes are held by {holders} of {NODES}.",
            each * SUBSCRIBERS
        );
        println!(
            "The fullest node has {:.2}% of them, and had {:.2}% while they came.",
            share(most_stored(world)),
            share(peak)
        );

        let publisher = NODES - 1;
        let wanted = 7 * each + 1;
        let before = world.traffic(publisher);
        publish(world, publisher, world.document(&format!("<reading><sensor>s{wanted}</sensor></reading>")))
            .await;
        wait(5).await;
        let events = world.running(7).expect("it is up").dissemination.events(&wanted.to_string(), 0, 9);
        let after = world.traffic(publisher);
        println!(
            "A new publisher's document gave {} event, for {} messages sent and {} KB received.",
            events.expect("it is subscribed").len(),
            after.messages_sent - before.messages_sent,
            (after.bytes_received - before.bytes_received) / 1000,
        );
    });
}
