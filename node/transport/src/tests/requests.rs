use futures::future::{join_all, try_join_all};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;
use crate::budget::WINDOW_REQUESTS_MAX;

fn numbered(count: usize) -> Vec<Bytes> {
    (0..count).map(|n| n.to_string().into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_go_both_ways_in_order_and_past_the_window() {
    let members = overlay(2).await;
    let a = &members[0];
    let b = &members[1];
    let messages = numbered(2 * WINDOW_REQUESTS_MAX);
    let send = |from: &Member, to: &Member, lane| {
        try_join_all(messages.iter().map(|message| from.net.request(to.id, lane, message.clone())))
    };
    for replies in soon(join_all([send(a, b, Lane::Control), send(b, a, Lane::Bulk)])).await {
        assert!(replies.unwrap() == messages);
    }
    for (from, to) in [(a, b), (b, a)] {
        let due: Vec<_> = messages.iter().map(|message| (from.id, message.clone())).collect();
        assert!(*to.echo.requests.lock() == due);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_that_dial_each_other_at_once_lose_no_request() {
    let members = overlay(2).await;
    let Ok([mut a, mut b]) = <[Member; 2]>::try_from(members) else { unreachable!() };
    for _ in 0..8 {
        let (home_a, home_b) = tokio::join!(a.stop(), b.stop());
        (a, b) = tokio::join!(home_a.start(config(None)), home_b.start(config(None)));
        let asked = numbered(50).into_iter().flat_map(|message| {
            [(&a, &b), (&b, &a)].map(|(from, to)| from.net.request(to.id, Lane::Bulk, message.clone()))
        });
        soon(try_join_all(asked)).await.unwrap();
        assert_eq!([&a, &b].map(|member| member.echo.requests.lock().len()), [50, 50]);
        assert_eq!([&a, &b].map(|member| member.net.peers().len()), [1, 1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_messages_cross_intact_and_are_counted() {
    let members = overlay(2).await;
    let mut message = vec![0u8; MESSAGE_BYTES_MAX];
    SmallRng::seed_from_u64(1).fill(&mut message[..]);
    let message = Bytes::from(message);
    // Three are more than the window holds.
    let asked = [(0, 1), (0, 1), (0, 1), (1, 0)]
        .map(|(from, to)| members[from].net.request(members[to].id, Lane::Bulk, message.clone()));
    assert!(soon(try_join_all(asked)).await.unwrap().iter().all(|reply| *reply == message));
    let payload_bytes = 4 * MESSAGE_BYTES_MAX as u64;
    for counted in [members[0].net.bytes_sent(), members[0].net.bytes_received()] {
        assert!((payload_bytes..payload_bytes + payload_bytes / 10).contains(&counted), "{counted}");
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_answered_fails_alone() {
    let members = overlay(2).await;
    let held = members[0].net.request(members[1].id, Lane::Control, HOLD);
    for message in [vec![0; MESSAGE_BYTES_MAX + 1].into(), FLOOD, PANIC] {
        assert_eq!(members[0].ask(&members[1], message).await, Err(Unreachable));
    }
    members[1].echo.release.cancel();
    assert_eq!(soon(held).await, Ok(HOLD));
}

#[tokio::test]
async fn a_full_lane_holds_up_only_itself() {
    let members = overlay(2).await;
    let a = &members[0];
    let b = &members[1];
    let held: Vec<_> = (0..=WINDOW_REQUESTS_MAX).map(|_| a.net.request(b.id, Lane::Bulk, HOLD)).collect();
    drop(a.net.request(b.id, Lane::Bulk, "withdrawn".into()));
    until(|| b.echo.requests.lock().len() >= WINDOW_REQUESTS_MAX).await;
    assert_eq!(a.ask(b, "urgent").await.unwrap(), "urgent");
    assert_eq!(soon(b.net.request(a.id, Lane::Bulk, "back".into())).await.unwrap(), "back");
    assert_eq!(b.echo.requests.lock().len(), WINDOW_REQUESTS_MAX + 1);

    b.echo.release.cancel();
    soon(try_join_all(held)).await.unwrap();
    soon(a.net.request(b.id, Lane::Bulk, "last".into())).await.unwrap();
    assert!(b.echo.requests.lock().iter().all(|(_, message)| message != "withdrawn"));
}

#[tokio::test]
async fn requests_fail_for_nobody_and_once_either_end_stops() {
    let mut members = overlay(3).await;
    let ask = |from: &Member, id| soon(from.net.request(id, Lane::Control, HOLD));
    assert_eq!(ask(&members[0], NodeId([7; 32])).await, Err(Unreachable));

    let leaver = members.pop().unwrap();
    let asker = members.pop().unwrap();
    let to_leaver = ask(&asker, leaver.id);
    let to_founder = ask(&asker, members[0].id);
    until(|| [&leaver, &members[0]].iter().all(|member| member.echo.requests.lock().len() == 1)).await;
    leaver.stop().await;
    assert_eq!(to_leaver.await, Err(Unreachable));
    asker.net.stop().await;
    assert_eq!(to_founder.await, Err(Unreachable));
    assert_eq!(ask(&asker, members[0].id).await, Err(Unreachable));
    assert_eq!(soon(asker.net.look_up(vec![1], 3)).await, []);
}
