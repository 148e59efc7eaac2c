//! `kill -9` loses nothing, repeats nothing and reorders nothing.

use std::io::{BufRead, BufReader};

use netx::Receipt;

use crate::support::{Member, overlay};

/// `pub` sends 500 documents at a time, so its first receipt comes with more under way.
const TWO_BATCHES: usize = 700;

/// Starts publishing ticks under an idempotency key, and strikes as the first receipt is printed.
fn interrupt(publisher: &mut Member, strike: impl FnOnce(&mut Member)) -> bool {
    let folder = publisher.write_ticks(0..TWO_BATCHES);
    let mut publishing = publisher.command(&["pub", &folder, "--idempotency-key", "k"]).spawn().unwrap();
    let first = BufReader::new(publishing.stdout.take().unwrap()).lines().next();
    strike(publisher);
    let ended = publishing.wait_with_output().unwrap();
    assert!(first.is_some(), "nothing was published: {ended:?}");
    ended.status.success()
}

#[test]
fn a_publisher_killed_midway_can_retry_under_its_idempotency_key() {
    let [_holder, mut publisher, subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    interrupt(&mut publisher, Member::kill);

    publisher.start(&[]);
    let folder = publisher.write_ticks(0..TWO_BATCHES);
    assert_eq!(publisher.netx::<Receipt>(&["pub", &folder, "--idempotency-key", "k"]).len(), TWO_BATCHES);
    subscriber.expect(0..TWO_BATCHES);

    // Without the key the same bytes are new. A repeat from before would come ahead of them.
    publisher.publish(7..8);
    subscriber.expect(7..8);
}

#[test]
fn a_subscriber_killed_midway_gets_the_rest_and_resumes_after_what_it_handled() {
    let [_holder, mut publisher, mut subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    let all_published = interrupt(&mut publisher, |_| {
        assert_eq!(subscriber.receive(10).last().unwrap().seq, 10);
        subscriber.kill();
    });
    assert!(all_published);
    publisher.publish(TWO_BATCHES..TWO_BATCHES + 10);

    subscriber.start(&[]);
    subscriber.expect(10..TWO_BATCHES + 10);
    publisher.publish(0..1);
    subscriber.expect(0..1);
}

#[test]
fn what_was_acknowledged_survives_the_death_of_every_node() {
    let [mut holder, mut publisher, mut subscriber] = overlay(&[]);
    subscriber.subscribe("/tick");
    publisher.publish(0..20);
    subscriber.kill();
    holder.kill();
    publisher.publish(20..40);
    publisher.kill();

    for member in [&mut subscriber, &mut publisher, &mut holder] {
        member.start(&[]);
    }
    subscriber.expect(0..40);
    publisher.publish(40..50);
    subscriber.expect(40..50);
}
