//! Two sites that cannot be dialled and have no route to each other, and a hub that both can dial.

use netx::{Hit, Member as Listed, MemberState};

use crate::{
    common::run,
    namespace::Namespace,
    support::{Member, eventually},
};

fn hub_and_sites() -> Result<[Namespace; 3], String> {
    let hub = Namespace::new("192.0.2.1")?;
    let west = Namespace::new("192.0.2.2")?;
    let east = Namespace::new("198.51.100.2")?;
    hub.wire("west", "192.0.2.1", &west)?;
    hub.wire("east", "198.51.100.1", &east)?;
    east.ip("route add 192.0.2.1 via 198.51.100.1")?;
    west.add_firewall()?;
    east.add_firewall()?;
    Ok([hub, west, east])
}

#[test]
#[ignore = "needs root, iproute2 and nftables, to make network namespaces"]
fn nodes_behind_firewalls_push_and_pull_through_a_relay_and_outlive_it() {
    let [hub, west, east] = hub_and_sites().unwrap();
    let founder = hub.member(None);
    let mut relays = [hub.member(Some(&founder)), founder];
    let [publisher, subscriber] = [&west, &east].map(|site| {
        let mut member = Member::new(Some(&site.name));
        member.join(&relays[0], &["--outbound-only"]);
        member
    });
    subscriber.subscribe("/tick");
    publisher.publish(0..10);
    subscriber.expect(0..10);
    let relay = || publisher.status().connected.iter().find(|peer| peer.id == subscriber.id())?.relay;
    eventually("the two have a circuit", || relay().is_some());
    let listed: Vec<Listed> = relays[1].netx(&["members"]);
    assert_eq!(listed.iter().filter(|it| it.outbound_only && it.state == MemberState::Up).count(), 2);

    let first = relay().unwrap();
    relays.sort_by_key(|relay| relay.id() == first);
    relays[1].kill();
    publisher.publish(10..20);
    subscriber.expect(10..20);
    eventually("they have a circuit through the other", || relay() == Some(relays[0].id()));

    let mut hits: Vec<Hit> = Vec::new();
    eventually("a query finds a document", || {
        let found = run(subscriber.command(&["query", "/tick[. = 15]"]), b"").stdout;
        hits = found.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        !hits.is_empty()
    });
    assert_eq!(run(subscriber.command(&["get", &hits[0].id.to_string()]), b"").stdout, "<tick>15</tick>");
    assert_eq!([&publisher, &subscriber].map(|member| member.status().shards_held), [0, 0]);
    assert_eq!(relays[0].status().documents_received, 0);
}
