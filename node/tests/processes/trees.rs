//! Documents go down trees of interested nodes, which really forward them.

use std::{fs, iter};

use netx::{NodeId, Receipt};

use crate::support::{Member, eventually, overlay};

const FANOUT: usize = 2;

/// Large enough to be worth a tree, and random, so that each copy shows in the byte counters.
fn bulky(number: usize) -> String {
    let mut noise = vec![0; 96 << 10];
    blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut noise);
    format!("<scan kind='radar'>{}</scan>", data_encoding::BASE64.encode(&noise))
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
        let xml = bulky(number);
        let counts = |member: &Member| {
            let status = member.status();
            [status.documents_received, status.documents_forwarded].map(|count| count as usize)
        };
        let (before, sent_before) = (subscribers.each_ref().map(counts), publisher.status().bytes_sent);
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
