//! Carries out a plan: brings each word's list together with the candidates so far, for the fewest bytes.

use std::{collections::BTreeMap, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use netx_schemas::{
    NodeId,
    call::{Call, Refusal},
    pack,
    words::{
        Fingerprints, Kept, Locate, Method, Owners, PageRequest, Prefilter, Ranking, Scored, Sift, Sifted,
        Step, TermWeight, Word,
    },
};
use netx_xpath::words::Query;

use super::{
    Peers, Words,
    bloom::Bloom,
    fingerprints,
    plan::Plan,
    prefilter,
    score::{self, Set},
};

const OVERLAPS_MAX: usize = 4096;

/// A list that is this many times its estimate, and not tiny, is worth a round trip to plan for again.
const SURPRISE: u64 = 4;
const SURPRISE_SIZE_MIN: u64 = 64;

/// The bytes of a request and its reply as they travel.
pub(super) fn wire_bytes<C: Call>(call: &C, reply: &C::Reply) -> u64 {
    (pack(C::KIND, call).len() + pack(C::KIND, &Ok::<_, Refusal>(reply)).len()) as u64
}

fn ids(set: &[Scored]) -> impl Iterator<Item = netx_schemas::DocumentId> {
    set.iter().map(|item| item.id)
}

/// One search at the node that leads it. Its methods give None when some list is not to be had.
pub(super) struct Combining<'a, P> {
    node: &'a Arc<Words<P>>,
    words: Vec<Word>,
    holders: BTreeMap<usize, NodeId>,
    /// The word that this node was chosen for holding.
    first: Option<usize>,
    estimates: Vec<Option<u64>>,
    sizes: Vec<u64>,
    term_weights: Vec<Option<TermWeight>>,
    /// The words that were not only asked about candidates, with the documents that came of each.
    origins: Vec<(usize, Set)>,
    complete: bool,
    explain: bool,
    steps: Vec<Step>,
}

impl<'a, P: Peers> Combining<'a, P> {
    pub(super) async fn run(
        node: &'a Arc<Words<P>>,
        (query, page_request): (&Query, &PageRequest),
        first: Option<usize>,
        explain: bool,
    ) -> Option<Ranking> {
        let (plan, words): (_, Vec<_>) = (Plan::of(query), query.words().iter().map(|word| word.0).collect());
        let looking = plan.words().into_iter().map(|place| {
            let word = words[place];
            async move {
                (place, if Some(place) == first { node.peers.id() } else { node.peers.holder(word).await })
            }
        });
        let holders = join_all(looking).await.into_iter().collect();
        let (estimates, sizes) = node.estimates(query);
        let term_weights = page_request.term_weights.clone();
        let origins = Vec::new();
        let steps = Vec::new();
        let mut this = Self {
            node,
            words,
            holders,
            first,
            estimates,
            sizes,
            term_weights,
            origins,
            complete: true,
            explain,
            steps,
        };
        let set = this.evaluate(&plan, None).await?;
        let total = set.len() as u64;
        let (candidates, more) = score::best(set, page_request.after, page_request.count as usize);
        let owners = this.owners(&candidates).await?;
        let Self { complete, term_weights, steps, .. } = this;
        Some(Ranking { candidates, owners, more, total, complete, term_weights, steps })
    }

    /// The documents that meet a plan, with the scores that it gives them.
    fn evaluate<'b>(
        &'b mut self,
        plan: &'b Plan,
        within: Option<&'b [Scored]>,
    ) -> BoxFuture<'b, Option<Set>> {
        async move {
            match (plan, within) {
                (_, Some([])) => Some(Set::new()),
                (&Plan::Word(word), Some(candidates)) => self.intersect(word, candidates).await,
                (&Plan::Word(word), None) => self.unite(word, &[]).await,
                (Plan::All { parts, without }, _) => {
                    let parts = self.in_order(parts, within);
                    let mut set = self.evaluate(parts.first()?, within).await?;
                    for part in &parts[1..] {
                        let having = self.evaluate(part, Some(&set)).await?;
                        set = score::intersection(having, &set);
                    }
                    for &word in without {
                        let having = self.evaluate(&Plan::Word(word), Some(&set)).await?;
                        set = score::select(set, &having, false);
                    }
                    Some(set)
                }
                (Plan::Any(parts), _) => {
                    let mut set = Set::new();
                    for part in self.in_order(parts, within) {
                        let more = match (part, within) {
                            (&Plan::Word(word), None) => self.unite(word, &set).await?,
                            _ => self.evaluate(part, within).await?,
                        };
                        set = score::union(set, more);
                    }
                    Some(set)
                }
            }
        }
        .boxed()
    }

    /// By rising popularity, after the one whose list is here.
    fn in_order<'b>(&self, parts: &'b [Plan], within: Option<&[Scored]>) -> Vec<&'b Plan> {
        let is_here = |part: &Plan| within.is_none() && Some(part.driver(&self.sizes).0) == self.first;
        let mut parts: Vec<_> = parts.iter().collect();
        parts.sort_by_key(|part| (!is_here(part), part.size(&self.sizes)));
        parts
    }

    fn begin_step(&mut self, word: usize) {
        self.steps.extend(self.explain.then(|| Step {
            word: word as u32,
            holder: self.holders[&word],
            method: Method::Whole,
            estimate: self.estimates[word],
            size: 0,
            entered: false,
            filter_bits: 0,
            bytes: 0,
        }));
    }

    fn note_method(&mut self, method: Method, filter_bits: usize) {
        if let Some(step) = self.steps.last_mut() {
            step.method = method;
            step.filter_bits = filter_bits as u64;
        }
    }

    async fn sift(&mut self, word: usize, prefilter: Prefilter, size_max: Option<u64>) -> Option<Kept> {
        let holder = self.holders[&word];
        let own = self.node.peers.id();
        let sift = Sift { word: self.words[word], term_weight: self.term_weights[word], size_max, prefilter };
        let (reply, bytes) = if holder == own {
            (self.node.clone().answer_sift(own, sift).await.ok()?, 0)
        } else {
            let reply = self.node.peers.call(holder, &sift).await.ok()?;
            let bytes = if self.explain { wire_bytes(&sift, &reply) } else { 0 };
            (reply, bytes)
        };
        let Sifted { size, term_weight, complete, entered, kept } = reply?;
        self.sizes[word] = size;
        self.term_weights[word] = Some(term_weight);
        self.complete &= complete;
        if let Some(step) = self.steps.last_mut() {
            step.size = size;
            step.entered = step.entered || entered;
            step.bytes += bytes;
        }
        Some(kept)
    }

    async fn ids(&mut self, word: usize, prefilter: Prefilter) -> Option<Set> {
        match self.sift(word, prefilter, None).await? {
            Kept::Ids(ids) => Some(score::tidy(ids)),
            _ => None,
        }
    }

    /// Folded from the counting filter if the candidates are a list that is held here, and otherwise built.
    fn filter(&self, candidates: &[Scored], bits: usize) -> Bloom {
        let origin = self.origins.last().map(|&(word, _)| self.words[word]);
        let digest = fingerprints::digest(ids(candidates));
        let folded = origin.and_then(|word| self.node.lists.lock().get(word)?.filter(digest, bits));
        folded.unwrap_or_else(|| Bloom::of(ids(candidates), bits))
    }

    /// The candidates that have a word, with their scores for it.
    async fn intersect(&mut self, word: usize, candidates: &[Scored]) -> Option<Set> {
        self.begin_step(word);
        let pair = (self.words[self.origins.last()?.0], self.words[word]);
        let overlap = self.node.overlaps.lock().get(&pair).copied();
        let documents = self.node.popularity.lock().totals().documents;
        let mut size = self.estimates[word].unwrap_or(self.sizes[word].max(candidates.len() as u64));
        let mut size_max = Some(size.saturating_mul(SURPRISE).max(SURPRISE_SIZE_MIN));
        let having = loop {
            // Words that have not met are taken to be independent.
            let share = overlap.unwrap_or(if documents == 0 {
                0.0
            } else {
                (size as f64 / documents as f64).min(1.0)
            });
            let shared = (share * candidates.len() as f64).min(size as f64);
            let (method, bits) = prefilter::for_intersection(candidates.len(), size, shared);
            self.note_method(method, bits);
            let (prefilter, limit) = match method {
                Method::Forward => {
                    (Prefilter::Among(fingerprints::of(ids(candidates), fingerprints::FULL_BITS)), None)
                }
                Method::BloomAnd => (Prefilter::Passing(self.filter(candidates, bits).into_wire()), size_max),
                _ => (Prefilter::Whole, size_max),
            };
            match self.sift(word, prefilter, limit).await? {
                Kept::Reconsider { .. } if size_max.take().is_some() => size = self.sizes[word],
                Kept::Ids(list) => break score::select(score::tidy(list), candidates, true),
                // Reverse verification: a false positive has no candidate's fingerprint.
                Kept::Fingerprints(fingerprints, scores) if fingerprints.bits == fingerprints::FULL_BITS => {
                    let found = fingerprints::find(&fingerprints, candidates).zip(scores);
                    let scored = |((_, found), score): ((_, std::ops::Range<usize>), u64)| {
                        ids(&candidates[found]).map(move |id| Scored { id, score })
                    };
                    break score::tidy(found.flat_map(scored).collect());
                }
                Kept::Places(places) => {
                    let found = fingerprints::sums(places.iter().map(|place| place.0)).zip(&places);
                    let scored =
                        |(place, &(_, score))| Some(Scored { id: candidates.get(place as usize)?.id, score });
                    break score::tidy(found.filter_map(scored).collect());
                }
                _ => return None,
            }
        };
        let mut overlaps = self.node.overlaps.lock();
        if overlaps.len() == OVERLAPS_MAX {
            overlaps.pop_first();
        }
        overlaps.insert(pair, having.len() as f64 / candidates.len() as f64);
        Some(having)
    }

    /// A word's whole list, without sending again the ids that are `known`.
    async fn unite(&mut self, word: usize, known: &[Scored]) -> Option<Set> {
        self.begin_step(word);
        let is_here = self.holders[&word] == self.node.peers.id();
        let prefilter = if is_here { Prefilter::Whole } else { prefilter::whole_unless_shared(known) };
        let list = match self.sift(word, prefilter, None).await? {
            Kept::Ids(list) => score::tidy(list),
            Kept::Reconsider { shared } => {
                let bits = prefilter::for_union(known.len(), self.sizes[word], shared)?;
                self.note_method(Method::BloomOr, bits);
                let filter = self.filter(known, bits).into_wire();
                let Kept::Split { lacking, withheld, digest } =
                    self.sift(word, Prefilter::Lacking(filter), None).await?
                else {
                    return None;
                };
                match self.restore(word, known, withheld).await? {
                    withheld if fingerprints::digest(ids(&withheld)) == digest => {
                        score::union(score::tidy(lacking), withheld)
                    }
                    // A false positive had the fingerprint of a known id, or the list has just changed.
                    _ => self.ids(word, Prefilter::Whole).await?,
                }
            }
            _ => return None,
        };
        self.origins.push((word, list.clone()));
        Some(list)
    }

    /// The ids behind short fingerprints: the known one where there is just one, and otherwise the holder's.
    async fn restore(
        &mut self,
        word: usize,
        known: &[Scored],
        withheld: (Fingerprints, Vec<u64>),
    ) -> Option<Set> {
        let (short, scores) = withheld;
        let found: Vec<_> = fingerprints::find(&short, known).zip(scores).collect();
        let mut restored = Set::new();
        let mut unknown = Vec::new();
        for same_fingerprint in found.chunk_by(|a, b| a.0.0 == b.0.0) {
            match same_fingerprint {
                [((_, place), score)] if place.len() == 1 => {
                    restored.push(Scored { id: known[place.start].id, score: *score });
                }
                _ => unknown.push(same_fingerprint[0].0.0),
            }
        }
        if unknown.is_empty() {
            return Some(restored);
        }
        let wanted =
            Fingerprints { bits: short.bits, gaps: fingerprints::gaps(unknown.into_iter()).collect() };
        Some(score::union(restored, self.ids(word, Prefilter::Spelled(wanted)).await?))
    }

    /// Who stores the candidates. Lists travel without that, since only one page of them needs it.
    async fn owners(&self, candidates: &[Scored]) -> Option<Owners> {
        let mut left: Vec<_> = candidates.iter().zip(0u32..).collect();
        left.sort_unstable_by_key(|(candidate, _)| candidate.id);
        let mut owners: BTreeMap<NodeId, Vec<u32>> = BTreeMap::new();
        for (word, list) in &self.origins {
            let is_listed =
                |(item, _): &mut (&Scored, _)| list.binary_search_by_key(&item.id, |it| it.id).is_ok();
            let listed: Vec<_> = left.extract_if(.., is_listed).collect();
            if listed.is_empty() {
                continue;
            }
            let fingerprints =
                fingerprints::of(listed.iter().map(|(item, _)| item.id), fingerprints::FULL_BITS);
            let locate = Locate { word: self.words[*word], fingerprints };
            for (owner, places) in self.node.peers.call(self.holders[word], &locate).await.ok()?? {
                let places = places.into_iter().filter_map(|place| Some(listed.get(place as usize)?.1));
                owners.entry(owner).or_default().extend(places);
            }
        }
        Some(owners.into_iter().collect())
    }
}
