//! What nodes of this wire version send stays the same.
//!
//! For a new version, `cargo test --workspace wire::record -- --ignored` writes samples to replace these.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_dissemination::SubscribeOptions;
use netx_schemas::{
    Contact, Hello, Identity, Signed, Ticket, Verifier, WIRE_VERSION,
    call::{Call, Ping},
    census, chunks, collections, decode, deliver, encode,
    membership::{Fact, LogPage, LogRequest, Note, Proof, Welcome},
    pack, pull,
    shard::{self, ShardKey, Topic},
    tally, unpack, words,
};
use netx_search::{Question, collections::Item};
use netx_signature::{Divisor, DocumentSignature, FilterSignature};
use netx_tests::{Setup, World, simulate};
use netx_xpath::{Document, Filter, Limits, words::Query};
use parking_lot::Mutex;

use crate::{
    bulky,
    member::{at, listen, only_to, pulled, send, try_send},
    wait,
};

/// Requests with their replies, by kind and size.
type Exchanges = BTreeMap<(u8, usize), (Bytes, Bytes)>;

const SAMPLES: &[u8] = include_bytes!("../../fixtures/wire-2.bin");
const SAMPLE_BYTES_MAX: usize = 4096;

macro_rules! for_each_call {
    ($function:ident $arguments:tt) => {
        for_each_call!($function $arguments: Ping, shard::Put, shard::Read, shard::Watch, shard::Find, shard::Compare,
            shard::Inventory, shard::HandOver, deliver::Deliver, chunks::ReadChunk, pull::Select, pull::Fetch,
            pull::Check, pull::CountWords, pull::AwaitIndex, census::Enquire, census::TakeCensus, tally::Count, tally::ListRows,
            words::Watch, words::Audit, words::Post, words::Sift,
            words::Locate, words::Lead, words::Gossip, collections::ReadSection, collections::Claim,
            collections::Finish, collections::Replicate)
    };
    ($function:ident $arguments:tt: $($call:ty),*) => { $($function::<$call> $arguments;)* };
}

/// What two nodes must each work out alike: hashes, signatures, seals, and what they say on connecting.
fn derivations() -> Vec<(String, Bytes)> {
    let [founder, member] = [1, 2].map(|n| Identity::from_secret([n; 32]));
    let limits = Limits::default();
    let document = Document::parse("<r k='1'><a>Zoë</a><b>2.5</b></r>".as_bytes(), &limits).unwrap();
    let compiled = Filter::compile(&"/r[a = 'Zoë'][b > 2]".into(), &limits).unwrap();
    let filter = FilterSignature::of(&compiled);
    let contact = Contact { id: founder.id(), addresses: vec!["127.0.0.1:4470".into()] };
    let ticket = Ticket::issue(founder.id(), &founder, None.into(), [3; 32], 100, [contact]);
    let chain = vec![Fact::Certificate(ticket.redeem(&member).admit(&founder, 0).unwrap().into())];
    let note =
        Signed::new(&member, Note { left: false, version: 1, label: Some("m".into()), outbound_only: true });
    let proof = Proof::Member(chain.clone());
    let addresses = vec!["127.0.0.1:4471".into()];
    let hello = Hello {
        overlay: founder.id(),
        proof,
        note,
        addresses,
        boot: 7,
        message_bytes_max: 9,
        release: [1, 2, 3],
    };
    let pair = founder.pair_with(member.id()).unwrap();
    let fetch = LogRequest::Fetch { buckets: 5, have: vec![chain[0].id()], from: 1 };
    let places = [Topic::Segments, Topic::Collections, Topic::Mailbox(member.id())]
        .map(|it| ShardKey::from(it).routing_key());
    [
        ("document", encode(&DocumentSignature::of(&document))),
        ("filter", encode(&filter)),
        ("divisor", encode(&Divisor::of(&compiled))),
        ("words", encode(&Query::parse("Zoë flood", &limits).unwrap().words())),
        ("places", encode(&places)),
        ("ticket", ticket.to_string().into()),
        ("membership log", encode(&(fetch, LogPage { facts: chain.clone(), next: Some(2) }))),
        ("welcome", encode(&Welcome { hello, chain })),
        ("tag", encode(&pair.tag(&"text"))),
        ("seal", pair.seal([4; 24], b"text")),
        ("plain", pack(1, &"text")),
    ]
    .map(|(name, bytes)| (name.into(), bytes))
    .into()
}

fn samples() -> (Vec<(String, Bytes)>, Bytes, Exchanges) {
    decode(SAMPLES).unwrap()
}

fn assert_is_read<C: Call>(exchanges: &Exchanges) {
    let of_kind = Vec::from_iter(exchanges.range((C::KIND, 0)..(C::KIND + 1, 0)));
    assert!(!of_kind.is_empty(), "there is no sample of {}", std::any::type_name::<C>());
    for (_, (request, reply)) in of_kind {
        let again = (encode(&decode::<C>(request).unwrap()), encode(&decode::<C::Reply>(reply).unwrap()));
        assert_eq!((&again.0, &again.1), (request, reply), "{}", std::any::type_name::<C>());
    }
}

#[test]
fn every_recorded_message_is_read_and_written_alike() {
    let (derived, compressed, exchanges) = samples();
    assert_eq!(derivations(), derived);
    assert_eq!(unpack::<String>(&compressed, 9999).unwrap(), "ab".repeat(999));
    for_each_call!(assert_is_read(&exchanges));
}

#[test]
fn a_node_takes_the_recorded_signatures() {
    let puts = samples().2.into_iter().filter(|((kind, _), _)| *kind == shard::Put::KIND);
    let records =
        Vec::from_iter(puts.flat_map(|(_, (request, _))| decode::<shard::Put>(&request).unwrap().records));
    assert!(records.len() > 3 && records.iter().all(|it| Verifier::default().verify(&it.record)));
}

fn overhear<C: Call>(world: &World, exchanges: &Arc<Mutex<Exchanges>>) {
    for node in world.up() {
        let exchanges = exchanges.clone();
        world.tamper(node, move |call: C, reply| {
            let exchange = (encode(&call), encode(reply));
            let bytes = exchange.0.len() + exchange.1.len();
            if bytes <= SAMPLE_BYTES_MAX {
                exchanges.lock().entry((C::KIND, bytes / 64)).or_insert(exchange);
            }
        });
    }
}

#[test]
#[ignore = "it writes the samples of a new version"]
fn record() {
    let exchanges = Arc::default();
    simulate(0, Setup::default(), async |world| {
        world.populate(5).await;
        world.equip(4, Some(Default::default()), Default::default()).await;
        for_each_call!(overhear(world, &exchanges));
        listen(world, 1, "/alert").await;
        listen(world, 2, SubscribeOptions { from: [world.id(0)].into(), ..SubscribeOptions::from("/alert") })
            .await;
        for n in 0..40 {
            send(world, n % 4, &format!("<alert>ash w{} {n}</alert>", n % 3)).await;
        }
        try_send(world, 0, "<alert>ash</alert>", only_to(world, &[3])).await.unwrap();
        let large = send(world, 0, &bulky(world, (256 << 10) + 1000)).await;
        let item = |name: &str| {
            vec![Item { source: Some(name.into()), bytes: format!("<alert>ash {name}</alert>").into() }]
        };
        at(world, 0)
            .search
            .collections
            .add("c", &[("k".into(), "v".into())].into(), None, item("a"))
            .await
            .unwrap();
        wait(30).await;
        for id in pulled(world, 3, "/alert[starts-with(., 'ash ') or . = 'ash']", "ash")
            .await
            .into_iter()
            .chain([large])
        {
            at(world, 3).search.get(id).await.unwrap();
        }
        for n in 0..300 {
            let long = Vec::from_iter((0..30).map(|word| word.to_string())).join(" OR ");
            let query = ["ash w1", "w0 OR w2", "ash w2 7", "w1 OR 9", &long, "9"][n % 6];
            at(world, n % 5).search.search(&Question::with_words(query), None, 2, true).await.unwrap();
            wait(u64::from(n % 5 == 0)).await;
        }
        for node in 0..4 {
            world.crash(node).await;
            send(world, (node + 1) % 4, &format!("<alert>missed by {node}</alert>")).await;
            wait(5).await;
            world.start(node);
            for_each_call!(overhear(world, &exchanges));
            wait(40).await;
        }
        world.depart(4).await;
        for _ in 0..4 {
            world.join(Some(0));
            for_each_call!(overhear(world, &exchanges));
        }
        wait(120).await;
    });
    let samples = (derivations(), pack(1, &"ab".repeat(999)), &*exchanges.lock());
    std::fs::write(
        format!("{}/fixtures/wire-{WIRE_VERSION}.bin", env!("CARGO_MANIFEST_DIR")),
        encode(&samples),
    )
    .unwrap();
}
