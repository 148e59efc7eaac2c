//! Documents that match many of one node's subscriptions.

use std::sync::Arc;

use netx_store::Table;
use netx_tests::{Setup, World};

use crate::{pruning::rows, publish, story, subscribe, wait};

const SUBSCRIPTIONS: usize = 40;

async fn subscribe_many(world: &Arc<World>) {
    for n in 0..SUBSCRIPTIONS {
        subscribe(world, 1, &format!("s{n}"), &format!("/alert[@level > {n} or @to = {n}]")).await;
    }
}

#[test]
fn they_share_a_row_until_they_are_filed_and_keep_their_order_through_crashes() {
    story(3, Setup::default(), async |world| {
        subscribe_many(world).await;
        for n in 0..3 {
            publish(world, 0, &format!("<alert level='9{n}'/>")).await;
        }
        wait(3).await;
        assert_eq!([Table::Broadcasts, Table::Events].map(|table| rows(world, 1, table)), [3, 0]);

        publish(world, 0, "<alert to='7'/>").await;
        publish(world, 2, "<alert level='50'/>").await;
        world.unsubscribe(1, "s0").await.unwrap();
        wait(3).await;
        world.crash(1).await;
        world.start(1);
        let last = publish(world, 0, "<alert level='60'/>").await;
        wait(50).await;
        assert!((1..SUBSCRIPTIONS).all(|n| world.arrival(1, &format!("s{n}"), last).is_some()));
        assert_eq!(rows(world, 1, Table::Broadcasts), 0);
        let info = world.running(1).unwrap().dissemination.subscription("s7").unwrap();
        assert_eq!((info.matches, info.last_seq), (6, 6));
    });
}

#[test]
fn their_documents_go_with_the_last_subscription() {
    story(2, Setup::default(), async |world| {
        subscribe_many(world).await;
        publish(world, 0, "<alert level='99'/>").await;
        wait(3).await;
        assert_eq!(rows(world, 1, Table::Received), 1);
        for n in 0..SUBSCRIPTIONS {
            world.unsubscribe(1, &format!("s{n}")).await.unwrap();
        }
        wait(45).await;
        assert_eq!(
            [Table::Broadcasts, Table::Events, Table::Received].map(|table| rows(world, 1, table)),
            [0; 3]
        );
    });
}
