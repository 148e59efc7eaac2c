//! The commands that change who is in an overlay.

use std::{fs, os::unix::fs::PermissionsExt};

use netx::{Invitation, Member as Listed, MemberState, Revoked};

use crate::support::{Member, await_connected, eventually, overlay};

fn state_of(member: &Member, seen_by: &Member) -> MemberState {
    seen_by.netx::<Listed>(&["members"]).iter().find(|it| it.id == member.id()).unwrap().state
}

#[test]
fn the_overlay_outlives_the_theft_of_its_founder() {
    let [stolen, heir, mut away] = overlay(&[]);
    let key = heir.home().join("overlay.key");
    let key = key.to_str().unwrap();
    assert!(stolen.refusal(&["export-key", "data/key"]).contains("outside the data folder"));
    assert!(stolen.refusal(&["export-key", "log"]).contains("exists"));
    assert!(stolen.status().has_overlay_key);
    stolen.netx::<()>(&["export-key", key]);
    assert_eq!(fs::metadata(key).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(stolen.refusal(&["export-key", "again"]).contains("does not have the overlay's key"));
    let secret = fs::read_to_string(key).unwrap().trim().to_owned();
    assert!(!heir.refusal(&["invite", "--overlay-key", &secret]).contains(&secret));

    heir.subscribe("/tick");
    away.kill();
    let id = stolen.id().to_string();
    assert!(heir.refusal(&["revoke", &id]).contains("can be revoked only by"));
    let outcome: Revoked = heir.netx(&["revoke", &id, "--overlay-key", key]).remove(0);
    assert_eq!((outcome.revoked, outcome.kept.len()), (vec![stolen.id()], 2));
    away.start(&[]);
    await_connected(&[&heir, &away]);
    eventually("the founder is told why", || {
        stolen.status().refused.is_some_and(|it| it.contains("revoked"))
    });
    assert_eq!(state_of(&stolen, &away), MemberState::Revoked);

    let invitation: Invitation = away.netx(&["invite", "--ttl", "1h", "--overlay-key", key]).remove(0);
    assert!((3000..=3600).contains(&invitation.expires.duration_since(jiff::Timestamp::now()).as_secs()));
    let mut newcomer = Member::new(None);
    newcomer.start(&["--join", &invitation.ticket.to_string()]);
    stolen.publish(100..101);
    newcomer.publish(0..3);
    heir.expect(0..3);
    for member in [&stolen, &heir, &away] {
        assert!(!fs::read_to_string(member.home().join("log")).unwrap().contains(&secret));
    }
}

#[test]
fn a_node_leaves_for_good_and_its_invitee_is_revoked_by_label() {
    let [founder, mut leaver] = overlay(&["--label", "twin"]);
    let mut invitee = Member::new(None);
    invitee.join(&leaver, &["--label", "buoy"]);
    founder.netx::<Listed>(&["grant", &leaver.id().to_string(), "--label", "twin"]);
    assert!(founder.refusal(&["revoke", "twin"]).contains("2 members have the label"));
    assert!(founder.refusal(&["revoke", "nobody"]).contains("no member has"));
    founder.subscribe("/tick");
    leaver.subscribe("/tick[. < 0]");
    leaver.publish(0..3);
    leaver.netx::<()>(&["leave"]);
    assert_eq!(leaver.await_end().code(), Some(0));
    founder.expect(0..3);
    assert!(leaver.refusal(&["node", "--http", "127.0.0.1:0"]).contains("has left its overlay for good"));

    let listed: Vec<Listed> = founder.netx(&["members"]);
    let row =
        |member: &Member| listed.iter().find(|it| it.id == member.id()).map(|it| (it.state, it.invited_by));
    assert_eq!(row(&founder), Some((MemberState::Up, None)));
    assert_eq!(row(&leaver), Some((MemberState::Left, Some(founder.id()))));
    assert_eq!(row(&invitee), Some((MemberState::Up, Some(leaver.id()))));

    assert_eq!(founder.netx::<Revoked>(&["revoke", "buoy"])[0].revoked, [invitee.id()]);
    await_connected(&[&founder]);
}
