//! Every call, every reply and every body within a record, and what is then done with their parts.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use netx_fuzz::{LIMITS, SAMPLE, assert_never_missed, index};
use netx_schemas::{
    DocumentId, Hello, Verifier,
    call::{Answer, Call, Ping},
    chunks::{self, Outline},
    collections, decode, deliver, delivery, encode,
    membership::{Fact, LogPage, LogRequest, Proof, Welcome},
    pack, pull, shard, tally, unpack,
    words::{self, Scored},
};
use netx_signature::{Divisor, DocumentSignature, FilterSignature, IndexEntry, Lcm, Summary};
use netx_xpath::{Filter, FilterSource};
use serde::{Serialize, de::DeserializeOwned};

// By path, since they are private, and their crate would bring the whole protocol with it.
#[allow(dead_code)]
#[path = "../../search/src/keywords"]
mod search {
    pub mod bloom;
    pub mod fingerprints;
    pub mod prefilter;
    pub mod sketch;
    mod score {
        pub type Set = Vec<netx_schemas::words::Scored>;
    }

    pub fn sift(list: score::Set, sift: netx_schemas::words::Sift) {
        let size = list.len();
        if let Ok(netx_schemas::words::Kept::Ids(kept)) = prefilter::sift(list, sift.prefilter, sift.size_max)
        {
            assert!(kept.len() <= size);
        }
    }

    pub fn read(list: &score::Set, sifted: netx_schemas::words::Sifted) {
        use netx_schemas::words::Kept;
        prefilter::for_intersection(list.len(), sifted.size, 1.0);
        match sifted.kept {
            Kept::Fingerprints(fingerprints, _) | Kept::Split { withheld: (fingerprints, _), .. } => {
                assert!(fingerprints::find(&fingerprints, list).all(|(_, found)| list.get(found).is_some()));
            }
            Kept::Reconsider { shared } => drop(prefilter::for_union(list.len(), sifted.size, shared)),
            _ => {}
        }
    }

    pub fn count(synopsis: netx_schemas::words::Synopsis) {
        let mut registers = synopsis.documents;
        sketch::merge(&mut registers, &synopsis.lengths);
        assert!(sketch::estimate(&registers) >= sketch::estimate(&synopsis.documents));
    }
}

const BYTES_MAX: usize = 64 << 10;

static LIST: LazyLock<Vec<Scored>> = LazyLock::new(|| {
    let mut list = Vec::from_iter((0..40).map(|n| Scored { id: DocumentId::of(&[n]), score: n.into() }));
    list.sort_by_key(|item| item.id);
    list
});
static OFFERED: LazyLock<DocumentSignature> = LazyLock::new(|| DocumentSignature::of(&SAMPLE));
static STORED: LazyLock<IndexEntry> = LazyLock::new(|| IndexEntry::of(&SAMPLE));
static WANTED: LazyLock<Divisor> =
    LazyLock::new(|| Divisor::of(&Filter::compile(&"/a[b = 'c'][d > 1]".into(), &LIMITS).unwrap()));

/// The value in a message. Failing that, the one that it begins if zeros follow, as few inputs end exactly.
fn read<T: Serialize + DeserializeOwned>(message: &[u8]) -> Option<T> {
    let unpacked = unpack(message, BYTES_MAX).map_err(|error| error.to_string()).ok();
    let value = unpacked.or_else(|| postcard::from_bytes(&[message.get(2..)?, &[0; 600]].concat()).ok())?;
    let bytes = encode(&value);
    assert_eq!(encode(&decode::<T>(&bytes).unwrap()), bytes);
    assert_eq!(encode(&unpack::<T>(&pack(0, &value), usize::MAX).unwrap()), bytes);
    Some(value)
}

fn call<C: Call>(message: &[u8], answer: impl FnOnce(C), take: impl FnOnce(C::Reply)) {
    if message[0] == C::KIND {
        read(message).map(answer);
    } else if message[0] == !C::KIND {
        read::<Answer<_>>(message).and_then(|answer| answer.outcome.ok()).map(take);
    }
}

fn shard(key: shard::ShardKey) {
    assert!(
        key.children().count() <= 16 && key.children().all(|child| child.prefix.depth() > key.prefix.depth())
    );
}

fn records(records: Vec<shard::WireRecord>) {
    for travelling in records {
        assert!(!Verifier::default().verify(&travelling.record));
        let record = travelling.record.content;
        let child = shard::ShardKey::from(record.topic).child(record.place);
        assert!(child.is_none_or(|child| child.prefix.covers(record.place)));
    }
}

fn wanted(signature: FilterSignature) {
    index(&[signature], std::slice::from_ref(&OFFERED));
}

fn filter(source: FilterSource) {
    if let Ok(filter) = Filter::compile(&source, &LIMITS) {
        assert_never_missed(&filter, &SAMPLE);
    }
}

fn outline(outline: &Outline) {
    assert!(!outline.leads_to(DocumentId([0; 32])));
    for index in [0, outline.chunks().wrapping_sub(1), outline.chunks()] {
        assert!(!outline.admits(index, b"x"));
    }
}

fn facts(facts: Vec<Fact>) {
    for fact in facts {
        fact.id();
        assert!(!matches!(fact, Fact::Certificate(it) if it.is_genuine(&Verifier::default())));
    }
}

fn deliver(deliver: deliver::Deliver) {
    for deliver::RoutedMessage { wire_payload, headers, .. } in deliver.routed {
        wire_payload.outline.iter().for_each(outline);
        assert!(wire_payload.payload.publication.iter().all(|signed| !Verifier::default().verify(signed)));
        assert!(headers.iter().all(|(header, _)| header.previous().count <= header.position.count));
    }
}

fuzz_target!(|message: &[u8]| {
    match message.first() {
        None => return,
        Some(100) => drop(read(message).map(|it: shard::Profile| wanted(it.signature))),
        Some(101) => drop(read(message).map(|it: delivery::WireFilter| filter(it.filter))),
        Some(102) => drop(read(message).map(|it: DocumentSignature| index(&[], &[it]))),
        Some(103) => drop(read(message).map(|mut it: Lcm| it.absorb(&STORED.structure))),
        Some(110) => drop(read(message).map(|it: Vec<shard::SegmentSummary>| {
            it.iter().filter(|it| it.summary.may_match(&WANTED, &it.values)).count()
        })),
        Some(104) => drop(read::<delivery::MailboxBatch>(message)),
        Some(105) => drop(read(message).map(|it: Hello| {
            if let Proof::Member(chain) = it.proof {
                facts(chain)
            }
        })),
        Some(106) => drop(read(message).map(|it: Welcome| facts(it.chain))),
        Some(107) => drop(read(message).map(|it: LogPage| facts(it.facts))),
        Some(108) => drop(read::<LogRequest>(message)),
        Some(109) => drop(read::<collections::Notice>(message)),
        Some(_) => {}
    }
    call::<Ping>(message, drop, drop);
    call::<shard::Put>(message, |put| records(put.records), drop);
    call::<shard::Read>(
        message,
        |it| drop(index(&[], &it.prefilter.unwrap_or_default())),
        |page| records(page.records),
    );
    call::<shard::Watch>(message, |it| shard(it.shard), drop);
    call::<shard::Find>(
        message,
        |it| {
            if let shard::Wanted::DividedBy(it) = it.wanted {
                let mut summary = Summary::default();
                summary.add(&STORED);
                assert!(!it.admits(&STORED) || it.divides(&STORED.structure));
                summary.may_match(&it, &Default::default());
            }
        },
        drop,
    );
    call::<shard::Compare>(message, drop, drop);
    call::<shard::Inventory>(message, drop, drop);
    call::<shard::HandOver>(message, drop, drop);
    call::<deliver::Deliver>(message, deliver, drop);
    call::<chunks::ReadChunk>(message, drop, drop);
    call::<pull::Select>(message, |it| it.criteria.filter.into_iter().for_each(filter), drop);
    call::<pull::Fetch>(message, drop, |it| {
        if let Some((pull::Fetched::Chunked(it), _)) = it {
            outline(&it)
        }
    });
    call::<pull::Check>(message, |it| it.criteria.filter.into_iter().for_each(filter), drop);
    call::<tally::Count>(message, drop, |it| {
        let measures = [tally::Measure::Sum, tally::Measure::Max];
        let mut sums = tally::Tally::default();
        it.tally.into_iter().flat_map(|it| [it.clone(), it]).for_each(|it| _ = sums.absorb(it, &measures));
        sums.groups.into_values().flat_map(|group| group.figures).for_each(|figure| drop(figure.value()));
    });
    call::<tally::ListRows>(message, drop, drop);
    call::<pull::CountWords>(message, drop, drop);
    call::<pull::AwaitIndex>(message, drop, drop);
    call::<collections::ReadSection>(message, drop, drop);
    call::<collections::Claim>(message, drop, drop);
    call::<collections::Finish>(message, drop, drop);
    call::<collections::Replicate>(message, drop, drop);
    call::<words::Watch>(message, drop, drop);
    call::<words::Audit>(message, drop, drop);
    call::<words::Post>(message, drop, drop);
    call::<words::Sift>(
        message,
        |it| search::sift(LIST.clone(), it),
        |it| it.into_iter().for_each(|it| search::read(&LIST, it)),
    );
    call::<words::Locate>(message, drop, drop);
    call::<words::Lead>(message, drop, drop);
    call::<words::Gossip>(message, drop, |it| it.into_iter().for_each(search::count));
});
