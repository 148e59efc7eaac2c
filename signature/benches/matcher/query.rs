//! One filter against many stored documents.

use netx_signature::{DocumentIndex, DocumentSignature, FilterSignature};
use rand::{SeedableRng, rngs::StdRng};

use crate::{
    measure::{CONTEXT, MILLION, compile, median, micros, parse, resident_bytes},
    workload::alert,
};

/// The scan is really run, over documents already in memory, as they go into the index.
pub(crate) fn query(rng: &mut StdRng) {
    const ZONES: usize = MILLION / 20;
    let filter = |zone| compile(&format!("//info[area/zone='Z{zone}' and magnitude > 5]"));
    let document = |key: usize| alert(&mut StdRng::seed_from_u64(key as u64), ZONES, 1);
    let mut index = DocumentIndex::default();
    let before = resident_bytes();
    let scanned = filter(0);
    let mut scanning = 0.0;
    let mut indexing = 0.0;
    let mut due = 0;
    for first in (0..MILLION).step_by(100) {
        let documents = Vec::from_iter((first..first + 100).map(document));
        let mut signatures = Vec::new();
        scanning += micros(|| {
            due += documents.iter().filter(|xml| scanned.matches(&parse(xml), &CONTEXT).unwrap()).count()
        });
        signatures.extend(documents.iter().map(|xml| DocumentSignature::of(&parse(xml))));
        indexing +=
            micros(|| (first..).zip(&signatures).for_each(|(key, signature)| index.insert(key, signature)));
    }
    let bytes = resident_bytes().saturating_sub(before) / MILLION;
    let mut times = Vec::new();
    let mut hits = Vec::new();
    for zone in std::iter::once(0).chain((0..100).map(|_| rand::RngExt::random_range(rng, 0..ZONES))) {
        let filter = filter(zone);
        let mut keys = Vec::new();
        let finding = micros(|| keys = index.candidates(&FilterSignature::of(&filter)));
        let found = Vec::from_iter(keys.into_iter().map(document));
        let evaluating = micros(|| {
            hits.push(found.iter().filter(|xml| filter.matches(&parse(xml), &CONTEXT).unwrap()).count())
        });
        times.push(finding + evaluating);
    }
    assert_eq!(hits[0], due, "the index and the scan disagree");
    let time = median(times);
    let hits = hits.iter().sum::<usize>() / hits.len();
    println!(
        "a query with {hits} hits among 1,000,000 documents: {time:.0} µs, {:.0}x faster than a scan",
        scanning / time
    );
    println!("the index takes {:.1} µs and {bytes} bytes a document", indexing / MILLION as f64);
}
