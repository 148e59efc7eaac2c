use netx_schemas::membership::OverlayKey;

use super::*;
use crate::{OVERLAY_KEY_FILE, admin::RevocationOutcome};

impl Member {
    async fn revoke(&self, other: &Self, with_invitees: bool) -> Result<RevocationOutcome, NetError> {
        soon(self.net.revoke(other.id, with_invitees, false, None)).await
    }

    fn overlay_key(&self) -> OverlayKey {
        let text = self.home.folder.read(OVERLAY_KEY_FILE).unwrap().unwrap();
        OverlayKey::parse(str::from_utf8(&text).unwrap()).unwrap()
    }
}

/// Why a fresh key that dials only `admitter` is turned away.
async fn refusal_of(ticket: &Ticket, admitter: &Member) -> Refusal {
    let newcomer = Home::new().start(config(Some(ticket.clone()))).await;
    let Err(NetError::Refused { peer, refusal }) = soon(newcomer.net.joined()).await else { panic!() };
    assert!(peer == admitter.id && !admitter.net.knows(newcomer.id));
    refusal
}

#[tokio::test]
async fn a_revoked_node_is_cut_off_and_finds_no_way_back() {
    let founder = Member::founder().await;
    let ticket = founder.net.unchecked_ticket(DAY);
    let rogue = Home::new().join(config(Some(ticket.clone()))).await;
    let sibling = Home::new().join(config(Some(ticket.clone()))).await;
    let child = rogue.invitee().await;
    let held = rogue.net.request(child.id, Lane::Control, HOLD);
    assert!(matches!(sibling.revoke(&rogue, false).await, Err(NetError::NotAbove(_))));
    assert!(matches!(child.revoke(&rogue, false).await, Err(NetError::NotAbove(_))));

    let mut outcome = founder.revoke(&rogue, false).await.unwrap();
    outcome.kept.sort_by_key(|id| *id == child.id);
    assert_eq!((outcome.revoked, outcome.kept), (vec![rogue.id], vec![sibling.id, child.id]));
    assert_eq!(soon(held).await, Err(Unreachable));
    for member in [&founder, &sibling, &child] {
        member.hears(rogue.id, Role::Revoked).await;
        assert_eq!(rogue.ask(member, "hello").await, Err(Unreachable));
    }
    rogue.is_refused(ChainError::Revoked).await;
    assert_eq!(soon(rogue.net.look_up(child.id.routing_key(), 5)).await, []);
    child.reach(&sibling).await;
    assert_eq!(refusal_of(&ticket, &founder).await, Refusal::NotAdmitted(ChainError::TicketVoid));

    // It admits a fresh key itself, which the members then see through.
    let fresh = rogue.invitee().await;
    fresh.net.state.address_book.note(founder.net.unchecked_ticket(DAY).contacts().remove(0));
    assert_eq!(fresh.ask(&founder, "hello").await, Err(Unreachable));
    fresh.is_refused(ChainError::Revoked).await;
    assert!(!founder.net.knows(fresh.id));

    // The child that was kept can still invite.
    child.invitee().await.reach(&founder).await;
}

#[tokio::test]
async fn a_member_that_was_down_learns_who_fell_and_remembers_it() {
    let founder = Member::founder().await;
    let sleeper = founder.invitee().await;
    let rogue = founder.invitee().await;
    let child = rogue.invitee().await;
    let asleep = sleeper.stop().await;
    assert_eq!(founder.revoke(&rogue, true).await.unwrap().revoked, [rogue.id, child.id]);

    let sleeper = asleep.start(config(None)).await;
    sleeper.hears(child.id, Role::Revoked).await;
    soon(sleeper.net.state.membership.saved()).await.unwrap();
    let _gone = founder.stop().await;
    let sleeper = sleeper.stop().await.start(config(None)).await;
    for revoked in [&rogue, &child] {
        assert_eq!(sleeper.echo.roles.lock()[&revoked.id], Role::Revoked);
        assert_eq!(revoked.ask(&sleeper, "hello").await, Err(Unreachable));
    }
    assert!(sleeper.echo.requests.lock().is_empty());
}

#[tokio::test]
async fn the_overlays_key_undoes_what_a_thief_of_the_founder_did() {
    let stolen = Member::founder().await;
    let owner = stolen.invitee().await;
    let other = stolen.invitee().await;
    let key = stolen.overlay_key();
    until(|| owner.is_connected_to(&other)).await;
    stolen.revoke(&owner, true).await.unwrap();
    other.hears(owner.id, Role::Revoked).await;
    stolen.revoke(&other, true).await.unwrap();
    owner.is_refused(ChainError::Revoked).await;

    let foreign = Member::founder().await.overlay_key();
    let refused = owner.net.revoke(stolen.id, false, true, Some(&foreign)).await;
    assert!(matches!(refused, Err(NetError::OtherKey { .. })));
    assert!(matches!(owner.net.revoke(stolen.id, true, true, Some(&key)).await, Err(NetError::RevokingSelf)));
    owner.net.revoke(stolen.id, false, true, Some(&key)).await.unwrap();
    owner.reach(&other).await;
    other.hears(owner.id, Role::Holder).await;
    other.hears(stolen.id, Role::Revoked).await;

    let heir =
        Home::new().join(config(Some(owner.net.invite(DAY, Default::default(), Some(&key)).unwrap()))).await;
    heir.reach(&other).await;
    assert!(matches!(owner.revoke(&heir, false).await, Err(NetError::NotAbove(_))));
    assert_eq!(stolen.ask(&other, "hello").await, Err(Unreachable));
}

#[tokio::test]
async fn a_node_leaves_only_when_it_is_heard_and_then_for_good() {
    let founder = Member::founder().await;
    let leaver = founder.invitee().await;
    let child = leaver.invitee().await;
    let homes = [founder.stop().await, child.stop().await];
    until(|| leaver.net.peers().is_empty()).await;
    assert!(matches!(leaver.net.leave().await, Err(NetError::LeaveUnconfirmed)));

    let [founder, child] = homes;
    let founder = founder.join(config(None)).await;
    leaver.reach(&founder).await;
    let id = leaver.id;
    let path = leaver.home.folder.path().to_owned();
    let backup = std::fs::read(path.join("identity")).unwrap();
    soon(leaver.net.leave()).await.unwrap();
    let home = leaver.stop().await;
    assert!(home.refusal(config(None)).await.contains("has left its overlay"));
    assert!(!path.join("identity").exists());

    let child = child.join(config(None)).await;
    child.hears(id, Role::Left).await;
    child.reach(&founder).await;
    std::fs::write(path.join("identity"), backup).unwrap();
    std::fs::remove_file(path.join("left")).unwrap();
    home.start(config(None)).await.is_refused(ChainError::Left).await;
}
