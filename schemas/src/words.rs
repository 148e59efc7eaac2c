//! Keyword search: what publishers tell the holders of posting lists, and how lists are combined.

pub use netx_xpath::words::Word;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, NodeId};

/// That a document has a word. An id names its bytes, so this never becomes false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Posting {
    /// The document.
    pub id: DocumentId,
    /// How often it has the word.
    pub count: u32,
    /// How many words it has in all.
    pub length: u32,
}

/// The size of some documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// Its documents.
    pub documents: u64,
    /// The sum of their lengths.
    pub words: u64,
}

impl Totals {
    /// Adds another's.
    pub fn absorb(&mut self, other: Self) {
        self.documents = self.documents.saturating_add(other.documents);
        self.words = self.words.saturating_add(other.words);
    }
}

/// What BM25 needs to know of the overlay to score one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TermWeight {
    /// The inverse document frequency, in units of score.
    pub weight: u32,
    /// The mean length of a document.
    pub mean_length: u32,
}

/// A document's place in a ranking. The better is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scored {
    /// The document.
    pub id: DocumentId,
    /// A whole number, so that sums agree in whatever order they are taken.
    pub score: u64,
}

impl Scored {
    /// The score that stands for 1.
    pub const UNIT: f64 = 65_536.0;
}

impl Ord for Scored {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (other.score, self.id).cmp(&(self.score, other.id))
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// How a publisher stands with one holder.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IndexStatus {
    /// Changes when the publisher forgets what the holder watches, as it does on restarting.
    pub epoch: u32,
    /// The size of its index.
    pub totals: Totals,
    /// Whether it has documents of which the holder may not have been told.
    pub is_behind: bool,
}

/// Asks a publisher for its postings of a word, and to post every change to them from now on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// The word.
    pub word: Word,
    /// The holder's number for its list, which it never uses again.
    pub list: u64,
}

/// A publisher's part of a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartialList {
    /// How the publisher stands.
    pub status: IndexStatus,
    /// None if they are too many to list, or the publisher can watch no more words.
    pub postings: Option<Vec<Posting>>,
}

/// Asks a publisher to post all that it owes, and then to say how it stands.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Audit;

/// A change to a list.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change {
    /// The publisher now lists this document.
    Added(Posting),
    /// It no longer does.
    Removed(DocumentId),
}

/// A publisher's news for a holder; with no changes, a greeting. The reply names the lists that have ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Post {
    /// How the publisher stands.
    pub status: IndexStatus,
    /// Grows with each post, so that a late copy is known.
    pub sequence: u64,
    /// In order, each with the number of its list.
    pub changes: Vec<(u64, Change)>,
}

/// The leading bits of some ids in order, each as its distance from the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprints {
    /// How many bits.
    pub bits: u8,
    /// The distances.
    pub gaps: Vec<u64>,
}

/// The bits of a Bloom filter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterBits(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// Which part of a list is wanted, and in what form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Prefilter {
    /// All of it, as [`Kept::Ids`].
    Whole,
    /// The same, unless a sample of the asker's ids shows that [`Prefilter::Lacking`] would be cheaper.
    WholeUnlessShared {
        /// The sample.
        sample: Fingerprints,
        /// How many ids it stands for.
        size: u64,
    },
    /// Those with these fingerprints, as [`Kept::Places`].
    Among(Fingerprints),
    /// Those with these fingerprints, as [`Kept::Ids`].
    Spelled(Fingerprints),
    /// Those that pass a filter, as [`Kept::Fingerprints`].
    Passing(FilterBits),
    /// Those that do not, as [`Kept::Split`].
    Lacking(FilterBits),
}

/// Asks the holder of a word for a part of its list. There is no reply if the word cannot be listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sift {
    /// The word.
    pub word: Word,
    /// How to score it, if that is settled.
    pub term_weight: Option<TermWeight>,
    /// Past this size of the list, the asker would rather choose another prefilter.
    pub size_max: Option<u64>,
    /// What is wanted.
    pub prefilter: Prefilter,
}

/// What a prefilter kept. Each number beside a document is its score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kept {
    /// Whole ids, in order.
    Ids(Vec<Scored>),
    /// Places among the asker's fingerprints, each as its distance from the one before.
    Places(Vec<(u64, u64)>),
    /// Fingerprints, and a score for each.
    Fingerprints(Fingerprints, Vec<u64>),
    /// What a filter lacks, and enough of the rest to find its false positives.
    Split {
        /// Those that the filter lacks, in order.
        lacking: Vec<Scored>,
        /// Short fingerprints of those that it has, and a score for each.
        withheld: (Fingerprints, Vec<u64>),
        /// A digest of the withheld ids.
        digest: u64,
    },
    /// Nothing: another prefilter is cheaper.
    Reconsider {
        /// About how many of the asker's ids are in the list, if it sent a sample.
        shared: u64,
    },
}

/// A holder's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sifted {
    /// The documents in the whole list.
    pub size: u64,
    /// How they were scored.
    pub term_weight: TermWeight,
    /// Whether every publisher's part is in it.
    pub complete: bool,
    /// Whether the word entered the index for this request.
    pub entered: bool,
    /// What was asked for.
    pub kept: Kept,
}

/// Asks the holder of a word who stores some documents of its list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Locate {
    /// The word.
    pub word: Word,
    /// The documents.
    pub fingerprints: Fingerprints,
}

/// Nodes, each with the places in some list of the documents that it stores.
pub type Owners = Vec<(NodeId, Vec<u32>)>;

/// A page of the ranking for a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageRequest {
    /// The query.
    pub query: String,
    /// For each of its words, the term weight that earlier pages used.
    pub term_weights: Vec<Option<TermWeight>>,
    /// Where the last page ended.
    pub after: Option<Scored>,
    /// How many candidates are wanted.
    pub count: u32,
}

/// Asks the holder of one word to combine a query's lists. There is no reply if one cannot be listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lead {
    /// What is wanted.
    pub page_request: PageRequest,
    /// The place in the query's words of the one that the receiver holds.
    pub first: u32,
    /// Whether to report the steps.
    pub explain: bool,
}

/// The documents that have the words which a query needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ranking {
    /// Best first.
    pub candidates: Vec<Scored>,
    /// Who stores them.
    pub owners: Owners,
    /// Whether more follow.
    pub more: bool,
    /// How many there are on all pages.
    pub total: u64,
    /// False if some may be missing.
    pub complete: bool,
    /// The term weights of the words, as far as they are settled.
    pub term_weights: Vec<Option<TermWeight>>,
    /// How it was found.
    pub steps: Vec<Step>,
}

/// How a word's list met the candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The list was taken whole.
    Whole,
    /// The candidates were forwarded to it.
    Forward,
    /// It returned what passed a filter of the candidates.
    BloomAnd,
    /// It returned what a filter of the candidates lacked.
    BloomOr,
    /// No list was used: every publisher was asked.
    Everyone,
}

/// One word's part in a search.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Its place in the query's words.
    pub word: u32,
    /// Who holds its list, or who asked everyone.
    pub holder: NodeId,
    /// What was done.
    pub method: Method,
    /// Its number of documents, by gossip.
    pub estimate: Option<u64>,
    /// Its number of documents, by its list.
    pub size: u64,
    /// Whether it entered the index for this search.
    pub entered: bool,
    /// The size of the filter sent, if any.
    pub filter_bits: u64,
    /// The requests and replies between nodes.
    pub bytes: u64,
}

/// Asks for a node's synopsis, unless it is older or the same.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gossip {
    /// The asker's epoch.
    pub epoch: u64,
    /// A hash of the asker's synopsis.
    pub digest: u64,
}

/// Sketches of how many documents the overlay has, and how many have each of the commonest words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synopsis {
    /// Counting starts afresh in each.
    pub epoch: u64,
    /// The registers that count documents.
    #[serde(with = "serde_bytes")]
    pub documents: [u8; 256],
    /// The registers that sum their lengths.
    #[serde(with = "serde_bytes")]
    pub lengths: [u8; 256],
    /// Four bytes of each word with its registers, in order.
    pub words: Vec<([u8; 4], [u8; 16])>,
}
