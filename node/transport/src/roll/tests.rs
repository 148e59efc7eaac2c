use std::collections::HashSet;

use netx_schemas::{Contact, Identity, Ticket};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use super::*;

fn key(n: u16) -> Identity {
    let mut secret = [0; 32];
    secret[..2].copy_from_slice(&n.to_be_bytes());
    Identity::from_secret(secret)
}

/// A roll under the key 0, whose members are numbered.
struct Club {
    roll: Roll,
    verifier: Verifier,
    certificates: HashMap<u16, FactId>,
}

impl Club {
    fn new() -> Self {
        Self { roll: Roll::new(key(0).id()), verifier: Verifier::default(), certificates: HashMap::new() }
    }

    fn add(&mut self, fact: Fact) -> Result<bool, ChainError> {
        let added = self.roll.add(fact, Source::Member, &self.verifier);
        self.roll.settle();
        added
    }

    fn ticket(&self, inviter: u16) -> Ticket {
        let (door, parent) =
            (Contact { id: key(inviter).id(), addresses: vec![] }, self.certificates.get(&inviter));
        Ticket::issue(key(0).id(), &key(inviter), parent.copied(), rand::random(), 1, [door])
    }

    fn join_by(&mut self, ticket: &Ticket, door: u16, member: u16) -> Result<bool, ChainError> {
        let certificate = ticket.redeem(&key(member)).admit(&key(door), 0).unwrap();
        self.certificates.insert(member, certificate.application.id());
        self.add(Fact::Certificate(certificate.into()))
    }

    fn join(&mut self, inviter: u16, member: u16) -> Result<bool, ChainError> {
        self.join_by(&self.ticket(inviter), inviter, member)
    }

    /// Each pair is an inviter and its invitee.
    fn of(pairs: &[(u16, u16)]) -> Self {
        let mut club = Self::new();
        pairs.iter().for_each(|&(inviter, member)| assert_eq!(club.join(inviter, member), Ok(true)));
        club
    }

    fn revoke(&mut self, author: u16, member: u16, spare_invitees: bool, spare_revocations: bool) {
        let drafts = self.roll.draft(key(author).id(), key(member).id(), spare_invitees, spare_revocations);
        assert!(!drafts.is_empty());
        for draft in drafts {
            self.add(Fact::Revocation(Signed::new(&key(author), draft))).unwrap();
        }
    }

    fn members(&self) -> Vec<u16> {
        (1..20).filter(|n| self.roll.role(key(*n).id()) == Some(Role::Holder)).collect()
    }

    /// Returns how many facts that took.
    fn fetch_from(&mut self, other: &mut Self) -> usize {
        let (buckets, have) = self.roll.differences(&other.roll.bucket_digests());
        let (have, mut next, mut fetched) = (HashSet::from_iter(have), Some(0), 0);
        while let Some(from) = next {
            let page = other.roll.page(buckets, &have, from);
            (next, fetched) = (page.next, fetched + page.facts.len());
            page.facts.into_iter().for_each(|fact| assert_eq!(self.add(fact), Ok(true)));
        }
        fetched
    }
}

#[test]
fn nothing_that_a_revoked_key_signs_later_counts_in_any_order_of_learning() {
    let mut club = Club::of(&[(0, 1), (1, 3)]);
    let ticket = club.ticket(1);
    for member in [2, 4] {
        club.join_by(&ticket, 1, member).unwrap();
    }
    for (inviter, member) in [(2, 5), (2, 6), (5, 7)] {
        club.join(inviter, member).unwrap();
    }
    club.revoke(2, 6, true, true);
    club.revoke(1, 2, true, true);
    assert_eq!(club.members(), [1, 3, 4, 5, 7]);

    club.join(2, 8).unwrap();
    club.join(8, 9).unwrap();
    club.join_by(&ticket, 1, 10).unwrap();
    club.revoke(2, 5, false, false);
    club.join(5, 11).unwrap();
    // Nor does a new ticket bring the same key back.
    club.join(3, 2).unwrap();
    assert_eq!(club.members(), [1, 3, 4, 5, 7, 11]);

    for seed in 0..10 {
        let (mut facts, mut other) = (Vec::from_iter(club.roll.facts.values().cloned()), Club::new());
        facts.shuffle(&mut SmallRng::seed_from_u64(seed));
        while !facts.is_empty() {
            facts.retain(|(_, fact)| other.roll.add(fact.clone(), Source::Stored, &club.verifier).is_err());
            other.roll.settle();
        }
        assert_eq!((other.members(), other.roll.digest()), (club.members(), club.roll.digest()));
    }
}

#[test]
fn a_stolen_key_cannot_carry_its_invitees_under_an_accomplice() {
    let mut club = Club::of(&[(0, 1), (1, 2), (1, 3)]);
    club.revoke(0, 1, true, true);
    club.join(3, 1).unwrap();
    club.revoke(3, 1, false, false);
    assert_eq!(club.members(), [2, 3]);
}

#[test]
fn a_chain_is_checked_link_by_link() {
    let mut club = Club::of(&[(0, 1)]);
    assert_eq!(club.join(7, 8), Err(ChainError::Broken));
    assert_eq!(club.join(8, 9), Err(ChainError::UnknownInviter));
    club.certificates.insert(5, club.certificates[&1]);
    assert_eq!(club.join(5, 6), Err(ChainError::Broken));
    let last = GENERATIONS_MAX as u16;
    (1..last).for_each(|n| assert_eq!(club.join(n, n + 1), Ok(true)));
    assert_eq!(club.join(last, last + 1), Err(ChainError::TooLong));
    let proof = club.roll.proof(club.certificates[&last], false);
    let revocations = views::PROOF_SPARED_MAX * size_of::<FactId>();
    // Tickets that name four doorkeepers take a little more than these.
    assert!(2 * (encode(&proof).len() * 5 / 4 + revocations) < crate::admission::HELLO_BYTES_MAX as usize);
}

#[test]
fn a_note_is_replaced_only_by_a_later_one_of_its_author() {
    let mut club = Club::of(&[(0, 1)]);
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
        assert_eq!(club.add(Fact::Note(note)), due);
    }
    assert_eq!((club.roll.role(key(1).id()), club.roll.facts.len()), (Some(Role::Left), 2));
}

#[test]
fn revoking_one_that_filled_the_roll_makes_room_again() {
    let mut club = Club::of(&[(0, 1), (1, 2)]);
    club.roll.bytes_max = 10_000;
    assert_eq!((100..200).find_map(|n| club.join(2, n).err()), Some(ChainError::Full));
    assert_eq!(club.join(1, 3), Err(ChainError::Full));
    club.revoke(1, 2, false, false);
    club.join(1, 3).unwrap();
    assert_eq!((club.members(), club.roll.len()), (vec![1, 3], 3));

    let (mut restored, verifier) = (Club::new(), Verifier::default());
    for (position, fact) in club.roll.take_unsaved() {
        fact.into_iter().for_each(|fact| restored.roll.restore(position, fact, &verifier));
    }
    restored.roll.settle();
    assert_eq!((restored.members(), restored.roll.digest()), (club.members(), club.roll.digest()));
}

#[test]
fn only_what_is_missing_travels() {
    let mut club = Club::of(&Vec::from_iter((1..250).map(|n| (n / 2, n))));
    let mut other = Club::new();
    assert_eq!(other.fetch_from(&mut club), 249);
    assert!((digest::PAGE_BYTES..250 * 1000).contains(&club.roll.bytes), "{}", club.roll.bytes);
    club.join(1, 300).unwrap();
    assert!(other.roll.differences(&club.roll.bucket_digests()).1.len() < 20);
    assert_eq!((other.fetch_from(&mut club), club.fetch_from(&mut other)), (1, 0));
    assert_eq!(other.roll.digest(), club.roll.digest());
}
