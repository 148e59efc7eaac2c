use super::*;

async fn outbound_only(inviter: &Member) -> Member {
    Home::new()
        .join(NetConfig { outbound_only: Some(true), ..config(Some(inviter.net.unchecked_ticket(DAY))) })
        .await
}

fn relay_between(a: &Member, b: &Member) -> Option<NodeId> {
    a.net.peers().into_iter().find(|peer| peer.id == b.id)?.relay
}

#[tokio::test(flavor = "multi_thread")]
async fn two_that_only_dial_out_meet_at_a_relay_and_outlive_it() {
    let mut relays = overlay(2).await;
    let a = outbound_only(&relays[0]).await;
    let b = outbound_only(&relays[1]).await;
    a.reach(&b).await;
    b.hears(a.id, Role::OutboundOnly).await;
    let largest = Bytes::from(vec![7; MESSAGE_BYTES_MAX]);
    assert!(soon(b.net.request(a.id, Lane::Bulk, largest.clone())).await.unwrap() == largest);
    assert!(relays.iter().all(|relay| relay.echo.requests.lock().is_empty()));
    assert!(!soon(relays[0].net.look_up(a.id.routing_key(), 5)).await.contains(&a.id));

    let first = relay_between(&a, &b).unwrap();
    relays.sort_by_key(|relay| relay.id == first);
    let _gone = relays.pop().unwrap().stop().await;
    b.reach(&a).await;
    assert_eq!(relay_between(&b, &a), Some(relays[0].id));

    // One that it invites cannot dial it either, and it is as it was after a restart.
    let newcomer = Home::new().join(config(Some(a.net.unchecked_ticket(DAY)))).await;
    let a = a.stop().await.join(config(None)).await;
    assert!(a.net.outbound_only());
    newcomer.reach(&a).await;
}

#[tokio::test]
async fn it_takes_no_connection_and_founds_no_overlay() {
    let refusal = Home::new().refusal(NetConfig { outbound_only: Some(true), ..config(None) }).await;
    assert!(refusal.contains("cannot found an overlay"), "{refusal}");
    let founder = Member::founder().await;
    let hidden = outbound_only(&founder).await;
    let other = outbound_only(&founder).await;
    let direct = vec![crate::address::multiaddr(hidden.net.address())];
    assert!(!soon(crate::swarm::dial(&other.net.state, hidden.id, direct)).await);
}

#[tokio::test]
async fn a_revoked_node_gets_no_circuit() {
    let relay = Member::founder().await;
    let hidden = outbound_only(&relay).await;
    let rogue = outbound_only(&relay).await;
    rogue.reach(&hidden).await;
    relay.net.revoke(rogue.id, false, false, None).await.unwrap();
    until(|| rogue.net.peers().is_empty()).await;
    let circuit = vec![crate::address::circuit(relay.id, relay.net.address())];
    assert!(!soon(crate::swarm::dial(&rogue.net.state, hidden.id, circuit)).await);
    assert_eq!(*rogue.net.state.refusal.lock(), Some((relay.id, Refusal::NotAdmitted(ChainError::Revoked))));
}
