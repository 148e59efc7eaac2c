//! The log against a model, over random appends, trims, jobs and restarts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{Publication, Readers, SubscriptionId},
};
use netx_store::{
    Clock, PageCache, Store, Table, Transaction,
    keys::{all_rows, leading_number, trailing_number},
};

use super::{files::FileInfo, *};
use crate::memory_store::MemoryStore;

const PUBLISHER: NodeId = NodeId([1; 32]);
const SEALING_BYTES: usize = 8 << 10;
const SECOND: u64 = 1_000_000;

fn body(number: u64) -> Bytes {
    format!("<a>{number:0200}</a>").into()
}

struct Rig {
    store: Arc<dyn Store>,
    now_us: Arc<AtomicU64>,
    bodies: Bodies,
    last_seq: u64,
}

impl Rig {
    fn new() -> Self {
        Self::open(MemoryStore::empty(), Arc::new(SECOND.into()), 0)
    }

    fn open(store: Arc<dyn Store>, now_us: Arc<AtomicU64>, last_seq: u64) -> Self {
        let time = now_us.clone();
        let clock = Clock::new(move || time.load(Ordering::Relaxed));
        let bodies = Bodies::open(&store, &clock, PageCache::default(), SEALING_BYTES).unwrap();
        Self { store, now_us, bodies, last_seq }
    }

    fn wait(&self, seconds: u64) -> u64 {
        self.now_us.fetch_add(seconds * SECOND, Ordering::Relaxed) + seconds * SECOND
    }

    fn write<T>(&self, write: impl FnOnce(&mut LogWriter<'_>, &mut Transaction<'_>) -> T) -> T {
        let mut writer = LogWriter::new(&*self.store, &self.bodies, self.wait(0), u64::MAX);
        let mut rows = Transaction::new(&*self.store);
        let output = write(&mut writer, &mut rows);
        let staged = writer.finish(&mut rows).unwrap();
        self.store.commit(rows.into_batch()).unwrap();
        staged.apply();
        output
    }

    /// Offers publications, each with its end, to subscriptions. Returns which took which.
    fn deliver(&mut self, offers: &[(u64, Option<u64>, &[u64])]) -> Vec<(u64, u64)> {
        let mut taken = Vec::new();
        self.write(|writer, _| {
            for &(number, expires_us, subscriptions) in offers {
                let serial = writer.next_serial();
                let before = taken.len();
                for &id in subscriptions {
                    let event = StoredEvent {
                        seq: self.last_seq + taken.len() as u64 + 1,
                        number,
                        end: expires_us.map(|end_us| End { there_us: end_us, here_us: end_us }),
                        kind: StoredKind::Document { body: serial, late: false },
                    };
                    if writer.seen(SubscriptionId(id), PUBLISHER).unwrap().novelty(&event, false)
                        != Ok(Novelty::Stale)
                    {
                        writer.append(SubscriptionId(id), Some(PUBLISHER), event).unwrap();
                        taken.push((id, number));
                    }
                }
                if taken.len() > before {
                    let publication = Publication {
                        number,
                        id: DocumentId([0; 32]),
                        act: Default::default(),
                        meta: BTreeMap::new(),
                        source: None,
                        expires_us,
                        replaces: Vec::new(),
                        tree: None,
                        to: Readers::default(),
                    };
                    writer.add_document(serial, &publication, &body(number), (taken.len() - before) as u32);
                }
            }
        });
        self.last_seq += taken.len() as u64;
        taken
    }

    fn trim(&self, cause: Cause, mut is_chosen: impl FnMut(u64) -> bool) {
        self.write(|writer, rows| {
            for row in self.store.raw_rows(Table::Events, &[], &[]) {
                let (key, _) = row.unwrap();
                if is_chosen(leading_number(&key)) {
                    writer
                        .trim(rows, (SubscriptionId(leading_number(&key)), trailing_number(&key)), cause)
                        .unwrap();
                }
            }
        });
    }

    fn run_jobs(&self) {
        while let Some(job) = self.bodies.next_job().unwrap() {
            self.bodies.apply(job.run().unwrap()).unwrap();
        }
    }

    /// The stored events, each of which must have its document.
    fn events(&self) -> BTreeSet<(u64, u64)> {
        let mut events = BTreeSet::new();
        for row in self.store.rows::<Chunk>(Table::Events, &[], &[]) {
            let (key, chunk) = row.unwrap();
            for StoredEvent { number, kind, .. } in chunk.events {
                let StoredKind::Document { body: serial, .. } = kind else { continue };
                assert_eq!(self.bodies.get(serial).unwrap().unwrap().body, body(number));
                assert!(events.insert((leading_number(&key), number)));
            }
        }
        events
    }

    fn files(&self) -> Vec<FileInfo> {
        all_rows(&*self.store, Table::ReceivedFiles).map(Result::unwrap).collect()
    }
}

#[test]
fn no_repeat_is_taken_nothing_owed_is_refused_and_nothing_is_left_over() {
    let mut draws = 0u64;
    let mut below = move |bound: u64| {
        draws += 1;
        u64::from_le_bytes(blake3::hash(&draws.to_le_bytes()).as_bytes().as_chunks().0[0]) % bound
    };
    let mut rig = Rig::new();
    let mut ends = vec![None];
    let mut had = BTreeSet::new();
    let mut running = None;
    for _ in 0..600 {
        let now_us = rig.wait(1);
        let mut offers = Vec::new();
        for _ in 0..below(20) {
            ends.push((below(8) > 0).then(|| now_us + below(60) * SECOND));
            let newest = ends.len() as u64 - 1;
            let number = if below(3) == 0 { 1 + below(newest) } else { newest };
            offers.push((number, ends[number as usize], [&[1][..], &[2], &[1, 2]][below(3) as usize]));
        }
        assert!(rig.deliver(&offers).into_iter().all(|event| had.insert(event)));
        for (number, end_us, subscriptions) in offers {
            let is_owed = end_us.is_none_or(|end_us| end_us > now_us);
            assert!(!is_owed || subscriptions.iter().all(|&id| had.contains(&(id, number))));
        }
        match below(12) {
            0..3 => rig.trim(Cause::Expiry, |_| below(2) == 0),
            3..9 => match running.take() {
                Some(outcome) => rig.bodies.apply(outcome).unwrap(),
                None => running = rig.bodies.next_job().unwrap().map(|job| job.run().unwrap()),
            },
            9 => {
                running = None;
                rig = Rig::open(rig.store, rig.now_us, rig.last_seq);
            }
            _ => {
                let stored = rig.events();
                let lasts =
                    |&&(_, number): &&(u64, u64)| ends[number as usize].is_none_or(|end_us| end_us > now_us);
                assert!(had.iter().filter(lasts).all(|event| stored.contains(event)));
            }
        }
    }
    rig.trim(Cause::Retention, |_| true);
    for table in
        [Table::Events, Table::Seen, Table::References, Table::Received, Table::ReceivedFiles, Table::Files]
    {
        assert_eq!(rig.store.raw_rows(table, &[], &[]).count(), 0, "{table:?}");
    }
    assert!(
        had.into_iter().all(|(id, number)| rig.deliver(&[(number, ends[number as usize], &[id])]).is_empty())
    );
}

#[test]
fn a_run_that_late_numbers_lengthen_is_split_and_loses_none() {
    let mut rig = Rig::new();
    let offers = |first| Vec::from_iter((first..3000).step_by(2).map(|number| (number, None, &[1][..])));
    assert_eq!([1, 2, 1, 2].map(|first| rig.deliver(&offers(first)).len()), [1500, 1499, 0, 0]);
    assert!(rig.store.raw_rows(Table::Seen, &[], &[]).count() >= 3);
}

#[test]
fn a_subscription_that_is_not_read_keeps_little_more_than_its_own_documents() {
    let mut rig = Rig::new();
    for number in 1..=2000 {
        rig.deliver(&[(number, Some(0), if number % 40 == 0 { &[1, 2] } else { &[1] })]);
        rig.run_jobs();
    }
    let all_bytes: u64 = rig.files().iter().map(|file| file.bytes).sum();
    rig.trim(Cause::Expiry, |id| id == 1);
    for _ in 0..3 {
        rig.wait(30);
        rig.run_jobs();
    }
    assert_eq!(rig.events().len(), 50);
    assert!(rig.files().iter().map(|file| file.bytes).sum::<u64>() < all_bytes / 30);
    assert!(rig.files().len() <= 6, "{}", rig.files().len());
}
