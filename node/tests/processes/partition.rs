//! A real partition: two network namespaces, and a wire between them that is pulled.

use std::{
    io::{self, Write},
    process::Command,
};

use crate::support::{Member, await_connected};

fn ip(words: &str) -> Result<(), String> {
    let output =
        Command::new("ip").args(words.split(' ')).output().map_err(|error| format!("ip: {error}"))?;
    let complaint = || format!("ip {words}: {}", String::from_utf8_lossy(&output.stderr).trim());
    output.status.success().then_some(()).ok_or_else(complaint)
}

/// Dropping it removes it, with its end of the wire.
struct Namespace {
    name: String,
    host: &'static str,
}

impl Namespace {
    fn new(host: &'static str) -> Result<Self, String> {
        let name = format!("netx-test-{:016x}", rand::random::<u64>());
        ip(&format!("netns add {name}"))?;
        Ok(Self { name, host })
    }

    /// Two that are wired to each other and to nothing else.
    fn pair() -> Result<[Self; 2], String> {
        let (west, east) = (Self::new("192.0.2.1")?, Self::new("192.0.2.2")?);
        west.ip(&format!("link add name wire type veth peer name wire netns {}", east.name))?;
        Ok([west, east])
    }

    fn ip(&self, words: &str) -> Result<(), String> {
        ip(&format!("-netns {} {words}", self.name))
    }

    fn member(&self, sponsor: Option<&Member>) -> Member {
        let (mut member, listen) = (Member::new(Some(&self.name)), format!("{}:0", self.host));
        match sponsor {
            Some(sponsor) => member.join(sponsor, &["--listen", &listen]),
            None => member.start(&["--listen", &listen]),
        }
        member
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if let Err(complaint) = ip(&format!("netns delete {}", self.name)) {
            eprintln!("{complaint}");
        }
    }
}

#[test]
fn both_sides_of_a_partition_go_on_and_miss_nothing_once_it_heals() {
    let [west, east] = match Namespace::pair() {
        Ok(pair) => pair,
        // Unlike `eprintln!`, this is shown for a test that passes.
        Err(cause) => return writeln!(io::stderr(), "the partition test is skipped: {cause}").unwrap(),
    };
    for side in [&west, &east] {
        side.ip(&format!("address add {}/24 dev wire", side.host)).unwrap();
        side.ip("link set dev wire up").unwrap();
        side.ip("link set dev lo up").unwrap();
    }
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
