use futures::future::join_all;
use netx_schemas::Point;

use super::*;

const WIDTH: usize = 6;

fn closest(members: &[Member], asker: &Member, key: &[u8]) -> Vec<NodeId> {
    let mut others: Vec<_> = members.iter().map(|member| member.id).filter(|id| *id != asker.id).collect();
    others.sort_by_key(|id| id.point().distance(Point::of(key)));
    others.truncate(WIDTH);
    others
}

/// Waits until one lookup finds the truly closest. Kademlia may miss one that is slow to answer.
async fn agree(members: &[Member], asker: &Member, key: &[u8]) {
    let due = closest(members, asker, key);
    soon(async { while asker.net.look_up(key.to_vec(), WIDTH).await != due {} }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn lookups_find_the_closest_among_more_than_a_node_greets() {
    let members = overlay(24).await;
    for (n, asker) in members.iter().enumerate() {
        agree(&members, asker, n.to_string().as_bytes()).await;
    }
    let newest = members.last().unwrap();
    for member in &members[..members.len() - 1] {
        newest.reach(member).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_lookups_loses_none() {
    let members = overlay(4).await;
    let asker = &members[0];
    until(|| asker.net.peers().len() == 3).await;
    let keys: Vec<_> = (0..300u32).map(|n| n.to_be_bytes().to_vec()).collect();
    let due: Vec<_> = keys.iter().map(|key| closest(&members, asker, key)).collect();
    let burst = || join_all(keys.iter().map(|key| asker.net.look_up(key.clone(), WIDTH)));
    // A busy machine may cut some lookup short. A queue that lost them would do so in every burst.
    soon(async { while burst().await != due {} }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_does_not_wait_for_the_frozen_to_be_given_up() {
    let members = overlay(7).await;
    let (awake, asleep) = members.split_at(5);
    let asker = &awake[0];
    let key = asleep[0].id.routing_key();
    // A busy machine may cut the lookup short, or draw it out. One that waited would never pass.
    soon(async {
        loop {
            agree(&members, asker, &key).await;
            let _frozen = join_all(asleep.iter().map(Member::freeze)).await;
            let found = asker.net.look_up(key.clone(), WIDTH).await;
            if found == closest(awake, asker, &key) && asker.is_connected_to(&asleep[0]) {
                break;
            }
        }
    })
    .await;
    agree(&members, asker, &key).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_connections_past_the_limit_close_and_open_again_on_demand() {
    let members = overlay(8).await;
    let frugal = Home::new()
        .join(NetConfig { connections_max: 4, ..config(Some(members[0].net.unchecked_ticket(DAY))) })
        .await;
    let busy = members.iter().max_by_key(|member| member.id.point().distance(frugal.id.point())).unwrap();
    let held = frugal.net.request(busy.id, Lane::Bulk, HOLD);
    for _ in 0..2 {
        for member in &members {
            frugal.reach(member).await;
        }
        until(|| frugal.net.peers().len() == 4).await;
    }
    busy.echo.release.cancel();
    assert_eq!(soon(held).await, Ok(HOLD));
}
