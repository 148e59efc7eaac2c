//! All the hits of one segment, found by reading its candidates in the order in which they are stored.
//!
//! A segment never changes, so neither does its scan. What does change is checked when the rows are used: marks,
//! expiry, removals and the window of time.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use netx_schemas::{
    NodeId,
    collections::has_labels,
    decode, encode,
    pull::{Cells, Order, Position},
};
use netx_store::{
    StoreError, UnlessDamaged,
    segment::{DOCUMENTS_MAX, Entry, IndexedDocument},
};
use netx_xpath::Undecided;

use super::{
    candidates::{divided, words_of},
    scoring::Scoring,
    verifier::{OVERRUNS_MAX, Verifier},
    view::{Part, View},
};

/// Far more than the groups of an answer may take.
const CELLS_BYTES_MAX: usize = 64 << 20;

/// With more candidates in a segment, it is quicker to test every place than to look up each one's.
const LOOKUPS_MAX: usize = 16;

/// One hit.
#[derive(Clone, Copy)]
pub(super) struct Row {
    /// In the tail, its position there.
    pub(super) place: u32,
    pub(super) rank: u16,
    /// Its place among the scan's distinct cells.
    pub(super) cells: u16,
    pub(super) published_us: u64,
    pub(super) ends_us: u64,
}

#[derive(Default)]
pub(super) struct Scan {
    /// In the order of the answer. Sort keys are not kept, so a row takes the same whatever its values.
    pub(super) rows: Vec<Row>,
    /// Encoded, one after another.
    cells: Vec<u8>,
    cells_ends: Vec<usize>,
    pub(super) publishers: BTreeSet<NodeId>,
    /// The documents that could not be judged. They matter only while they count.
    pub(super) unjudged: Vec<Row>,
    /// Whether damage or a limit has kept it from some documents.
    pub(super) undecided: bool,
}

/// What a scan is for.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub(super) enum Purpose {
    Ordering,
    /// It keeps the hits' cells.
    Counting,
    /// Its rows are the documents that cannot be judged.
    Doubting,
}

/// A scan that is under way.
struct Draft<'a> {
    verifier: &'a Verifier,
    purpose: Purpose,
    own: NodeId,
    scan: Scan,
    keyed: Vec<(Bytes, Row)>,
    distinct: HashMap<Bytes, u16>,
    overruns: usize,
}

impl<'a> Draft<'a> {
    fn new(verifier: &'a Verifier, purpose: Purpose, own: NodeId) -> Self {
        Self {
            verifier,
            purpose,
            own,
            scan: Scan::default(),
            keyed: Vec::new(),
            distinct: HashMap::new(),
            overruns: 0,
        }
    }

    /// A hit's sort key, its cells, and when it ends.
    fn judge(&self, entry: &Entry, is_collected: bool) -> Result<Option<(Bytes, Cells, u64)>, Undecided> {
        let Self { verifier, .. } = self;
        let origin = entry.origin(self.own);
        let criteria = &verifier.criteria;
        let counts = is_collected
            || entry.metadata.adopted_us.is_none()
                && has_labels(&entry.metadata.meta, &criteria.labels)
                && (criteria.from.is_empty() || criteria.from.contains(&origin.publisher));
        if !counts || !verifier.may_match(&entry.body) || !verifier.may_read(&entry.body, origin.number) {
            return Ok(None);
        }
        let context = verifier.context(origin.number);
        let document = verifier.parse(&entry.body, is_collected)?;
        let (key, cells) = match self.purpose {
            _ if !verifier.is_hit(&document, &context)? => return Ok(None),
            Purpose::Doubting => return verifier.cells(&document, &context).map(|_| None),
            Purpose::Counting => (Bytes::new(), verifier.cells(&document, &context)?),
            Purpose::Ordering if criteria.order == Order::Newest => {
                (Position::key_of_time(origin.number), Cells::new())
            }
            Purpose::Ordering => (verifier.key(&document, &context)?, Cells::new()),
        };
        let end_us = verifier.end_us(entry.metadata.links.stated_end_us, &document, &context)?;
        Ok(Some((key, cells, end_us.min(entry.ends_us()))))
    }

    /// False once too many documents have needed too much work, or the cells too much memory.
    fn add(&mut self, place: u32, rank: u16, entry: &Entry, is_collected: bool) -> bool {
        let row = self.judge(entry, is_collected).unwrap_or_else(|cause| {
            self.overruns += usize::from(cause == Undecided::Overrun);
            let published_us = entry.origin(self.own).number;
            self.scan.unjudged.push(Row { place, rank, cells: 0, published_us, ends_us: entry.ends_us() });
            (self.purpose == Purpose::Doubting).then(|| (Bytes::new(), Cells::new(), entry.ends_us()))
        });
        if let Some((key, cells, ends_us)) = row {
            let origin = entry.origin(self.own);
            self.scan.publishers.extend((!is_collected).then_some(origin.publisher));
            let cells = *self.distinct.entry(encode(&cells)).or_insert_with_key(|encoded| {
                self.scan.cells.extend_from_slice(encoded);
                self.scan.cells_ends.push(self.scan.cells.len());
                (self.scan.cells_ends.len() - 1) as u16
            });
            self.keyed.push((key, Row { place, rank, cells, published_us: origin.number, ends_us }));
        }
        let is_at_limit = self.overruns >= OVERRUNS_MAX || self.scan.cells.len() > CELLS_BYTES_MAX;
        self.scan.undecided |= is_at_limit;
        !is_at_limit
    }

    fn finish(mut self) -> Scan {
        self.keyed.sort_unstable_by(|(key, row), (other_key, other)| {
            Position::compare_keys(key, other_key).then(row.rank.cmp(&other.rank))
        });
        self.scan.cells.shrink_to_fit();
        let rows = self.keyed.iter().map(|&(_, row)| row).collect();
        Scan { rows, ..self.scan }
    }
}

/// The places of the documents that the indexes do not rule out.
fn candidates(part: &Part, verifier: &Verifier) -> Result<Vec<u32>, StoreError> {
    let segment = part.segment();
    let ranks = verifier.divisor.as_ref().map(|divisor| divided(segment, divisor)).transpose()?;
    let mut places = match (&verifier.keywords, &ranks) {
        (Some(query), _) => {
            Scoring::flat(query).in_segment(words_of(segment)?)?.into_iter().map(|(place, _)| place).collect()
        }
        (None, Some(ranks)) if ranks.iter().nth(LOOKUPS_MAX).is_none() => {
            let places = ranks.iter().map(|rank| Ok(segment.records.row(rank)?.1.into()));
            Vec::from_iter(places.collect::<Result<BTreeSet<u32>, StoreError>>()?)
        }
        (None, _) => Vec::from_iter(0..segment.records.count()?),
    };
    if let Some(ranks) = ranks {
        let rank = segment.records.ranks()?;
        places.retain(|&place| ranks.contains(rank(place)));
    }
    Ok(places)
}

impl Scan {
    /// It blocks, and gives up with None once it is no longer wanted.
    pub(super) fn of_part(
        part: &Part,
        verifier: &Verifier,
        purpose: Purpose,
        own: NodeId,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Self>, StoreError> {
        let records = &part.segment().records;
        let found = candidates(part, verifier).and_then(|places| Ok((places, records.ranks()?)));
        let Some((places, rank)) = found.unless_damaged()? else {
            return Ok(Some(Self { undecided: true, ..Self::default() }));
        };
        let mut draft = Draft::new(verifier, purpose, own);
        if verifier.keywords.is_some() && records.file().is_damaged() {
            // Its words may have been indexed since, without those of the damaged blocks.
            draft.scan.undecided = records.file().verify().unless_damaged()?.is_none();
        }
        for (read, entry) in records.entries_at(&places).enumerate() {
            if read % 16 == 0 && !is_wanted() {
                return Ok(None);
            }
            let Some((place, entry)) = entry.unless_damaged()? else {
                draft.scan.undecided = true;
                continue;
            };
            if !draft.add(place, rank(place) as u16, &entry, matches!(part, Part::Collected(..))) {
                break;
            }
        }
        Ok(Some(draft.finish()))
    }

    /// The same for a view's open documents, of which each scan has a segment's worth.
    pub(super) fn of_tail(view: &View, verifier: &Verifier, purpose: Purpose) -> Vec<Self> {
        let scoring = verifier.keywords.as_ref().map(Scoring::flat);
        let mut open = Vec::from_iter(view.tail.iter().zip(0..));
        open.retain(|(it, _)| {
            scoring.as_ref().is_none_or(|scoring| scoring.of_document(it.words()).is_some())
        });
        open.sort_unstable_by_key(|(document, _)| document.id);
        let scan = |open: &[(&Arc<IndexedDocument>, u32)]| {
            let mut draft = Draft::new(verifier, purpose, view.own);
            open.iter()
                .zip(0..=u16::MAX)
                .all(|(&(document, at), rank)| draft.add(at, rank, &document.entry, false));
            draft.finish()
        };
        open.chunks(DOCUMENTS_MAX).map(scan).collect()
    }

    /// How many distinct cells its rows have.
    pub(super) fn cells_count(&self) -> usize {
        self.cells_ends.len()
    }

    pub(super) fn encoded_cells(&self, at: usize) -> &[u8] {
        &self.cells[at.checked_sub(1).map_or(0, |before| self.cells_ends[before])..self.cells_ends[at]]
    }

    pub(super) fn cells(&self, at: usize) -> Result<Cells, StoreError> {
        Ok(decode(self.encoded_cells(at))?)
    }

    /// What it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.rows[..])
            + size_of_val(&self.unjudged[..])
            + self.cells.len()
            + size_of_val(&self.cells_ends[..])
    }
}
