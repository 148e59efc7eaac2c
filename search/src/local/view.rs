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
    collections::SegmentId,
    delivery::{Publication, Readers},
    pull::{Among, Provenance},
    words::Scored,
};
use netx_signature::Divisor;
use netx_store::{
    DocumentStore, StoreError, UnlessDamaged,
    documents::{Sealed, Visibility},
    segment::{Entry, IndexedDocument, Segment},
};

use crate::collections::Held;

/// A segment of either kind.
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
    pub(crate) scored: Scored,
    pub(crate) body: Bytes,
    /// When it was last published or added.
    pub(crate) published_us: u64,
    /// With the name of its file, once for its publications and once for each segment of a collection. There is none if
    /// it is hidden.
    pub(crate) provenances: Vec<(Provenance, Option<String>)>,
    /// The publications of it that were kept as evidence.
    pub(crate) publications: Vec<Signed<Publication>>,
}

pub(super) struct View {
    documents: Arc<DocumentStore>,
    own: NodeId,
    reader: Principal,
    /// The only publishers that count, if any are named.
    pub(super) from: BTreeSet<NodeId>,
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
                locations.extend(row.map(|(_, place)| Location::Sealed { part, place }));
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

    fn entry(&self, location: Location) -> Result<Entry, StoreError> {
        match location {
            Location::Sealed { part, place } => self.parts[part].segment().records.entry(place),
            Location::Tail(at) => Ok(self.tail[at].entry.clone()),
        }
    }

    /// Makes one candidate of a document's entries, less those that have ended or are marked.
    pub(super) fn read(&self, scored: Scored, locations: Vec<Location>) -> Result<Candidate, StoreError> {
        let mut candidate = Candidate {
            scored,
            body: Bytes::new(),
            published_us: 0,
            provenances: Vec::new(),
            publications: Vec::new(),
        };
        let mut publishers = BTreeSet::new();
        let mut latest = None;
        for location in locations {
            let Some(entry) = self.readable(self.entry(location))? else { continue };
            candidate.body = entry.body.clone();
            if let Location::Sealed { part, .. } = location
                && let Part::Collected(id, held) = &self.parts[part]
            {
                candidate.published_us = candidate.published_us.max(held.manifest.added_us);
                candidate.provenances.push((Provenance::Collected(*id), entry.metadata.source));
            } else if self.documents.visibility(&entry)? == Some(Visibility::Listed) {
                let origin = entry.origin(self.own);
                if !self.from.is_empty() && !self.from.contains(&origin.publisher) {
                    continue;
                }
                candidate.publications.extend(entry.metadata.evidence.as_deref().cloned());
                publishers.insert(origin.publisher);
                if origin.number >= candidate.published_us {
                    candidate.published_us = origin.number;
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
