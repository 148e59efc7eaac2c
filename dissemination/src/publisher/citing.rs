//! Publishing documents that cite others, or are cited.
//!
//! A correction that comes first cannot know who will get its original. So when that comes, the correction is published
//! again, for only those who are sent the original.

use std::collections::BTreeSet;

use netx_schemas::{
    DocumentId, NodeId,
    act::{Effect, Links},
    membership::Right,
};
use netx_signature::names;
use netx_store::{
    StoreError, Table, UnlessDamaged,
    documents::{Change, Mark, Retraction},
    keys::{counter, key},
    segment::{Entry, IndexedDocument, Metadata, parse_stored},
};
use netx_xpath::{Context, Document};
use tokio::task::yield_now;

use super::log::Log;
use crate::citations::{Citation, index};

/// How many corrections are repeated for one original, and how many documents one correction replaces by citing them.
const REPEATED_MAX: usize = 256;
const CITED_MAX: usize = 1024;

const INDEXED_AT_ONCE: usize = 256;

/// A stored document, with what it cites.
pub(super) struct Citing {
    id: DocumentId,
    entry: Entry,
    document: Document,
    citation: Citation,
}

impl Citing {
    pub(super) fn outdates(&self, original: &Citation) -> bool {
        self.citation.effect != Effect::Mentions && self.citation.cites(original)
    }
}

impl Log {
    fn is_of_organisation(&self, publisher: NodeId) -> bool {
        publisher == self.id || self.entitlements.are_colleagues(self.id, publisher)
    }

    /// None if it is a stranger's, or the rules now fail on it.
    fn citing(&self, id: DocumentId, entry: Entry) -> Option<Citing> {
        self.is_of_organisation(entry.origin(self.id).publisher).then_some(())?;
        let document = parse_stored(&entry.body).ok()?;
        let context = Context::at((entry.serial / 1000).cast_signed(), self.work_max);
        let citation = self.citation_rules.read(&document, &context).ok()?;
        Some(Citing { id, entry, document, citation })
    }

    fn latest(&self, change: &Change<'_>, id: DocumentId) -> Result<Option<Citing>, StoreError> {
        let mut entries = change.listed(id)?;
        entries.sort_by_key(|entry| entry.serial);
        Ok(entries.into_iter().rev().find_map(|entry| self.citing(id, entry)))
    }

    /// Makes a new document replace those that it cites.
    pub(super) fn resolve(
        &self,
        change: &Change<'_>,
        stored: &mut IndexedDocument,
        citation: &Citation,
    ) -> Result<(), StoreError> {
        let Metadata { replaces, links, .. } = &mut stored.entry.metadata;
        links.effect = citation.effect;
        links.stated_end_us = citation.stated_end_us;
        let originals = index::originals(&change.rows, citation)?;
        for &original in &originals[originals.len().saturating_sub(CITED_MAX)..] {
            if original != stored.id && !replaces.contains(&original) && self.can_correct(change, original)? {
                replaces.push(original);
                links.cited.push(original);
            }
        }
        Ok(())
    }

    /// The stored documents that cite one, directly or along a chain. Each comes after those that it cites.
    pub(super) fn corrections(
        &self,
        change: &Change<'_>,
        id: DocumentId,
        citation: &Citation,
    ) -> Result<Vec<Citing>, StoreError> {
        let mut first = index::corrections(&change.rows, citation)?;
        let mut visited = BTreeSet::new();
        let mut path: Vec<(Citing, Vec<DocumentId>)> = Vec::new();
        let mut finished = Vec::new();
        loop {
            match path.last_mut().map_or(&mut first, |(_, rest)| rest).pop() {
                Some(next) if next == id || visited.len() == REPEATED_MAX || !visited.insert(next) => {}
                Some(next) => {
                    if let Some(citing) = self.latest(change, next)? {
                        let rest = index::corrections(&change.rows, &citing.citation)?;
                        path.push((citing, rest));
                    }
                }
                None if path.is_empty() => break,
                None => finished.extend(path.pop().map(|(citing, _)| citing)),
            }
        }
        finished.reverse();
        Ok(finished)
    }

    /// Logs [`Self::corrections`] again, for those who are sent their original under the number `from` or a later one.
    pub(super) fn repeat(
        &mut self,
        change: &mut Change<'_>,
        original: (DocumentId, Citation),
        from: u64,
        corrections: Vec<Citing>,
    ) -> Result<(), StoreError> {
        let mut rest = corrections.into_iter();
        let mut earlier = vec![original];
        while let Some(Citing { id, entry, document, citation }) = rest.next() {
            let cited =
                Vec::from_iter(earlier.iter().filter(|(_, it)| citation.cites(it)).map(|&(id, _)| id));
            let entitlement = self.entitlements.of(self.id);
            if cited.is_empty() || entitlement.require_for(Right::Publish, &document, self.last).is_err() {
                continue;
            }
            let links = Links {
                cited: cited.clone(),
                effect: citation.effect,
                stated_end_us: citation.stated_end_us,
                is_outdated: rest.as_slice().iter().any(|later| later.outdates(&citation)),
                repeated_from: Some(from),
                adopted: Vec::new(),
            };
            let lifetime_us = entry.metadata.lifetime_us.map(|_| entry.ends_us().saturating_sub(self.last));
            let metadata = Metadata {
                origin: None,
                evidence: None,
                replaces: cited,
                lifetime_us,
                links,
                ..entry.metadata
            };
            let mut entry = Entry { metadata, ..entry };
            self.number(change, &mut entry, &mut Vec::new())?;
            let names = names(&document);
            let entry = self.add(change, IndexedDocument::new(id, entry, &document, false), document, &names);
            self.derived.push((entry, names));
            earlier.push((id, citation));
        }
        Ok(())
    }

    /// Repeats the corrections of one colleague's document that came here after them. False if there is none.
    pub(super) fn correct_late_original(&mut self) -> Result<bool, StoreError> {
        let Some((_, id)) = self.store.first_row::<DocumentId>(Table::LateOriginals, &[], &[])? else {
            return Ok(false);
        };
        self.append(|log, change, _| {
            change.rows.delete(Table::LateOriginals, key(id));
            if let Some(Citing { citation, .. }) = log.latest(change, id)? {
                let corrections = log.corrections(change, id, &citation)?;
                log.repeat(change, (id, citation), log.last + 1, corrections)?;
            }
            Ok(true)
        })
    }

    /// Indexes the stored documents, unless that has been done by the present rules. It marks, and sends nothing.
    pub(super) async fn index_citations(&self) -> Result<(), StoreError> {
        let hash = self.citation_rules.hash();
        if self.store.load(Table::Counters, counter::CITATION_RULES)? == Some(hash) {
            return Ok(());
        }
        let documents = &self.publications.documents;
        let snapshot = documents.snapshot();
        for sealed in &snapshot.segments {
            let Some(mut entries) = sealed.segment.records.readable().unless_damaged()? else { continue };
            loop {
                let some = entries.by_ref().take(INDEXED_AT_ONCE).collect::<Result<Vec<_>, _>>()?;
                if some.is_empty() {
                    break;
                }
                documents.change(|change| some.into_iter().try_for_each(|(_, it)| self.index(change, it)))?;
                yield_now().await;
            }
        }
        documents.change(|change| {
            change.rows.put(Table::Counters, counter::CITATION_RULES, &hash);
            snapshot.tail.iter().try_for_each(|document| self.index(change, document.entry.clone()))
        })
    }

    fn index(&self, change: &mut Change<'_>, entry: Entry) -> Result<(), StoreError> {
        let is_hidden = self.publications.documents.mark(&entry)? >= Some(Mark::Replaced);
        let Some(citing) = self.citing(DocumentId::of(&entry.body), entry) else { return Ok(()) };
        let Citing { id, entry, citation, .. } = &citing;
        let mut outdated = Vec::new();
        if citation.effect != Effect::Mentions && !is_hidden {
            outdated = index::originals(&change.rows, citation)?;
            // What it cites by its own key may be a later update.
            outdated.retain(|original| original != id && !citation.cites(citation));
        }
        if self.corrections(change, *id, citation)?.iter().any(|it| it.outdates(citation)) {
            outdated.push(*id);
        }
        for id in outdated {
            change.retract(Retraction {
                id,
                publisher: self.id,
                before: u64::MAX,
                mark: Mark::Superseded,
            })?;
        }
        index::add(&mut change.rows, *id, entry, citation)
    }
}
