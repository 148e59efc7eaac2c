//! A real partition: two network namespaces, and a wire between them that is pulled.

use netx::Receipt;

use crate::{
    common::run,
    namespace::Namespace,
    support::{await_connected, eventually},
};

fn pair() -> Result<[Namespace; 2], String> {
    let west = Namespace::new("192.0.2.1")?;
    let east = Namespace::new("192.0.2.2")?;
    west.wire("wire", "192.0.2.1", &east).map(|()| [west, east])
}

#[test]
#[ignore = "needs root, iproute2 and nftables, to make network namespaces"]
fn both_sides_of_a_partition_go_on_and_miss_nothing_once_it_heals() {
    let [west, east] = pair().unwrap();
    let publisher = west.member(None);
    let [neighbour, veteran, latecomer] = [&west, &east, &east].map(|side| side.member(Some(&publisher)));
    let everyone = [&publisher, &neighbour, &veteran, &latecomer];
    await_connected(&everyone);
    neighbour.subscribe("/tick[. < 100]");
    veteran.subscribe("/tick");
    publisher.publish(0..10);
    neighbour.expect(0..10);
    veteran.expect(0..10);

    // The latecomer's subscription is confirmed where the publisher cannot see it.
    west.ip("link set dev wire down").unwrap();
    publisher.publish(10..20);
    await_connected(&[&publisher, &neighbour]);
    await_connected(&[&veteran, &latecomer]);
    latecomer.subscribe("/tick[. >= 20]");
    publisher.publish(20..30);
    latecomer.publish(100..110);
    neighbour.expect(10..30);
    veteran.expect(100..110);
    latecomer.expect(100..110);

    west.ip("link set dev wire up").unwrap();
    veteran.expect(10..30);
    latecomer.expect(20..30);
    await_connected(&everyone);
    publisher.publish(30..31);
    for subscriber in [&neighbour, &veteran, &latecomer] {
        subscriber.expect(30..31);
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables, to make network namespaces"]
fn two_nodes_that_are_cut_off_name_the_members_that_they_lack() {
    let [west, east] = pair().unwrap();
    let mut publisher = west.member(None);
    publisher.terminate();
    publisher.start(&["--label", "met"]);
    let [mut bystander, other, third, asker, neighbour] =
        [&west, &west, &west, &east, &east].map(|side| side.member(Some(&publisher)));
    await_connected(&[&publisher, &bystander, &other, &third, &asker, &neighbour]);
    let id = publisher.netx::<Receipt>(&["pub", &publisher.write_ticks(0..1)])[0].id.to_string();

    // Its port refuses, so it is known not to be running.
    bystander.kill();
    eventually("a query is complete", || run(asker.command(&["query", "/tick"]), b"").status == 0);

    west.ip("link set dev wire down").unwrap();
    await_connected(&[&asker, &neighbour]);
    let named = format!("{} (met)", publisher.id());
    for words in [
        &["query", "/tick"][..],
        &["search", "0"],
        &["get", &id],
        &["sub", "/tick", "--since", "all", "--timeout", "15"],
    ] {
        let ran = run(asker.command(words), b"");
        assert!(ran.status == 3 && ran.stderr.contains(&named), "{words:?}: {ran:?}");
    }
    let ran = run(asker.command(&["sub", "/tick", "--since", "all", "--name", "s", "--detach"]), b"");
    assert!(ran.status == 0 && ran.stderr.contains(&named), "{ran:?}");
}
