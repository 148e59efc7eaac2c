//! Signatures lose no match, prune what they should, and their indexes agree with a scan.

mod indexes;
mod limits;
mod pruning;
mod random;
mod twigs;
mod typed;
mod words_and_areas;

use std::fmt::Display;

use netx_signature::{
    Divisor, DocumentSignature, FilterSignature, IndexEntry, Matcher, Numbers, ProfileIndex, Structures,
    Summary, ValueFilter, Verdict, names,
};
use netx_xpath::{Context, Document, Filter, Undecided};
use random::Random;

const CONTEXT: Context = Context::at(0, u64::MAX);

fn matches(filter: &Filter, document: &Document) -> bool {
    filter.matches(document, &CONTEXT).unwrap()
}

/// Follows a match along every road that the overlay may take to it.
fn assert_found(
    filter: &FilterSignature,
    document: &Document,
    signature: &DocumentSignature,
    what: &dyn Display,
) {
    let reached = |(name, part): &(_, FilterSignature)| {
        let in_a_shard_asked = match *name {
            Some(name) => {
                let places = signature.places(name);
                names(document).contains(&name) && part.places().iter().any(|place| places.contains(place))
            }
            None => true,
        };
        in_a_shard_asked && signature.is_divisible_by(part)
    };
    assert!(filter.by_anchor_name().iter().any(reached), "no shard has {what}");
}

/// Whether a query descends to a document through every level of the index.
fn is_pulled(filter: &Filter, entry: &IndexEntry) -> bool {
    let divisor = Divisor::of(filter);
    let mut summary = Summary::default();
    summary.add(entry);
    let is_in_block = |alternative| {
        let mut documents = vec![0];
        Structures::of(&[entry]).divide(alternative, &mut documents);
        Numbers::of(&[entry]).meet(alternative, &mut documents);
        documents == [0]
    };
    divisor.divides(&entry.structure)
        && summary.may_match(&divisor, &ValueFilter::of(&entry.keys))
        && divisor.alternatives().iter().any(is_in_block)
        && divisor.admits(entry)
}

/// `NETX_SEEDS=1000` searches for longer.
fn seeds() -> impl Iterator<Item = u64> {
    0..std::env::var("NETX_SEEDS").map_or(3, |seeds| seeds.parse().unwrap())
}

/// Holds every index against evaluating each filter alone, and returns how many pairs matched.
fn assert_no_match_is_lost(filters: &[(String, Filter)], documents: impl Iterator<Item = Document>) -> usize {
    let signatures: Vec<_> = filters.iter().map(|(_, filter)| FilterSignature::of(filter)).collect();
    let mut matcher = Matcher::default();
    let mut profiles = ProfileIndex::default();
    for (key, (_, filter)) in filters.iter().enumerate() {
        matcher.insert(key, filter.clone());
        profiles.insert(key, &signatures[key]);
    }
    let mut due = 0;
    for document in documents {
        let signature = DocumentSignature::of(&document);
        let entry = IndexEntry::of(&document);
        let candidates = profiles.candidates(&signature);
        let verdicts = matcher.matches(&document, &CONTEXT);
        for (key, (source, filter)) in filters.iter().enumerate() {
            let what = &std::fmt::from_fn(|f| write!(f, "{source} on {:.2000}", document.text()));
            let outcome = filter.matches(&document, &CONTEXT);
            assert_ne!(outcome, Err(Undecided::Overrun), "{what}");
            assert_eq!(verdicts.contains(&(key, Verdict::Match)), outcome == Ok(true), "{what}");
            if verdicts.contains(&(key, Verdict::Match)) {
                due += 1;
                assert_found(&signatures[key], &document, &signature, what);
                assert!(candidates.contains(&key), "push lost {what}");
                assert!(is_pulled(filter, &entry), "pull lost {what}");
                // Alone, a filter cannot lean on what others have the document read for.
                let mut alone = Matcher::default();
                alone.insert((), filter.clone());
                assert_eq!(alone.matches(&document, &CONTEXT).len(), 1, "alone, {what}");
            }
        }
    }
    due
}

#[test]
fn no_match_is_lost() {
    for mut random in seeds().map(Random::new) {
        let filters: Vec<_> = (0..400).map(|_| random.filter()).collect();
        let due = assert_no_match_is_lost(&filters, (0..30).map(|_| random.document()));
        assert!(due > 1000, "only {due} pairs matched, which tests little");
    }
}
