//! Very large documents and filters, and bytes from peers.

use netx_signature::{Divisor, DocumentSignature, FilterSignature, IndexEntry, Lcm, Matcher, ProfileIndex};
use postcard::{from_bytes, to_stdvec};
use rand::RngExt;

use crate::{
    CONTEXT, assert_found,
    random::{Random, compile, parse},
};

fn repeat(count: usize, each: impl Fn(usize) -> String, separator: &str) -> String {
    (0..count).map(each).collect::<Vec<_>>().join(separator)
}

/// Checks that a match is found everywhere, and returns the bytes of the two signatures.
fn sizes_of_match(xml: &str, xpath: &str) -> (usize, usize) {
    let document = parse(xml);
    let filter = compile(xpath);
    let signature = DocumentSignature::of(&document);
    let needs = FilterSignature::of(&filter);
    let mut profiles = ProfileIndex::default();
    let mut matcher = Matcher::default();
    profiles.insert(1, &needs);
    assert!(crate::is_pulled(&filter, &IndexEntry::of(&document)));
    matcher.insert(3, filter);
    assert_found(&needs, &document, &signature, &xpath);
    assert_eq!(profiles.candidates(&signature), [1]);
    assert_eq!(matcher.matches(&document, &CONTEXT).len(), 1);
    (to_stdvec(&signature).unwrap().len(), to_stdvec(&needs).unwrap().len())
}

#[test]
fn many_values_give_way_to_any_for_their_name_alone() {
    let xml = format!("<r><id>x</id>{}</r>", repeat(5000, |n| format!("<n>{n}</n>"), ""));
    assert!(sizes_of_match(&xml, "/r[n = 4321 and id = 'x']").0 < 200);
    assert!(
        !DocumentSignature::of(&parse(&xml)).is_divisible_by(&FilterSignature::of(&compile("/r[id = 'y']")))
    );
}

#[test]
fn too_many_names_give_zero() {
    let xml = format!("<r>{}</r>", repeat(5000, |n| format!("<n{n}>{n}</n{n}>"), ""));
    assert!(sizes_of_match(&xml, "/r[n4321 = 4321 and n7 > 6]").0 < 100);
}

#[test]
fn a_structure_saturates() {
    let mut all = Lcm::default();
    for format in 0..30 {
        let xml = format!("<r>{}</r>", repeat(100, |n| format!("<f{format}n{n}/>"), ""));
        all.absorb(&IndexEntry::of(&parse(&xml)).structure);
        assert!(Divisor::of(&compile(&format!("/r[f0n0 and f{format}n99]"))).divides(&all));
    }
    assert!(to_stdvec(&all).unwrap().len() < 100);
}

#[test]
fn filters_of_many_terms_stay_bounded() {
    let xml = "<r><a>1</a></r>";
    let list = |count| repeat(count, |n| format!("a={n}"), " or ");
    assert!(sizes_of_match(xml, &format!("/r[{}]", list(1000))).1 < 60_000);
    assert!(sizes_of_match(xml, &format!("/r[{}]", list(3000))).1 < 100);
    assert!(sizes_of_match(xml, &format!("/r{}", repeat(200, |_| format!("[{}]", list(3)), ""))).1 < 2000);
}

#[test]
fn damaged_signatures_are_refused_or_harmless() {
    let mut random = Random::new(11);
    let mut profiles = ProfileIndex::default();
    let mut refused = 0;
    for key in 0..500 {
        let document = DocumentSignature::of(&random.document());
        let filter = FilterSignature::of(&random.filter().1);
        let mut bytes = [to_stdvec(&document).unwrap(), to_stdvec(&filter).unwrap()];
        assert_eq!(
            (from_bytes(&bytes[0]), from_bytes(&bytes[1])),
            (Ok(document.clone()), Ok(filter.clone()))
        );
        for bytes in &mut bytes {
            let at = random.0.random_range(0..bytes.len());
            bytes[at] = random.0.random();
        }
        let damaged = (from_bytes(&bytes[0]), from_bytes(&bytes[1]));
        refused += usize::from(damaged.0.is_err()) + usize::from(damaged.1.is_err());
        let document = damaged.0.unwrap_or(document);
        let filter = damaged.1.unwrap_or(filter);
        profiles.insert(key % 50, &filter);
        assert_eq!(profiles.candidates(&document).contains(&(key % 50)), document.is_divisible_by(&filter));
        assert!(!filter.by_anchor_name().is_empty());
    }
    assert!(refused > 200);
}

#[test]
fn nesting_does_not_double_a_filter() {
    let nested = |open: &str, close: &str| format!("{}a{}", open.repeat(25), close.repeat(25));
    let xml = format!("{}0,180{}", "<a>".repeat(26), "</a>".repeat(26));
    assert!(sizes_of_match(&xml, &nested("intersects(a[", "], '0,180 10')")).1 < 10_000);
    assert!(sizes_of_match(&xml, &nested("a[", "] = ('x', '0,180')")).1 < 10_000);
}
