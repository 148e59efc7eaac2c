use std::collections::HashSet;

use netx_schemas::{
    Contact, Identity, Ticket,
    membership::{Basis, Right},
};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use super::*;

fn key(n: u16) -> Identity {
    let mut secret = [0; 32];
    secret[..2].copy_from_slice(&n.to_be_bytes());
    Identity::from_secret(secret)
}

/// A membership log under the key 0, whose members are numbered.
struct Fixture {
    log: MembershipLog,
    verifier: Verifier,
    certificates: HashMap<u16, FactId>,
}

impl Fixture {
    fn new() -> Self {
        Self {
            log: MembershipLog::new(key(0).id()),
            verifier: Verifier::default(),
            certificates: HashMap::new(),
        }
    }

    fn add(&mut self, fact: Fact) -> Result<bool, ChainError> {
        let added = self.log.add(fact, Source::Member, &self.verifier);
        self.log.settle();
        added
    }

    fn ticket(&self, inviter: u16) -> Ticket {
        let contact = Contact { id: key(inviter).id(), addresses: vec![] };
        let parent = self.certificates.get(&inviter);
        Ticket::issue(key(0).id(), &key(inviter), parent.copied().into(), rand::random(), 2, [contact])
    }

    fn join_by(&mut self, ticket: &Ticket, admitter: u16, member: u16) -> Result<bool, ChainError> {
        let certificate = ticket.redeem(&key(member)).admit(&key(admitter), 0).unwrap();
        self.certificates.insert(member, certificate.application.id());
        self.add(Fact::Certificate(certificate.into()))
    }

    fn join(&mut self, inviter: u16, member: u16) -> Result<bool, ChainError> {
        self.join_by(&self.ticket(inviter), inviter, member)
    }

    /// Each pair is an inviter and its invitee.
    fn of(pairs: &[(u16, u16)]) -> Self {
        let mut fixture = Self::new();
        pairs.iter().for_each(|&(inviter, member)| assert_eq!(fixture.join(inviter, member), Ok(true)));
        fixture
    }

    fn revoke(&mut self, author: u16, member: u16, spare_invitees: bool, spare_acts: bool) {
        let drafts = self.log.draft(key(author).id(), key(member).id(), spare_invitees, spare_acts);
        assert!(!drafts.is_empty());
        for draft in drafts {
            self.add(Fact::Revocation(Signed::new(&key(author), draft))).unwrap();
        }
    }

    fn members(&self) -> Vec<u16> {
        (1..20).filter(|n| self.log.role(key(*n).id()) == Some(Role::Holder)).collect()
    }

    /// Returns how many facts that took.
    fn fetch_from(&mut self, other: &mut Self) -> usize {
        let (buckets, have) = self.log.differences(&other.log.bucket_digests());
        let have = HashSet::from_iter(have);
        let mut next = Some(0);
        let mut fetched = 0;
        while let Some(from) = next {
            let page = other.log.page(buckets, &have, from);
            next = page.next;
            fetched += page.facts.len();
            page.facts.into_iter().for_each(|fact| assert_eq!(self.add(fact), Ok(true)));
        }
        fetched
    }
}

#[test]
fn nothing_that_a_revoked_key_signs_later_counts_in_any_order_of_learning() {
    let mut fixture = Fixture::of(&[(0, 1), (1, 3)]);
    let ticket = fixture.ticket(1);
    for member in [2, 4] {
        fixture.join_by(&ticket, 1, member).unwrap();
    }
    for (inviter, member) in [(2, 5), (2, 6), (5, 7)] {
        fixture.join(inviter, member).unwrap();
    }
    fixture.revoke(2, 6, true, true);
    fixture.revoke(1, 2, true, true);
    assert_eq!(fixture.members(), [1, 3, 4, 5, 7]);

    fixture.join(2, 8).unwrap();
    fixture.join(8, 9).unwrap();
    fixture.join_by(&ticket, 1, 10).unwrap();
    fixture.revoke(2, 5, false, false);
    fixture.join(5, 11).unwrap();
    // Nor does a new ticket bring the same key back.
    fixture.join(3, 2).unwrap();
    assert_eq!(fixture.members(), [1, 3, 4, 5, 7, 11]);

    for seed in 0..10 {
        let mut facts = Vec::from_iter(fixture.log.facts.values().cloned());
        let mut other = Fixture::new();
        facts.shuffle(&mut SmallRng::seed_from_u64(seed));
        while !facts.is_empty() {
            facts.retain(|(_, fact)| other.log.add(fact.clone(), Source::Stored, &fixture.verifier).is_err());
            other.log.settle();
        }
        assert_eq!((other.members(), other.log.digest()), (fixture.members(), fixture.log.digest()));
    }
}

#[test]
fn a_stolen_key_cannot_carry_its_invitees_under_an_accomplice() {
    let mut fixture = Fixture::of(&[(0, 1), (1, 2), (1, 3)]);
    fixture.revoke(0, 1, true, true);
    fixture.join(3, 1).unwrap();
    fixture.revoke(3, 1, false, false);
    assert_eq!(fixture.members(), [2, 3]);
}

#[test]
fn a_chain_is_checked_link_by_link() {
    let mut fixture = Fixture::of(&[(0, 1)]);
    assert_eq!(fixture.join(7, 8), Err(ChainError::Broken));
    assert_eq!(fixture.join(8, 9), Err(ChainError::UnknownInviter));
    fixture.certificates.insert(5, fixture.certificates[&1]);
    assert_eq!(fixture.join(5, 6), Err(ChainError::Broken));
    let last = GENERATIONS_MAX as u16;
    (1..last).for_each(|n| assert_eq!(fixture.join(n, n + 1), Ok(true)));
    assert_eq!(fixture.join(last, last + 1), Err(ChainError::TooLong));
    let proof = fixture.log.proof(fixture.certificates[&last], false);
    let revocations = views::PROOF_SPARED_MAX * size_of::<FactId>();
    // Tickets that name four contacts take a little more than these.
    assert!(2 * (encode(&proof).len() * 5 / 4 + revocations) < crate::admission::HELLO_BYTES_MAX as usize);
}

#[test]
fn a_note_is_replaced_only_by_a_later_one_of_its_author() {
    let mut fixture = Fixture::of(&[(0, 1)]);
    let note = |author, left, version, label: &str| {
        Signed::new(&key(author), Note { left, version, label: Some(label.into()), outbound_only: false })
    };
    let mut forged = note(2, true, 9, "x");
    forged.author = key(1).id();
    let steps = [
        (note(1, false, 2, "new"), Ok(true)),
        (note(1, false, 1, "old"), Ok(false)),
        (note(1, false, 3, "a\nb"), Err(ChainError::Broken)),
        (forged, Err(ChainError::Broken)),
        (note(1, true, 0, "gone"), Ok(true)),
        (note(1, false, 9, "back"), Ok(false)),
    ];
    for (note, due) in steps {
        assert_eq!(fixture.add(Fact::Note(note)), due);
    }
    assert_eq!((fixture.log.role(key(1).id()), fixture.log.facts.len()), (Some(Role::Left), 2));
}

#[test]
fn revoking_one_that_filled_the_log_makes_room_again() {
    let mut fixture = Fixture::of(&[(0, 1), (1, 2)]);
    fixture.log.bytes_max = 10_000;
    assert_eq!((100..200).find_map(|n| fixture.join(2, n).err()), Some(ChainError::Full));
    assert_eq!(fixture.join(1, 3), Err(ChainError::Full));
    fixture.revoke(1, 2, false, false);
    fixture.join(1, 3).unwrap();
    assert_eq!((fixture.members(), fixture.log.len()), (vec![1, 3], 3));

    let mut restored = Fixture::new();
    let verifier = Verifier::default();
    for (position, fact) in fixture.log.take_unsaved() {
        fact.into_iter().for_each(|fact| restored.log.restore(position, fact, &verifier));
    }
    restored.log.settle();
    assert_eq!((restored.members(), restored.log.digest()), (fixture.members(), fixture.log.digest()));
}

#[test]
fn only_what_is_missing_travels() {
    let mut fixture = Fixture::of(&Vec::from_iter((1..250).map(|n| (n / 2, n))));
    let mut other = Fixture::new();
    assert_eq!(other.fetch_from(&mut fixture), 249);
    assert!((digest::PAGE_BYTES..250 * 1000).contains(&fixture.log.bytes), "{}", fixture.log.bytes);
    fixture.join(1, 300).unwrap();
    assert!(other.log.differences(&fixture.log.bucket_digests()).1.len() < 20);
    assert_eq!((other.fetch_from(&mut fixture), fixture.fetch_from(&mut other)), (1, 0));
    assert_eq!(other.log.digest(), fixture.log.digest());
}

fn may(rights: &[Right]) -> Rights {
    Rights { may: rights.iter().copied().collect(), ..Rights::default() }
}

impl Fixture {
    fn join_on(&mut self, inviter: u16, member: u16, rights: Rights, label: Option<&str>) {
        let contact = Contact { id: key(inviter).id(), addresses: vec![] };
        let terms = Terms { rights, label: label.map(Into::into) };
        let basis = Basis::Terms(self.certificates.get(&inviter).copied(), terms.into());
        let ticket = Ticket::issue(key(0).id(), &key(inviter), basis, rand::random(), 2, [contact]);
        self.join_by(&ticket, inviter, member).unwrap();
    }

    fn assign(&mut self, author: u16, member: u16, rights: Option<Rights>, label: Option<&str>) {
        let by = self.certificates.get(&author).copied();
        let draft =
            self.log.draft_assignment(by, key(member).id(), rights, label.map(|it| Some(it.into())), 0);
        self.add(Fact::Assignment(Signed::new(&key(author), draft).into())).unwrap();
    }

    fn terms(&self, member: u16) -> Terms {
        self.log.terms(key(member).id()).unwrap()
    }

    fn assert_is_copied_alike(&mut self) {
        let mut copy = Self::new();
        copy.fetch_from(self);
        assert_eq!(copy.log.standings(), self.log.standings());
    }
}

#[test]
fn nobody_passes_on_more_than_it_has() {
    let zone = |name: &str| Arc::new(format!("//zone = '{name}'").as_str().into());
    let mut fixture = Fixture::new();
    fixture.join_on(0, 1, Rights::all(), None);
    fixture.join_on(
        1,
        2,
        Rights { reads: vec![zone("A")], ..may(&[Right::Read, Right::Invite]) },
        Some("town"),
    );
    fixture.join_on(2, 3, Rights { reads: vec![zone("B")], ..Rights::all() }, Some("met"));
    let inherited = Rights { reads: vec![zone("B"), zone("A")], ..may(&[Right::Read, Right::Invite]) };
    assert_eq!(fixture.terms(2).label.unwrap(), "town");
    assert_eq!(fixture.terms(3), Terms { rights: inherited.clone(), label: None });

    fixture.assign(2, 3, Some(Rights::all()), Some("met"));
    fixture.assign(3, 3, Some(Rights::all()), Some("met"));
    assert_eq!(fixture.terms(3), Terms { rights: inherited, label: None });
    fixture.join_on(1, 4, may(&[Right::Read]), None);
    fixture.join(4, 5).unwrap();
    assert_eq!(fixture.members(), [1, 2, 3, 4]);
    fixture.assert_is_copied_alike();
}

#[test]
fn a_narrowed_member_keeps_its_invitees_and_gets_no_more() {
    let mut fixture = Fixture::new();
    fixture.join_on(0, 1, Rights::all(), None);
    fixture.join_on(1, 2, Rights::all(), None);
    fixture.join(2, 3).unwrap();
    fixture.assign(2, 3, None, Some("met"));
    let earlier = fixture.ticket(2);
    fixture.assign(1, 2, Some(may(&[Right::Read])), None);
    fixture.join_by(&earlier, 2, 4).unwrap();
    fixture.assign(2, 3, Some(Rights::default()), Some("other"));
    assert_eq!(fixture.members(), [1, 2, 3]);
    assert_eq!(fixture.terms(3), Terms { label: Some("met".into()), ..Terms::plain() });

    fixture.revoke(1, 2, true, false);
    assert_eq!(fixture.terms(3), Terms::plain());
    fixture.assert_is_copied_alike();
}

#[test]
fn an_admin_beside_a_member_changes_it_unless_either_side_of_the_change_is_an_admin() {
    let mut fixture = Fixture::new();
    fixture.join_on(0, 1, Rights::all(), None);
    fixture.join_on(1, 2, Rights::all(), None);
    fixture.join_on(1, 3, may(&[Right::Read]), None);
    fixture.assign(2, 1, Some(Rights::default()), None);
    fixture.assign(2, 3, Some(Rights::all()), None);
    assert_eq!([1, 3].map(|member| fixture.terms(member).rights), [Rights::all(), Rights::plain()]);

    // A peer that has heard of none of this lets in the member's invitee by its proof alone.
    fixture.join(3, 4).unwrap();
    let mut peer = Fixture::new();
    for fact in fixture.log.proof(fixture.certificates[&4], false) {
        peer.log.add(fact, Source::Handshake, &peer.verifier).unwrap();
    }
    assert_eq!((peer.members(), peer.terms(4)), (vec![1, 2, 3, 4], Terms::plain()));
    fixture.assert_is_copied_alike();
}
