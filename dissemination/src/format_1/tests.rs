use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use netx_schemas::{
    DocumentId, Identity, Signed,
    delivery::{Addressees, DeliveryHeader, Position, Publication, Readers, SubscriptionId},
    encode,
    shard::{Prefix, Record, Slot, Topic},
};
use netx_signature::Name;
use netx_store::{
    PageCache,
    documents::{DocumentStore, Visibility},
    format_1::{OldRows, OldTable},
    keys::{all_rows, key},
};
use serde::Serialize;

use super::{
    rows::{EventBody, PublicationRef, Reference, References},
    *,
};
use crate::{
    audiences,
    memory_store::MemoryStore,
    publisher::chunk::Chunk,
    subscriber::log::{self, Bodies, LogWriter, Novelty, StoredEvent, StoredKind},
};

const NOW_US: u64 = 1_000_000_000;
const RETENTION_US: u64 = 500_000_000;
const PEER: NodeId = NodeId([7; 32]);
const SUBSCRIPTION: SubscriptionId = SubscriptionId(5);

#[derive(Default)]
struct Old(BTreeMap<(OldTable, Vec<u8>), Bytes>);

impl OldStore for Old {
    fn get(&self, table: OldTable, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.get(&(table, key.to_vec())).cloned())
    }

    fn rows(&self, table: OldTable, prefix: &[u8]) -> OldRows<'_> {
        let prefix = prefix.to_vec();
        let rows = self.0.range((table, prefix.clone())..);
        let rows = rows.take_while(move |((found, key), _)| *found == table && key.starts_with(&prefix));
        Box::new(rows.map(|((_, key), value)| Ok((key.clone().into(), value.clone()))))
    }
}

fn identity() -> Identity {
    Identity::from_secret([1; 32])
}

fn body(number: u64) -> Bytes {
    format!("<alert>{number}</alert>").into()
}

fn id(number: u64) -> DocumentId {
    DocumentId::of(&body(number))
}

fn publication(number: u64) -> Publication {
    Publication {
        number,
        id: id(number),
        act: Default::default(),
        meta: BTreeMap::new(),
        source: None,
        expires_us: None,
        replaces: Vec::new(),
        tree: None,
        to: Readers::default(),
    }
}

impl Old {
    fn put(&mut self, table: impl Into<OldTable>, key: impl Into<Vec<u8>>, value: &impl Serialize) {
        self.0.insert((table.into(), key.into()), encode(value));
    }

    fn store(&mut self, publisher: NodeId, publication: Publication, is_replaced: bool) {
        let Publication { number, id, to, expires_us, .. } = publication.clone();
        let ends_us = expires_us.unwrap_or(u64::MAX);
        let meta = BTreeMap::new();
        let reference = Reference {
            publisher,
            to,
            number,
            meta,
            source: None,
            ends_us,
            shown_until_us: ends_us,
            is_replaced,
        };
        self.put(OldTable::REFERENCES, id.0, &References { root: Name(1), all: vec![reference] });
        self.put(OldTable::DOCUMENTS, id.0, &body(number));
        if publisher == identity().id() {
            self.put(OldTable::LOG, key(number), &Signed::new(&identity(), publication));
        }
    }

    fn migrate(&self) -> Arc<dyn Store> {
        let new = MemoryStore::empty();
        let mut settings = Settings::default();
        settings.sealing.bytes = 16 << 10;
        let mut reports = Vec::new();
        let retention = Duration::from_micros(RETENTION_US);
        let mut progress = |done, all| reports.push((done, all));
        migrate(self, &new, identity().id(), &clock(), settings, retention, &mut progress).unwrap();
        assert!(reports.is_sorted() && reports.last().is_some_and(|(done, all)| done == all));
        assert_eq!(new.raw_rows(Table::Scratch, &[], &[]).count(), 0);
        new
    }
}

fn clock() -> Clock {
    Clock::new(|| NOW_US)
}

#[test]
fn documents_keep_their_numbers_marks_lifetimes_and_readers() {
    let own = identity().id();
    let mut old = Old::default();
    (100..3000).for_each(|number| old.store(own, publication(number), number == 101));
    old.store(own, Publication { expires_us: Some(NOW_US + 9), ..publication(1) }, false);
    old.store(own, Publication { expires_us: Some(NOW_US - 9), ..publication(2) }, false);
    old.store(own, Publication { to: Readers([PEER].into()), ..publication(3) }, false);
    old.store(PEER, publication(4), true);
    old.put(Table::Audiences, key(id(5)).and(5).and(99), &vec![(PEER, vec![SUBSCRIPTION])]);
    old.put(Table::Trees, key(id(5)).and(5).and(PEER), &vec![(own, PEER)]);
    old.put(Table::Expiries, key(NOW_US + 1), &rows::Expiry::Audience(id(6)));
    let notice = Publication {
        act: netx_schemas::act::Act { withdraws: true, ..Default::default() },
        id: id(5),
        ..publication(7)
    };
    old.put(OldTable::LOG, key(7), &Signed::new(&identity(), notice));
    old.put(Table::Counters, counter::PUBLISHED, &2999u64);

    let new = old.migrate();
    let sealing = Settings::default().sealing;
    let documents =
        DocumentStore::open(own, new.clone(), clock(), PageCache::default(), sealing, RETENTION_US).unwrap();
    let log = Vec::from_iter(documents.log(0).map(Result::unwrap));
    assert!(log.iter().map(|entry| entry.serial).eq([1, 3].into_iter().chain(100..3000)));
    assert!(log.iter().all(|entry| entry.body == body(entry.serial)));
    assert_eq!(log[0].ends_us(), NOW_US + 9);
    let seen = |number, reader| documents.entries(id(number), reader).unwrap().pop().map(|(_, it)| it);
    assert_eq!(
        [100, 101, 4].map(|it| seen(it, PEER).unwrap()),
        [Visibility::Listed, Visibility::ById, Visibility::ById]
    );
    assert_eq!([PEER, NodeId([8; 32])].map(|reader| seen(3, reader)), [Some(Visibility::Listed), None]);
    for ended in [2, 5, 6] {
        assert_eq!(seen(ended, own), None);
        assert_eq!(documents.publications(id(ended)).unwrap().len(), 1);
    }
    assert_eq!(audiences::load(&*new, 5).unwrap(), [(PEER, vec![SUBSCRIPTION])]);
    assert!(new.get(Table::Trees, &key(5).and(PEER)).unwrap().is_some());
    assert_eq!(new.load(Table::Withdrawals, &key(7)), Ok(Some((id(5), netx_schemas::act::Links::default()))));
}

#[test]
fn an_outbox_keeps_its_positions_across_incarnations() {
    let position = |count| Position { count, incarnation: if count <= 1500 { 1 } else { 2 } };
    let mut old = Old::default();
    for count in 11..=2000 {
        let addressees = Addressees { matched: vec![SUBSCRIPTION], overrun: Vec::new() };
        let header = DeliveryHeader {
            position: position(count),
            follows: position(count - 1).incarnation,
            addressees,
        };
        old.put(
            Table::Outbox,
            key(PEER).and(count),
            &rows::OutboxEntry { header, number: 2 * count, filled_us: NOW_US },
        );
    }
    let pruned = [(SUBSCRIPTION, 10)].into();
    let offsets =
        rows::Offsets { head: position(2000), acknowledged: 9, deposited: 0, floor: position(10), pruned };
    old.put(Table::Sessions, PEER.0, &(PEER, offsets));

    let new = old.migrate();
    let chunks = Vec::from_iter(all_rows::<Chunk>(&*new, Table::Outbox).map(Result::unwrap));
    let spans =
        [(10, 1034), (1034, 1500), (1500, 2000)].map(|(previous, last)| (position(previous), position(last)));
    assert!(chunks.iter().map(|chunk| (chunk.previous, chunk.last)).eq(spans));
    assert!(chunks.iter().flat_map(|chunk| &chunk.entries).map(|it| it.number).eq((22..=4000).step_by(2)));
    assert_eq!(new.load(Table::Lapsed, &key(PEER).and(SUBSCRIPTION)), Ok(Some(10u64)));
}

#[test]
fn events_keep_their_seq_and_their_repeats_are_still_known() {
    let mut old = Old::default();
    let filter = netx_xpath::FilterSource::from("/alert");
    let options = (&filter, BTreeSet::<NodeId>::new(), None::<u64>, true, false, false);
    let version = (1u64, &filter, BTreeSet::<NodeId>::new(), 0u64, Vec::<()>::new());
    old.put(
        Table::Subscriptions,
        key(SUBSCRIPTION),
        &(SUBSCRIPTION, "s", &options, version, Vec::<()>::new()),
    );
    for seq in 50..1500 {
        let number = 10 * seq;
        let about = PublicationRef { id: id(number), publisher: PEER, number };
        let event = EventBody::Document { publication: about, received: 7 * seq, late: false };
        old.put(
            Table::Events,
            key(SUBSCRIPTION).and(seq),
            &rows::Event { seq, stored_us: NOW_US, body: event },
        );
        old.put(
            Table::Received,
            key(7 * seq),
            &rows::Received { publication: publication(number), body: body(number) },
        );
    }
    old.put(Table::Heard, key(SUBSCRIPTION).and(PEER), &rows::Heard { highest: 14_990, forgotten: 490 });

    let new = old.migrate();
    let bodies = Bodies::open(&new, &clock(), PageCache::default(), 16 << 10).unwrap();
    let events =
        Vec::from_iter(all_rows::<log::Chunk>(&*new, Table::Events).flat_map(|it| it.unwrap().events));
    assert!(events.iter().map(|event| event.seq).eq(50..1500));
    for event in &events {
        let StoredKind::Document { body: serial, .. } = event.kind else { panic!("it is no document") };
        assert_eq!(bodies.get(serial).unwrap().unwrap().body, body(10 * event.seq));
    }
    assert!(new.raw_rows(Table::ReceivedFiles, &[], &[]).count() > 0);
    assert_eq!(new.raw_rows(Table::Distinct, &[], &[]).count(), events.len());
    let mut writer = LogWriter::new(&*new, &bodies, NOW_US, RETENTION_US);
    let seen = writer.seen(SUBSCRIPTION, PEER).unwrap();
    let novelties = [485, 500, 505, 14_990, 14_991]
        .map(|number| seen.novelty(&StoredEvent { number, ..events[0] }, false).unwrap());
    assert_eq!(novelties, [Novelty::Stale, Novelty::Stale, Novelty::Late, Novelty::Stale, Novelty::New]);
}

#[test]
fn only_the_records_of_profiles_mail_and_rosters_stay() {
    let topics = [
        Topic::ProfileDirectory,
        Topic::Profiles(None),
        Topic::Mailbox(PEER),
        Topic::Rosters,
        Topic::DocumentDirectory,
        Topic::Segments,
        Topic::Retractions,
        Topic::Collections,
    ];
    let mut old = Old::default();
    for (row, topic) in (0..).zip(topics) {
        let place = Prefix::default();
        let record = Record { topic, place, slot: Slot([1; 32]), version: 1, lifetime_us: None, body: None };
        old.put(Table::Records, key(row), &(place, Signed::new(&identity(), record), (1u64, 2u64)));
        old.put(Table::Leases, key(row), &(topic, place, PEER, 3u64));
    }
    let new = old.migrate();
    for table in [Table::Records, Table::Leases] {
        assert!(new.raw_rows(table, &[], &[]).eq(old.rows(table.into(), &[]).take(4)));
    }
}
