//! The ways in which a list can meet an asker's candidates: what each costs, and the holder's half of each.

use netx_schemas::{
    call::Refusal,
    words::{FilterBits, Fingerprints, Kept, Method, Prefilter, Scored},
};

use super::{
    bloom::{self, Bloom},
    fingerprints,
    score::Set,
};

/// What a whole id with its score takes on the wire.
pub const POSTING_BYTES: u64 = 35;

/// The same in bits; then a full fingerprint, a score, a place, and a short fingerprint with its score.
const POSTING_BITS: f64 = 8.0 * POSTING_BYTES as f64;
const FINGERPRINT_BITS: f64 = 64.0;
const SCORE_BITS: f64 = 24.0;
const PLACE_BITS: f64 = 8.0;
const WITHHELD_BITS: f64 = 56.0;

/// The two further requests of a union by filter, and their replies, when empty.
const ROUNDS_BITS: f64 = 8.0 * 96.0;

/// A union's sample. Fewer candidates than the least would make it 3% of their own size.
const SAMPLE_IDS: usize = 32;
const SAMPLE_BITS: u8 = 30;
const SAMPLED_MIN: usize = 4 * SAMPLE_IDS;

/// The cheapest way to learn which of `candidates` are in a list, if `shared` are, and the filter's size.
pub(super) fn for_intersection(candidates: usize, size: u64, shared: f64) -> (Method, usize) {
    // The size may be an estimate, and a quarter too low.
    let strangers = (size as f64 - shared).max(size as f64 / 4.0);
    let (bits, filter_cost) = bloom::cheapest(candidates, strangers, FINGERPRINT_BITS + SCORE_BITS);
    let costs = [
        (Method::Forward, 0, candidates as f64 * FINGERPRINT_BITS + shared * (PLACE_BITS + SCORE_BITS)),
        (Method::BloomAnd, bits, filter_cost + shared * (FINGERPRINT_BITS + SCORE_BITS)),
        (Method::Whole, 0, size as f64 * POSTING_BITS),
    ];
    let (method, bits, _) =
        costs.into_iter().fold(costs[0], |best, next| if next.2 < best.2 { next } else { best });
    (method, bits)
}

/// The size of the filter for a union, if one is cheaper than the whole list.
pub(super) fn for_union(candidates: usize, size: u64, shared: u64) -> Option<usize> {
    let (bits, cost) = bloom::cheapest(candidates, size.saturating_sub(shared) as f64, 2.0 * WITHHELD_BITS);
    (cost + ROUNDS_BITS < shared.min(size) as f64 * (POSTING_BITS - WITHHELD_BITS)).then_some(bits)
}

/// Asks for a whole list, unless it turns out to share much with a set.
pub(super) fn whole_unless_shared(set: &[Scored]) -> Prefilter {
    if set.len() < SAMPLED_MIN {
        return Prefilter::Whole;
    }
    // Ids are hashes, so the first are as random as any, and their fingerprints are the closest together.
    let sample = fingerprints::of(set[..SAMPLE_IDS].iter().map(|item| item.id), SAMPLE_BITS);
    Prefilter::WholeUnlessShared { sample, size: set.len() as u64 }
}

fn read(bits: FilterBits) -> Result<Bloom, Refusal> {
    Bloom::from_wire(bits).ok_or_else(|| Refusal::Invalid("a filter's size is no power of two".into()))
}

fn fingerprinted(items: &[Scored], bits: u8) -> (Fingerprints, Vec<u64>) {
    (fingerprints::of(items.iter().map(|item| item.id), bits), items.iter().map(|item| item.score).collect())
}

/// What a prefilter keeps of a list.
pub(super) fn sift(mut list: Set, prefilter: Prefilter, size_max: Option<u64>) -> Result<Kept, Refusal> {
    if size_max.is_some_and(|max| list.len() as u64 > max) {
        return Ok(Kept::Reconsider { shared: 0 });
    }
    Ok(match prefilter {
        Prefilter::Whole => Kept::Ids(list),
        Prefilter::WholeUnlessShared { sample, size } => {
            // One hit may be luck.
            let hits = fingerprints::find(&sample, &list)
                .filter(|(_, found)| !found.is_empty())
                .count()
                .saturating_sub(1);
            let size = size.min(u32::MAX.into());
            let shared = size * hits as u64 / sample.gaps.len().max(1) as u64;
            match for_union(size as usize, list.len() as u64, shared) {
                Some(_) => Kept::Reconsider { shared },
                None => Kept::Ids(list),
            }
        }
        Prefilter::Among(wanted) => {
            let found =
                fingerprints::find(&wanted, &list).zip(0..).filter(|((_, found), _)| !found.is_empty());
            let (places, scores): (Vec<u64>, Vec<_>) =
                found.map(|((_, found), place)| (place, list[found.start].score)).unzip();
            Kept::Places(fingerprints::gaps(places.into_iter()).zip(scores).collect())
        }
        Prefilter::Spelled(wanted) => {
            let mut spans: Vec<_> = fingerprints::find(&wanted, &list).map(|(_, found)| found).collect();
            spans.dedup();
            Kept::Ids(spans.into_iter().flatten().map(|place| list[place]).collect())
        }
        Prefilter::Passing(filter) => {
            let filter = read(filter)?;
            list.retain(|item| filter.passes(item.id));
            let (fingerprints, scores) = fingerprinted(&list, fingerprints::FULL_BITS);
            Kept::Fingerprints(fingerprints, scores)
        }
        Prefilter::Lacking(filter) => {
            let filter = read(filter)?;
            // So long that a false positive has a candidate's fingerprint about once in ten thousand unions.
            let bits =
                ((list.len() + 1).ilog2() + filter.bits().ilog2() + 6).min(fingerprints::FULL_BITS.into());
            let (withheld, lacking): (Set, Set) = list.into_iter().partition(|item| filter.passes(item.id));
            let digest = fingerprints::digest(withheld.iter().map(|item| item.id));
            Kept::Split { lacking, withheld: fingerprinted(&withheld, bits as u8), digest }
        }
    })
}
