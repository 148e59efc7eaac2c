use netx_schemas::{Identity, WIRE_VERSION};
use netx_store::Clock;

use super::*;
use crate::PeerInfo;

#[tokio::test]
async fn any_member_can_invite() {
    let founder = Home::new().join(NetConfig { label: Some("Zürich".into()), ..config(None) }).await;
    assert!(founder.net.loopback_only());
    let child = founder.invitee().await;
    let seen = PeerInfo {
        id: founder.id,
        outbound_only: false,
        address: founder.net.address(),
        relay: None,
        release: crate::release(),
    };
    assert_eq!(child.net.peers(), [seen]);
    assert_eq!(
        child.net.label_of(founder.id),
        Some(crate::Label { text: "Zürich".into(), is_vouched: true })
    );

    let grandchild = child.invitee().await;
    assert_eq!(grandchild.net.overlay_id(), founder.net.overlay_id());
    assert_ne!(founder.net.overlay_id(), founder.id);
    until(|| founder.echo.met.lock().contains(&grandchild.id)).await;
    until(|| grandchild.echo.met.lock().contains(&founder.id)).await;
}

#[tokio::test]
async fn a_ticket_outlives_its_inviter() {
    let inviter = Member::founder().await;
    let other = inviter.invitee().await;
    let ticket = inviter.net.unchecked_ticket(DAY);
    let _away = inviter.stop().await;
    let newcomer = Home::new().join(config(Some(ticket))).await;
    assert_eq!(newcomer.ask(&other, "hello").await.unwrap(), "hello");
}

#[tokio::test]
async fn a_newcomer_waits_for_an_absent_inviter() {
    let inviter = Member::founder().await;
    let ticket = inviter.net.unchecked_ticket(DAY);
    let away = inviter.stop().await;
    let newcomer = Home::new().start(config(Some(ticket))).await;
    assert!(newcomer.net.joined().now_or_never().is_none());
    let inviter = away.start(config(None)).await;
    soon(newcomer.net.joined()).await.unwrap();
    assert!(newcomer.is_connected_to(&inviter));
}

#[tokio::test]
async fn a_late_newcomer_is_refused_and_one_in_time_stays() {
    let inviter = Member::founder().await;
    let witness = inviter.invitee().await;
    let unaware = inviter.invitee().await.stop().await;
    let (ticket, early) = soon(async {
        // On a busy machine, even the first may be late.
        for seconds in 1.. {
            let ticket = inviter.net.unchecked_ticket(Duration::from_secs(seconds));
            if let Ok(early) = Home::new().try_start(config(Some(ticket.clone()))).await
                && early.net.joined().await.is_ok()
            {
                return (ticket, early);
            }
        }
        unreachable!()
    })
    .await;
    let early = early.stop().await;
    let away = inviter.stop().await;
    let _gone = witness.stop().await;
    until(|| Clock::system().now_us() > ticket.expires_us()).await;
    assert!(Home::new().refusal(config(Some(ticket.clone()))).await.contains("the ticket has expired"));

    // It needs neither the members that admitted it nor a peer that has heard of it.
    let early = early.start(config(Some(ticket))).await;
    let unaware = unaware.start(config(None)).await;
    early.net.state.address_book.note(unaware.net.unchecked_ticket(DAY).contacts().remove(0));
    early.reach(&unaware).await;

    // This one's own check passes, and the ticket runs out while it waits.
    let inviter = away.start(config(None)).await;
    let own = inviter.net.state.credentials.clone();
    let contact = inviter.net.unchecked_ticket(DAY).contacts().remove(0);
    let away = inviter.stop().await;
    let (late, expires_us) = soon(async {
        // On a busy machine, the ticket may run out before that check.
        for seconds in 1.. {
            let home = Home::new();
            let expires_us = Clock::system().now_us() + seconds * 1_000_000;
            let parent = Some(own.certificate);
            let brief = Ticket::issue(
                own.overlay,
                &own.identity,
                parent.into(),
                [7; 32],
                expires_us,
                [contact.clone()],
            );
            if let Ok(late) = home.try_start(config(Some(brief))).await {
                return (late, expires_us);
            }
        }
        unreachable!()
    })
    .await;
    until(|| Clock::system().now_us() > expires_us).await;
    let inviter = away.start(config(None)).await;
    assert!(soon(late.net.joined()).await.unwrap_err().to_string().contains("the ticket has expired"));
    assert!(!inviter.net.knows(late.id));
    let late = late.stop().await.join(config(Some(inviter.net.unchecked_ticket(DAY)))).await;
    late.reach(&inviter).await;
}

/// A node of another overlay, which has been given a member's address.
async fn stranger_at(member: &Member) -> Member {
    let overlay = Identity::from_secret([1; 32]);
    let contacts = member.net.unchecked_ticket(DAY).contacts()[..1].to_vec();
    let ticket = Ticket::issue(overlay.id(), &overlay, None.into(), [3; 32], u64::MAX, contacts);
    Home::new().start(config(Some(ticket))).await
}

#[tokio::test]
async fn a_stranger_is_refused_and_learns_nothing() {
    let members = overlay(2).await;
    let stranger = stranger_at(&members[0]).await;
    let Err(NetError::Refused { peer, refusal }) = soon(stranger.net.joined()).await else { panic!() };
    assert_eq!((peer, refusal), (members[0].id, Refusal::NotAdmitted(ChainError::OtherOverlay)));
    assert_eq!(stranger.ask(&members[0], "hello").await, Err(Unreachable));
    assert_eq!(soon(stranger.net.look_up(members[1].id.routing_key(), 5)).await, []);
    assert_eq!(members[0].net.remembered(), [members[1].id]);
    assert!(members[0].echo.requests.lock().is_empty());
    assert!(!members[0].echo.met.lock().contains(&stranger.id));
}

#[tokio::test]
async fn a_stranger_that_dials_in_does_not_fail_a_join() {
    let inviter = Member::founder().await;
    let ticket = inviter.net.unchecked_ticket(DAY);
    let frozen = inviter.freeze().await;
    let newcomer = Home::new().start(config(Some(ticket))).await;
    assert!(soon(stranger_at(&newcomer).await.net.joined()).await.is_err());
    assert_eq!(newcomer.ask(&inviter, "hello").await, Err(Unreachable));
    drop(frozen);
    soon(newcomer.net.joined()).await.unwrap();
}

#[tokio::test]
async fn another_wire_version_is_refused_by_name() {
    let founder = Member::founder().await;
    let home = Home::new();
    let next = WIRE_VERSION + 1;
    let net = Transport::start_speaking(next, &home.folder, config(Some(founder.net.unchecked_ticket(DAY))))
        .await
        .unwrap();
    let refusal = soon(net.joined()).await.unwrap_err().to_string();
    let due = format!("it speaks wire version {WIRE_VERSION}, and this node speaks version {next}");
    assert!(refusal.ends_with(&due), "{refusal}");
    assert_eq!(founder.net.peers(), []);
}

#[tokio::test]
async fn a_later_ticket_must_be_for_the_same_overlay() {
    let ours = Member::founder().await;
    let theirs = Member::founder().await;
    let member = ours.invitee().await;
    let id = member.id;
    let home = member.stop().await;
    assert!(home.refusal(config(Some(theirs.net.unchecked_ticket(DAY)))).await.contains("another overlay"));
    assert_eq!(home.join(config(Some(ours.net.unchecked_ticket(DAY)))).await.id, id);
}

#[tokio::test]
async fn a_failed_start_names_its_cause_and_ties_the_folder_to_nothing() {
    let founder = Member::founder().await;
    let home = Home::new();
    let taken = founder.net.address();
    let refusal = home.refusal(NetConfig { listen: Some(taken), ..config(None) }).await;
    assert!(
        refusal.starts_with(&format!("cannot listen on {taken}: ")) && refusal.contains("in use"),
        "{refusal}"
    );
    let refusal = home.refusal(NetConfig { advertise: Some("localhost".into()), ..config(None) }).await;
    assert!(refusal.contains("HOST:PORT"));
    assert!(home.refusal(NetConfig { label: Some("a\nb".into()), ..config(None) }).await.contains("label"));
    home.join(config(Some(founder.net.unchecked_ticket(DAY)))).await;
}

#[tokio::test]
async fn an_advertised_name_is_dialled() {
    let founder = Member::founder().await;
    let name = format!("localhost:{}", founder.net.address().port());
    let founder =
        founder.stop().await.join(NetConfig { advertise: Some(name.clone()), ..config(None) }).await;
    assert_eq!(founder.net.unchecked_ticket(DAY).contacts()[0].addresses, [name]);
    assert_eq!(founder.invitee().await.ask(&founder, "hello").await.unwrap(), "hello");
}
