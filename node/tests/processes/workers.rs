//! Consumers that share a subscription, and those that outlast their node.

use std::{
    collections::BTreeSet,
    fs,
    process::{Child, Stdio},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{Member, eventually};

const EVENTS: usize = 300;

struct Consumer(Child);

impl Consumer {
    fn start(node: &Member, options: &[&str]) -> Self {
        let words = [&["sub", "--reconnect", "--exec", "echo $NETX_EVENT_ID >> handled"], options].concat();
        Self(node.command(&words).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn handled(node: &Member) -> Vec<String> {
    fs::read_to_string(node.home().join("handled")).unwrap_or_default().lines().map(String::from).collect()
}

fn distinct(node: &Member) -> usize {
    BTreeSet::from_iter(handled(node)).len()
}

#[test]
fn every_event_is_handled_though_consumers_and_the_node_are_killed() {
    let mut node = Member::new(None);
    node.start(&[]);
    node.subscribe("/tick");
    node.publish(0..EVENTS);
    let name = node.subscription().name;
    let options = ["--name", &name, "--jobs", "2", "--attempts", "100"];
    let mut consumers = [(); 3].map(|()| Consumer::start(&node, &options));
    let mut random = StdRng::seed_from_u64(1);
    let mut kills = 0;
    while distinct(&node) < EVENTS {
        let due = EVENTS.min(distinct(&node) + random.random_range(1..20));
        eventually("more are handled", || distinct(&node) >= due);
        kills += 1;
        match consumers.get_mut(random.random_range(0..5)).filter(|_| kills > 1) {
            Some(consumer) => *consumer = Consumer::start(&node, &options),
            None => {
                node.kill();
                node.start(&[]);
            }
        }
    }
    eventually("all are acknowledged", || node.subscription().unhandled == 0);
    assert_eq!(node.subscription().aside, 0);
    // Only those that were in hand at a kill are handled again.
    assert!(handled(&node).len() <= EVENTS + 6 * kills);
}

#[test]
fn attempts_are_counted_across_restarts() {
    let mut node = Member::new(None);
    node.start(&[]);
    node.subscribe("/tick");
    node.publish(0..1);
    let name = node.subscription().name;
    let words = [
        "sub",
        "--name",
        &name,
        "--shared",
        "--attempts",
        "2",
        "--reconnect",
        "--exec",
        "echo $NETX_EVENT_ATTEMPT >> handled; until [ -e end$NETX_EVENT_ATTEMPT ]; do sleep 0.05; done",
    ];
    for attempt in ["1", "2"] {
        let consumer = Consumer(node.command(&words).stderr(Stdio::null()).spawn().unwrap());
        eventually("it is being handled", || handled(&node).last().is_some_and(|last| last == attempt));
        node.kill();
        drop(consumer);
        fs::write(node.home().join(format!("end{attempt}")), "").unwrap();
        node.start(&[]);
    }
    let _consumer = Consumer(node.command(&words).stderr(Stdio::null()).spawn().unwrap());
    eventually("it is set aside", || node.subscription().aside == 1);
    assert_eq!(handled(&node), ["1", "2"]);
}

#[test]
fn an_unnamed_subscription_that_reconnects_gets_what_came_meanwhile() {
    let mut node = Member::new(None);
    node.start(&[]);
    let consumer = Consumer::start(&node, &["/tick"]);
    eventually("it has subscribed", || node.status().subscriptions == 1);
    node.publish(0..3);
    eventually("the first are handled", || distinct(&node) == 3);
    let signal = |name: &str| {
        assert!(
            std::process::Command::new("kill")
                .args([name, &consumer.0.id().to_string()])
                .status()
                .unwrap()
                .success()
        )
    };
    signal("-STOP");
    node.kill();
    node.start(&[]);
    node.publish(3..6);
    signal("-CONT");
    eventually("the rest are handled", || distinct(&node) == 6);
    assert_eq!(handled(&node).len(), 6);
}
