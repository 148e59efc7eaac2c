//! Documents go down trees of interested nodes, which really forward them.

use std::{fs, iter};

use netx::{HopState, NodeId, Receipt, Trace};

use crate::{
    common::{command, run},
    support::{Member, eventually, overlay},
};

const FANOUT: usize = 2;

/// Large enough to be worth a tree, and random, so that each copy shows in the byte counters.
fn bulky(number: usize, bytes: usize) -> String {
    let mut noise = vec![0; bytes];
    blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut noise);
    noise.iter_mut().for_each(|byte| *byte = b'?' + *byte % 64);
    format!("<scan kind='radar'>{}</scan>", String::from_utf8(noise).unwrap())
}

#[test]
fn subscribers_forward_down_a_tree_and_a_bystander_is_sent_nothing() {
    let [bystander, publisher, subscribers @ ..] = &overlay::<8>(&["--fanout", &FANOUT.to_string()]);
    bystander.subscribe("/scan[@kind = 'sonar']");
    for subscriber in subscribers {
        subscriber.subscribe("/scan[@kind = 'radar']");
    }

    // A subscriber that is newly heard of, or slow to answer, is sent to directly. Every round must deliver,
    // and one must do so by its tree alone.
    let mut number = 0;
    eventually("a document reaches all by its tree alone", || {
        number += 1;
        let xml = bulky(number, 128 << 10);
        let counts = |member: &Member| {
            let status = member.status();
            [status.documents_received, status.documents_forwarded].map(|count| count as usize)
        };
        let before = subscribers.each_ref().map(counts);
        let sent_before = publisher.status().bytes_sent;
        fs::write(publisher.home().join("scan.xml"), &xml).unwrap();
        let Receipt { tree, .. } = publisher.netx(&["pub", "scan.xml"]).remove(0);
        for subscriber in subscribers {
            assert!(subscriber.receive(1)[0].xml == xml, "another document came in round {number}");
        }
        eventually("all have acknowledged", || publisher.status().backlog == 0);

        let children = |node: NodeId| tree.iter().filter(|(parent, _)| *parent == node).count();
        let copies_sent = (publisher.status().bytes_sent - sent_before) as usize / xml.len();
        let kept_to_tree = iter::zip(subscribers, before).all(|(subscriber, [received, forwarded])| {
            counts(subscriber) == [received + 1, forwarded + children(subscriber.id())]
        });
        eprintln!("round {number}: {copies_sent} copies sent, counters agree: {kept_to_tree}, {tree:?}");
        assert!(tree.iter().all(|&(parent, child)| children(parent) <= FANOUT && child != bystander.id()));
        // Six nodes below a fanout of two make at least two levels.
        tree.len() == subscribers.len() && kept_to_tree && copies_sent <= FANOUT
    });

    let status = bystander.status();
    assert_eq!((status.documents_received, status.documents_forwarded), (0, 0));
    assert_eq!(bystander.subscription().last_seq, 0);
}

#[test]
fn a_large_document_costs_its_publisher_two_copies_and_its_trace_shows_the_tree() {
    let [publisher, subscribers @ ..] =
        &overlay::<7>(&["--fanout", &FANOUT.to_string(), "--label", "a \"b\""]);
    subscribers.iter().for_each(|subscriber| subscriber.subscribe("/scan"));
    let mut number = 0;
    let mut publish = |bytes, flags: &[&str]| {
        number += 1;
        let xml = bulky(number, bytes);
        let sent_before = publisher.status().bytes_sent;
        fs::write(publisher.home().join("scan.xml"), &xml).unwrap();
        let Receipt { id, .. } = publisher.netx(&[&["pub", "scan.xml"], flags].concat()).remove(0);
        assert!(subscribers.iter().all(|subscriber| subscriber.receive(1)[0].xml == xml));
        eventually("all have acknowledged", || publisher.status().backlog == 0);
        let trace: Trace = publisher.netx(&["trace", &id.to_string()]).remove(0);
        assert!(trace.nodes.iter().all(|hop| hop.state == HopState::Acknowledged && hop.subscriptions == 1));
        assert_eq!(trace.nodes.len(), subscribers.len());
        let children = trace.nodes.iter().filter(|hop| hop.parent == publisher.id()).count();
        (id, children, (publisher.status().bytes_sent - sent_before) as usize / xml.len())
    };
    assert_eq!(publish(100, &["--tree", "star"]).1, subscribers.len());
    let mut id = String::new();
    // As above, a busy machine may make the publisher send to some node directly.
    eventually("a large document reaches all by its tree alone", || {
        let (published, children, copies) = publish(1 << 20, &[]);
        id = published.to_string();
        (children, copies) == (FANOUT, FANOUT)
    });

    let print = |flags: &[&str]| {
        run(command(publisher.home(), &[&["--dir", "data", "trace", &id], flags].concat()), b"").stdout
    };
    assert!(print(&[]).contains("6 of 6 nodes acknowledged\n├─ "), "{}", print(&[]));
    let dot = print(&["--dot"]);
    assert_eq!((dot.matches("publisher -> ").count(), dot.matches(" -> ").count()), (FANOUT, 6));
    assert!(dot.contains(r#" a \"b\" (unverified): acknowledged"#), "{dot}");
    assert_eq!(run(subscribers[0].command(&["trace", &id]), b"").status, 2);
    assert_eq!(run(subscribers[0].command(&["get", &id]), b"").status, 0);
}
