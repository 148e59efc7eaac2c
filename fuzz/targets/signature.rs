//! Signatures as a dishonest member might write them: sound ones, with some bytes changed.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use netx_fuzz::{LIMITS, SAMPLE, index, patch};
use netx_schemas::{decode, encode};
use netx_signature::{DocumentSignature, FilterSignature, IndexEntry, Lcm, Polynomial};
use netx_xpath::Filter;
use serde::{Serialize, de::DeserializeOwned};

static DOCUMENT: LazyLock<DocumentSignature> = LazyLock::new(|| DocumentSignature::of(&SAMPLE));
static FILTERS: LazyLock<[FilterSignature; 4]> = LazyLock::new(|| {
    ["/r[a = 'x y'][@k = 1]", "/r[b > 1][b/c < 0]", "//a | //none | //*[. = 'Flood']", "//c[. < 3]"]
        .map(|xpath| FilterSignature::of(&Filter::compile(&xpath.into(), &LIMITS).unwrap()))
});

fn forged<T: Serialize + DeserializeOwned>(sound: &T, edits: &[u8]) -> Option<T> {
    let mut bytes = encode(sound).to_vec();
    patch(&mut bytes, edits);
    postcard::from_bytes(&bytes).or_else(|_| decode(edits)).ok()
}

fuzz_target!(|parts: Vec<(u8, &[u8])>| {
    let mut filters = FILTERS.to_vec();
    let mut documents = vec![DOCUMENT.clone()];
    for (kind, edits) in parts {
        match usize::from(kind % 7) {
            4 => documents.extend(forged(&*DOCUMENT, edits)),
            5 => {
                let sound = IndexEntry::of(&SAMPLE).structure;
                let mut lcm = forged::<Lcm>(&sound, edits).unwrap_or_default();
                lcm.absorb(&sound);
                assert!(sound.divides(&lcm));
            }
            6 => {
                let words = Vec::from_iter(edits.as_chunks().0.iter().copied().map(u64::from_le_bytes));
                let (left, right) = words.split_at(words.len() * usize::from(kind) / 256);
                let [dividend, divisor] = [left, right].map(Polynomial::from_words);
                let (quotient, remainder) = dividend.div_rem(&divisor);
                assert_eq!(&(&quotient * &divisor) + &remainder, dividend);
            }
            sound => filters.extend(forged(&FILTERS[sound], edits)),
        }
    }
    // The forgeries beside them hide none of the honest matches.
    let pushed = index(&filters, &documents);
    assert!((0..FILTERS.len()).all(|key| pushed[0].contains(&key)));
});
