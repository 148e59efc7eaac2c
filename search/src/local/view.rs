//! The documents that one request is about, as they were when it came.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId, Principal, Signed,
    collections::{Labels, SegmentId, has_labels},
    delivery::{Publication, Readers},
    pull::{Among, Criteria, Position, Provenance, Window},
};
use netx_signature::Divisor;
use netx_store::{
    DocumentStore, StoreError, UnlessDamaged,
    documents::{Kind, Mark, Sealed, Visibility},
    segment::{DOCUMENTS_MAX, Entry, IndexedDocument, Segment},
};

use crate::collections::Held;

/// A segment of either kind.
#[derive(Clone)]
pub(super) enum Part {
    Published(Arc<Sealed>),
    Collected(SegmentId, Arc<Held>),
}

impl Part {
    pub(super) fn segment(&self) -> &Segment {
        match self {
            Self::Published(sealed) => &sealed.segment,
            Self::Collected(_, held) => &held.segment,
        }
    }

    /// None of its documents was published before the first time, or after the second.
    pub(super) fn times_us(&self) -> (u64, u64) {
        match self {
            Self::Published(it) if it.info.group.kind == Kind::Own => {
                (it.info.first_serial, it.info.last_serial)
            }
            Self::Published(_) => (0, u64::MAX),
            Self::Collected(_, it) => {
                (it.manifest.added_us.saturating_sub(DOCUMENTS_MAX as u64), it.manifest.added_us)
            }
        }
    }

    /// Divides its LCMs. The asker has divided those of a collection's segment.
    pub(super) fn may_match(&self, divisor: &Divisor) -> bool {
        let Self::Published(sealed) = self else { return true };
        sealed.info.coverage.summary.may_match(divisor, &sealed.info.coverage.values)
    }
}

/// Where an entry is in a view.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Sealed { part: usize, place: u16 },
    Tail(usize),
}

/// A document that may be a hit.
pub(crate) struct Candidate {
    pub(crate) position: Position,
    pub(crate) body: Bytes,
    /// When it was last published or added.
    pub(crate) published_us: u64,
    /// When its publisher read that it ends.
    pub(crate) stated_end_us: Option<u64>,
    /// With the name of its file, once for its publications and once for each segment of a collection. There is none if
    /// it is hidden.
    pub(crate) provenances: Vec<(Provenance, Option<String>)>,
    /// The publications of it that were kept as evidence.
    pub(crate) publications: Vec<Signed<Publication>>,
}

pub(super) struct View {
    pub(super) documents: Arc<DocumentStore>,
    pub(super) own: NodeId,
    reader: Principal,
    /// The only publishers that count, if any are named.
    from: BTreeSet<NodeId>,
    /// What a publication must be labelled with.
    labels: Labels,
    /// The only publications that count.
    pub(super) window: Window,
    /// This mark, or a stronger one, leaves a document out.
    pub(super) hiding: Mark,
    pub(super) parts: Vec<Part>,
    pub(super) tail: Vec<Arc<IndexedDocument>>,
    has_met_damage: AtomicBool,
}

impl View {
    /// One with no documents yet.
    pub(super) fn new(documents: Arc<DocumentStore>, own: NodeId, reader: Principal) -> Self {
        Self {
            documents,
            own,
            reader,
            from: BTreeSet::new(),
            labels: Labels::new(),
            window: Window::default(),
            hiding: Mark::Replaced,
            parts: Vec::new(),
            tail: Vec::new(),
            has_met_damage: false.into(),
        }
    }

    pub(super) fn add_collected(&mut self, segments: Vec<(SegmentId, Arc<Held>)>) {
        self.parts.extend(segments.into_iter().map(|(id, held)| Part::Collected(id, held)));
    }

    pub(super) fn add_published(&mut self, among: &Among) {
        let is_wanted =
            |readers: &Readers| *among != if readers.is_public() { Among::Private } else { Among::Public };
        let snapshot = self.documents.snapshot();
        let is_readable = |readers: &Readers| {
            is_wanted(readers) && (readers.admits(self.reader) || self.reader.node == self.own)
        };
        let segments = snapshot.segments.into_iter().filter(|sealed| is_readable(&sealed.info.group.readers));
        self.parts.extend(segments.map(Part::Published));
        self.tail = snapshot.tail;
        self.tail
            .retain(|it| is_wanted(&it.entry.metadata.to) && self.documents.is_for(&it.entry, self.reader));
    }

    /// Leaves out what cannot meet some criteria, as far as memory tells.
    pub(super) fn narrow(&mut self, criteria: &Criteria, divisor: Option<&Divisor>) {
        self.from = criteria.from.clone();
        self.labels = criteria.labels.clone();
        self.hiding = if criteria.current { Mark::Superseded } else { Mark::Replaced };
        self.parts.retain(|part| divisor.is_none_or(|divisor| part.may_match(divisor)));
        self.tail.retain(|document| divisor.is_none_or(|divisor| divisor.admits(&document.index)));
        self.restrict(criteria.window);
    }

    fn restrict(&mut self, window: Window) {
        self.window = window;
        self.parts.retain(|part| {
            let (first_us, last_us) = part.times_us();
            window.meets(first_us, last_us)
        });
        self.tail.retain(|document| window.has(document.entry.origin(self.own).number));
    }

    /// Keeps to the latest publications up to a time, which lie in about so many segments. If that leaves out earlier
    /// ones, it returns the time of the first that it keeps.
    pub(super) fn keep_newest(&mut self, last_us: u64, segments: usize) -> Option<u64> {
        self.restrict(self.window.through(last_us));
        let mut ends =
            Vec::from_iter(self.parts.iter().map(|part| part.times_us().1).filter(|&end| end < last_us));
        ends.sort_unstable();
        let since_us = ends.iter().rev().nth(segments)? + 1;
        self.restrict(Window { since_us, ..self.window });
        Some(since_us)
    }

    /// Whether no document can be in it twice, as none is in one collection.
    pub(super) fn is_distinct(&self) -> bool {
        let collections = self.parts.iter().map(|part| match part {
            Part::Collected(_, held) => Some((held.owner, &held.manifest.collection)),
            Part::Published(_) => None,
        });
        self.tail.is_empty() && collections.collect::<Option<BTreeSet<_>>>().is_some_and(|all| all.len() <= 1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.tail.is_empty()
    }

    pub(super) fn has_published(&self) -> bool {
        !self.tail.is_empty() || matches!(self.parts.first(), Some(Part::Published(_)))
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.parts.iter().map(Part::segment)
    }

    /// Passes over what is damaged, which makes the answer incomplete.
    pub(super) fn readable<T>(&self, read: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
        let read = read.unless_damaged()?;
        if read.is_none() {
            self.has_met_damage.store(true, Relaxed);
        }
        Ok(read)
    }

    /// Whether anything has been passed over.
    pub(super) fn has_met_damage(&self) -> bool {
        self.has_met_damage.load(Relaxed)
    }

    /// Every entry with an id.
    pub(super) fn locate(&self, id: DocumentId) -> Result<Vec<Location>, StoreError> {
        let mut locations = Vec::new();
        for (part, Segment { records, .. }) in self.segments().enumerate() {
            for rank in self.readable(records.ranks_of(id))?.unwrap_or_default() {
                let row = self.readable(records.row(rank))?;
                let location = row.map(|(_, place)| Location::Sealed { part, place });
                locations.extend(location.filter(|&location| !self.is_removed(location)));
            }
        }
        let open = self.tail.iter().enumerate().filter(|(_, document)| document.id == id);
        locations.extend(open.map(|(at, _)| Location::Tail(at)));
        Ok(locations)
    }

    /// A document's bytes. It is an error if damage may be hiding them.
    pub(super) fn bytes(&self, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        for location in self.locate(id)? {
            if let Some(entry) = self.readable(self.entry(location))? {
                return Ok(Some(entry.body));
            }
        }
        if self.has_met_damage() { Err(StoreError::Lost) } else { Ok(None) }
    }

    fn collected(&self, location: Location) -> Option<(SegmentId, &Held, u16)> {
        let Location::Sealed { part, place } = location else { return None };
        let Part::Collected(id, held) = &self.parts[part] else { return None };
        Some((*id, held, place))
    }

    fn is_removed(&self, location: Location) -> bool {
        self.collected(location).is_some_and(|(_, held, place)| held.manifest.removed.has(place))
    }

    pub(super) fn entry(&self, location: Location) -> Result<Entry, StoreError> {
        match location {
            Location::Sealed { part, place } => self.parts[part].segment().records.entry(place),
            Location::Tail(at) => Ok(self.tail[at].entry.clone()),
        }
    }

    /// Whether a published entry has neither ended nor been hidden.
    pub(super) fn lists(&self, entry: &Entry) -> Result<bool, StoreError> {
        Ok(self.documents.visibility(entry)? == Some(Visibility::Listed)
            && (self.hiding > Mark::Superseded || self.documents.mark(entry)?.is_none()))
    }

    /// Makes one candidate of a document's entries, less those that have ended, are marked or do not count.
    pub(super) fn read(&self, position: Position, locations: Vec<Location>) -> Result<Candidate, StoreError> {
        let mut candidate = Candidate {
            position,
            body: Bytes::new(),
            published_us: 0,
            stated_end_us: None,
            provenances: Vec::new(),
            publications: Vec::new(),
        };
        let mut publishers = BTreeSet::new();
        let mut latest = None;
        for location in locations.into_iter().filter(|&location| !self.is_removed(location)) {
            let Some(entry) = self.readable(self.entry(location))? else { continue };
            candidate.body = entry.body.clone();
            let origin = entry.origin(self.own);
            if !self.window.has(origin.number) {
                continue;
            }
            if let Some((id, ..)) = self.collected(location) {
                candidate.published_us = candidate.published_us.max(origin.number);
                candidate.provenances.push((Provenance::Collected(id), entry.metadata.source));
            } else if self.lists(&entry)? {
                if !has_labels(&entry.metadata.meta, &self.labels)
                    || !self.from.is_empty() && !self.from.contains(&origin.publisher)
                {
                    continue;
                }
                candidate.publications.extend(entry.metadata.evidence.as_deref().cloned());
                publishers.insert(origin.publisher);
                if origin.number >= candidate.published_us {
                    candidate.published_us = origin.number;
                    candidate.stated_end_us = entry.metadata.links.stated_end_us;
                    latest = Some(entry.metadata);
                }
            }
        }
        let publishers = Vec::from_iter(publishers);
        candidate
            .provenances
            .extend(latest.map(|it| (Provenance::Published { publishers, meta: it.meta }, it.source)));
        Ok(candidate)
    }
}
