//! A node finds its overlay again from its data folder alone.

use crate::support::{Member, await_connected, overlay};

#[test]
fn a_node_rejoins_on_a_new_port_with_its_inviter_gone() {
    let [mut inviter, publisher, mut subscriber] = overlay(&[]);
    let id = subscriber.id();
    let address = subscriber.address();
    subscriber.subscribe("/tick");
    subscriber.kill();
    inviter.kill();
    publisher.publish(0..10);

    subscriber.start(&["--listen", "127.0.0.1:0"]);
    assert!(subscriber.id() == id && subscriber.address() != address);
    subscriber.expect(0..10);

    // The overlay also grows without its founder, and the new port is the one that is passed on.
    let mut newcomer = Member::new(None);
    newcomer.join(&publisher, &[]);
    await_connected(&[&publisher, &subscriber, &newcomer]);
    newcomer.publish(10..20);
    subscriber.expect(10..20);
}

#[test]
fn a_node_keeps_its_port_and_is_found_by_a_peer_that_moved_meanwhile() {
    let [mut publisher, mut subscriber] = overlay(&[]);
    let address = subscriber.address();
    subscriber.subscribe("/tick");
    subscriber.terminate();
    publisher.terminate();

    publisher.start(&["--listen", "127.0.0.1:0"]);
    publisher.publish(0..10);
    subscriber.start(&[]);
    assert_eq!(subscriber.address(), address);
    subscriber.expect(0..10);
}
