//! Nodes that are frozen or away.

use netx::Receipt;

use crate::support::{Member, await_connected, eventually, overlay};

#[test]
fn a_frozen_forwarder_holds_up_nobody_and_catches_up() {
    let [publisher, subscribers @ ..] = &overlay::<4>(&["--fanout", "1"]);
    for subscriber in subscribers {
        subscriber.subscribe("/tick");
    }
    let mut next = 0;
    let mut tree = Vec::new();
    eventually("the publisher has heard of every subscriber", || {
        let folder = publisher.write_ticks(next..next + 1);
        tree = publisher.netx::<Receipt>(&["pub", &folder]).remove(0).tree;
        subscribers.iter().for_each(|subscriber| subscriber.expect(next..next + 1));
        next += 1;
        tree.len() == subscribers.len()
    });
    let (_, top) = *tree.iter().find(|(parent, _)| *parent == publisher.id()).unwrap();
    let frozen = subscribers.iter().find(|subscriber| subscriber.id() == top).unwrap();
    let others: Vec<_> = subscribers.iter().filter(|subscriber| subscriber.id() != top).collect();

    // Some are published while it seems to be up, and some after it has been given up.
    frozen.signal("STOP");
    publisher.publish(next..next + 20);
    others.iter().for_each(|other| other.expect(next..next + 20));
    await_connected(&[publisher, others[0], others[1]]);
    publisher.publish(next + 20..next + 40);
    others.iter().for_each(|other| other.expect(next + 20..next + 40));
    eventually("only the frozen node is owed anything", || publisher.status().backlog == 40);

    frozen.signal("CONT");
    frozen.expect(next..next + 40);
    publisher.publish(0..1);
    subscribers.iter().for_each(|subscriber| subscriber.expect(0..1));
}

#[test]
fn a_publisher_told_to_stop_hands_over_to_a_subscriber_that_it_never_meets() {
    let [first, second, mut subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    subscriber.terminate();

    let mut publisher = Member::new(None);
    publisher.join(&first, &[]);
    publisher.publish(0..30);
    publisher.terminate();

    subscriber.start(&[]);
    subscriber.expect(0..30);
    for holder in [first, second] {
        assert_eq!(holder.status().documents_received, 0);
    }
}

#[test]
fn what_is_no_longer_held_only_here_outlives_its_publisher() {
    let [_holder, mut publisher, mut subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    subscriber.kill();
    publisher.publish(0..30);
    eventually("the mailbox has everything", || {
        let status = publisher.status();
        (status.backlog, status.held_only_here) == (30, 0)
    });
    publisher.kill();

    subscriber.start(&[]);
    subscriber.expect(0..30);
}
