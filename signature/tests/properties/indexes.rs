//! Each index against a scan, while entries come and go.

use std::collections::BTreeMap;

use netx_signature::{
    Divisor, DocumentSignature, FilterSignature, IndexEntry, Key, Matcher, Numbers, ProfileIndex, Structures,
    Summary, ValueFilter, Verdict, describe_polynomials,
};
use netx_xpath::{Context, Document, Filter};
use rand::RngExt;

use crate::{
    CONTEXT, matches,
    random::{Random, compile, parse},
};

/// Grows, shrinks to nearly nothing and grows again. `step` gets a key and whether to insert under it.
pub(crate) fn churn(random: &mut Random, mut step: impl FnMut(&mut Random, u32, bool, bool)) {
    for round in 0..3600 {
        let inserting = random.0.random_bool(if round / 1200 == 1 { 0.02 } else { 0.8 });
        let key = random.0.random_range(0..300);
        step(random, key, inserting, round % 90 == 0);
    }
}

fn keys_where<V>(model: &BTreeMap<u32, V>, test: impl Fn(&V) -> bool) -> Vec<u32> {
    model.iter().filter(|(_, value)| test(value)).map(|(&key, _)| key).collect()
}

/// An index goes by hashes first, so it may leave out what divides only because two features share an irreducible.
fn assert_same<'a>(
    found: Vec<u32>,
    mut dividing: Vec<u32>,
    pair: impl Fn(u32) -> (&'a Filter, &'a Document),
) {
    let by_chance = |(filter, document)| {
        !matches(filter, document) && describe_polynomials(filter, Some(document)).contains("(missing)")
    };
    dividing.retain(|&key| found.contains(&key) || !by_chance(pair(key)));
    assert_eq!(found, dividing);
}

#[test]
fn the_profile_index_and_the_matcher_equal_a_scan() {
    let mut random = Random::new(7);
    let pool: Vec<_> = (0..400).map(|_| random.filter().1).collect();
    let mut index = ProfileIndex::default();
    let mut matcher = Matcher::default();
    let mut model = BTreeMap::new();
    churn(&mut random, |random, key, inserting, checking| {
        if inserting {
            let filter = &pool[random.0.random_range(0..pool.len())];
            index.insert(key, &FilterSignature::of(filter));
            matcher.insert(key, filter.clone());
            model.insert(key, filter);
        } else {
            let held = model.remove(&key).is_some();
            assert_eq!((index.remove(&key), matcher.remove(&key)), (held, held));
        }
        assert_eq!((index.len(), matcher.len()), (model.len(), model.len()));
        if checking {
            let document = random.document();
            let signature = DocumentSignature::of(&document);
            let dividing =
                keys_where(&model, |filter| signature.is_divisible_by(&FilterSignature::of(filter)));
            assert_same(index.candidates(&signature), dividing, |key| (model[&key], &document));
            let matched: Vec<_> = matcher.matches(&document, &CONTEXT).iter().map(|&(key, _)| key).collect();
            assert_eq!(matched, keys_where(&model, |filter| matches(filter, &document)));
        }
    });
}

#[test]
fn thousands_of_ranges_and_values_equal_a_scan() {
    let mut random = Random::new(9);
    let mut number = |limit: i32| random.0.random_range(-limit..limit);
    let shape = |n: usize| match (n % 4, number(90), number(90), 1 << (number(4) + 4)) {
        (0, x, y, width) => format!("//p[x > {x} and x <= {} and y >= {y} and y < {}]", x + width, y + width),
        (1, x, y, _) => format!("//p[x < {x} and y > {y}]"),
        _ => format!("//p[z = {n}]"),
    };
    let filters: Vec<_> = (0..8000).map(shape).map(|xpath| compile(&xpath)).collect();
    let mut matcher = Matcher::default();
    filters.iter().enumerate().for_each(|(key, filter)| matcher.insert(key, filter.clone()));
    (0..filters.len()).step_by(5).for_each(|key| assert!(matcher.remove(&key)));
    for n in 0..12 {
        let second = if n % 2 == 0 { format!("<x>{}</x>", number(90)) } else { String::new() };
        let document =
            parse(&format!("<p><x>{}</x>{second}<y>{}</y><z>{}</z></p>", number(90), number(90), n * 601));
        let due = (0..filters.len()).filter(|&key| key % 5 != 0 && matches(&filters[key], &document));
        assert_eq!(
            matcher.matches(&document, &CONTEXT),
            Vec::from_iter(due.map(|key| (key, Verdict::Match)))
        );
    }
}

#[test]
fn needles_of_every_length_are_found_at_every_place() {
    let text = "The  Quick brown\tfox_jumps-over";
    let mut matcher = Matcher::default();
    for start in 0..text.len() {
        for end in start + 1..=text.len() {
            matcher.insert((start, end), compile(&format!("contains(/a, '{}')", &text[start..end])));
        }
    }
    assert_eq!(matcher.matches(&parse(&format!("<a>{text}</a>")), &CONTEXT).len(), matcher.len());
}

#[test]
fn an_overrun_is_reported_and_harms_no_other_filter() {
    let mut matcher = Matcher::default();
    matcher.insert(1, compile("//a[count(following::a[count(preceding::a) = -1]) = 1]"));
    matcher.insert(2, compile("/r"));
    let document = parse(&format!("<r>{}</r>", "<a/>".repeat(100)));
    let verdicts = matcher.matches(&document, &Context { work_max: 1000, ..CONTEXT });
    assert_eq!(verdicts, [(1, Verdict::Overrun), (2, Verdict::Match)]);
}

#[test]
fn each_level_of_the_stored_index_refuses_what_it_can() {
    let entries = ["<r><a>1</a></r>", "<r><b>7</b></r>"].map(|xml| IndexEntry::of(&parse(xml)));
    let divisor = |xpath| Divisor::of(&compile(xpath));
    let mut summary = Summary::default();
    entries.iter().for_each(|entry| summary.add(entry));
    let mut keys = Vec::from_iter(entries.iter().flat_map(|entry| entry.keys.iter().copied()));
    let lcm = ValueFilter::of(&keys);
    keys.extend((3000..6000).map(Key));
    for values in [lcm, ValueFilter::of(&keys)] {
        let admitted = ["/r[a and b]", "/r[a = 1]", "/r[b > 6]", "/r/c", "/r[b > 8]", "/a"]
            .map(|xpath| summary.may_match(&divisor(xpath), &values));
        assert_eq!(admitted, [true, true, true, false, false, false]);
        let absent = (0..500).map(|n| Divisor::of(&compile(&format!("/r[a = 'v{n}']"))));
        let passed = absent.filter(|divisor| summary.may_match(divisor, &values)).count();
        assert!(passed <= 15, "{passed}");
    }
    for (xpath, due) in [("/r[a and b]", &[][..]), ("/r/b", &[1]), ("//a < 3", &[0]), ("//a > 3", &[])] {
        let divisor = divisor(xpath);
        let mut documents = vec![0, 1];
        Structures::of(&entries.each_ref()).divide(&divisor.alternatives()[0], &mut documents);
        Numbers::of(&entries.each_ref()).meet(&divisor.alternatives()[0], &mut documents);
        assert_eq!(documents, due, "{xpath}");
    }
    assert_eq!(entries.map(|entry| divisor("//* = 7").admits(&entry)), [false, true]);
}
