//! Round trips of up to 3 s, which are longer than the deadlines that suit ordinary links.

use std::time::Duration;

use netx_tests::Setup;

use crate::{bulky, found, publish, story, subscribe, wait};

const NODES: usize = 8;

#[test]
fn nodes_that_are_seconds_apart_stay_present_and_miss_nothing() {
    let setup = Setup { fanout: 2, access_delay_max: Duration::from_millis(750), ..Setup::default() };
    story(NODES, setup, async |world| {
        wait(30).await;
        for node in 1..NODES {
            subscribe(world, node, "s", "/alert").await;
        }
        let documents =
            [publish(world, 0, "<alert/>").await, publish(world, 0, &bulky(world, 1 << 20)).await];
        for _ in 0..60 {
            wait(1).await;
            for node in 0..NODES {
                let rpc = world.running(node).unwrap().overlay.rpc;
                assert_eq!(rpc.members_where(|is_absent| is_absent), []);
            }
        }
        for node in 1..NODES {
            assert_eq!(world.received(node, "s"), documents);
            assert_eq!(found(world, node, "/alert").await, documents);
        }
    });
}
