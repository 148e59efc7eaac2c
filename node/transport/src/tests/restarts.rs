use std::fs;

use super::*;

#[tokio::test]
async fn a_node_returns_as_it_was_from_its_folder_alone() {
    let founder = Member::founder().await;
    let labelled =
        NetConfig { label: Some("buoy".into()), ..config(Some(founder.net.unchecked_ticket(DAY))) };
    let member = Home::new().join(labelled).await;
    let before = (member.id, member.net.address(), member.net.label(), member.net.overlay_id());
    let member = member.stop().await.join(config(None)).await;
    assert_eq!((member.id, member.net.address(), member.net.label(), member.net.overlay_id()), before);
    founder.reach(&member).await;
    let member = member.stop().await.join(NetConfig { label: Some(String::new()), ..config(None) }).await;
    assert_eq!(member.net.label(), None);
}

#[tokio::test]
async fn a_node_returns_on_a_new_port_though_its_inviter_is_gone() {
    let inviter = Member::founder().await;
    let mover = inviter.invitee().await;
    let other = inviter.invitee().await;
    until(|| mover.is_connected_to(&other)).await;
    let old = mover.net.address();
    let _gone = inviter.stop().await;
    let home = mover.stop().await;
    let _taken = std::net::UdpSocket::bind(old).unwrap();
    let mover = home.join(NetConfig { listen: Some(FREE_PORT), ..config(None) }).await;
    other.reach(&mover).await;

    // The mover still has the old address of the other, which must therefore have noted the new one.
    let other = other.stop().await.join(NetConfig { listen: Some(FREE_PORT), ..config(None) }).await;
    mover.reach(&other).await;
}

#[tokio::test]
async fn two_that_moved_while_apart_meet_through_a_third() {
    let third = Member::founder().await;
    let a = third.invitee().await;
    let b = third.invitee().await;
    let home_a = a.stop().await;
    let home_b = b.stop().await;
    let moved = || NetConfig { listen: Some(FREE_PORT), ..config(None) };
    let a = home_a.join(moved()).await;
    let b = home_b.join(moved()).await;
    a.reach(&b).await;
}

#[tokio::test]
async fn a_restart_displaces_a_connection_that_was_never_closed() {
    let founder = Member::founder().await;
    let crashed = founder.invitee().await;
    let held = founder.net.request(crashed.id, Lane::Control, HOLD);
    until(|| !crashed.echo.requests.lock().is_empty()).await;
    let _silent = crashed.freeze().await;
    let successor = crashed.home.join(NetConfig { listen: Some(FREE_PORT), ..config(None) }).await;
    assert_eq!(successor.ask(&founder, "back").await.unwrap(), "back");
    assert_eq!(founder.net.peers()[0].address, successor.net.address());
    assert_eq!(founder.ask(&successor, "hello").await.unwrap(), "hello");
    assert_eq!(soon(held).await, Err(Unreachable));
}

#[tokio::test]
async fn a_frozen_node_is_given_up_and_returns_unasked() {
    let members = overlay(3).await;
    let (sleeper, others) = members.split_first().unwrap();
    let frozen = sleeper.freeze().await;
    assert_eq!(others[0].ask(sleeper, "hello").await, Err(Unreachable));
    until(|| others.iter().all(|other| !other.is_connected_to(sleeper))).await;
    drop(frozen);
    until(|| others.iter().all(|other| other.is_connected_to(sleeper))).await;
    others[0].reach(sleeper).await;
    sleeper.reach(&others[1]).await;
}

#[tokio::test]
async fn lost_keys_are_never_silently_replaced() {
    let home = Member::founder().await.stop().await;
    let path = home.folder.path().join("identity");
    let mut keys = fs::read(&path).unwrap();
    keys[0] ^= 1;
    fs::write(&path, keys).unwrap();
    assert!(home.refusal(config(None)).await.contains("identity is missing or damaged"));
    fs::remove_file(&path).unwrap();
    assert!(home.refusal(config(None)).await.contains("identity is missing or damaged"));
}
