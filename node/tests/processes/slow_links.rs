//! Links whose round trips are longer than the deadlines that suit ordinary ones.

use std::time::Duration;

use netx::{Hit, Member as Listed, MemberState};

use crate::{
    common::run,
    proxy::{Conditions, Proxy},
    support::{Member, await_connected, eventually, overlay},
};

/// A founder that others reach only over a link of 3 s.
fn distant_founder() -> (Member, Proxy) {
    let conditions = Conditions { round_trip: Duration::from_secs(3), ..Conditions::default() };
    let proxy = Proxy::start(conditions).unwrap();
    let mut founder = Member::new(None);
    founder.start(&["--advertise", &proxy.address()]);
    proxy.lead_to(founder.address());
    (founder, proxy)
}

/// Nobody can dial it, and so go round the proxy.
fn outbound_only(inviter: &Member) -> Member {
    let mut member = Member::new(None);
    member.join(inviter, &["--outbound-only"]);
    member
}

fn push_and_pull(publisher: &Member, subscriber: &Member) {
    subscriber.subscribe("/tick");
    publisher.publish(0..10);
    subscriber.expect(0..10);
    let mut hit = None;
    eventually("a query is complete", || {
        let ran = run(subscriber.command(&["query", "/tick[. = 5]"]), b"");
        hit = serde_json::from_str::<Hit>(&ran.stdout).ok();
        ran.status == 0 && hit.is_some()
    });
    assert_eq!(run(subscriber.command(&["get", &hit.unwrap().id.to_string()]), b"").stdout, "<tick>5</tick>");
}

#[test]
fn a_node_joins_subscribes_and_asks_over_a_round_trip_of_three_seconds() {
    let (founder, _proxy) = distant_founder();
    let member = outbound_only(&founder);
    await_connected(&[&founder, &member]);
    push_and_pull(&founder, &member);
    let listed: Vec<Listed> = member.netx(&["members"]);
    assert!(listed.iter().all(|it| it.state == MemberState::Up));
    assert!(!member.log().contains("WARN"));
}

#[test]
fn two_nodes_meet_at_a_relay_that_is_three_seconds_from_each() {
    let (relay, _proxy) = distant_founder();
    let [publisher, subscriber] = [(); 2].map(|()| outbound_only(&relay));
    push_and_pull(&publisher, &subscriber);
    let peers = publisher.status().connected;
    assert!(peers.iter().any(|peer| peer.id == subscriber.id() && peer.relay == Some(relay.id())));
}

#[test]
fn a_dial_that_fails_is_logged_with_its_cause() {
    let [founder, mut member] = overlay(&[]);
    member.kill();
    let complaint = format!("cannot reach {:.8}: at {}, no answer", member.id(), member.address());
    eventually("the failure is logged", || {
        founder.log().lines().any(|line| line.contains("WARN") && line.contains(&complaint))
    });
    member.start(&[]);
    eventually("the return is logged", || founder.log().contains(&format!("reached {:.8}", member.id())));
}
