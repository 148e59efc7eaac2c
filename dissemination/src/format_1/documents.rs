//! Documents, which were kept by id, into segments, which are in the order of serials.
//!
//! This node's publications come first, under their numbers. One that has ended but can still be corrected goes in as
//! a stand-in that has expired, which sealing turns into a tombstone. Kept documents follow, under new serials.

use bytes::Bytes;
use netx_schemas::{DocumentId, NodeId, Signed, decode, delivery::Publication};
use netx_signature::Name;
use netx_store::{
    Batch, PageCache, StoreError, Table,
    documents::{Change, DocumentStore, Mark},
    format_1::OldTable,
    keys::{key, leading_number},
    segment::{Entry, IndexedDocument, Metadata, Origin},
};
use serde::{Deserialize, Serialize};

use super::{
    migration::{BATCH_BYTES, Migration, id_at},
    rows::{self, Reference, References},
};
use crate::{
    audiences::{Audience, Audiences},
    expiry::Expiry,
    publisher::Use,
};

const STAND_IN: Bytes = Bytes::from_static(b"<ended/>");

/// What a document adds to a transaction besides its body.
const OVERHEAD_BYTES: usize = 512;

/// A row of [`Table::Scratch`], by number.
#[derive(Serialize, Deserialize)]
enum Own {
    Logged,
    /// No later than this time.
    Ended(DocumentId, u64),
}

pub(super) fn convert(migration: &Migration<'_>) -> Result<(), StoreError> {
    let &Migration { id, new, sealing, retention_us, .. } = migration;
    let documents =
        DocumentStore::open(id, new.clone(), migration.clock(), PageCache::default(), sealing, retention_us)?;
    let converter = Converter { migration, documents };
    converter.list_own()?;
    let last_end_us = converter.convert_own()?;
    converter.convert_kept()?;
    converter.seal(true)?;
    // Which documents had a name was not kept, so each name lasts as long as any document.
    let until_us = last_end_us.saturating_add(retention_us);
    migration.convert(Table::Names, |row, value, batch| {
        let (name, first): (Name, u64) = decode(&value)?;
        batch.put(Table::Names, row, &(name, Use { first, until_us }));
        // Format 1 filed no profile under it.
        batch.put(Table::Names, key(Name::WORD.0), &(Name::WORD, Use { first: 0, until_us }));
        Ok(())
    })
}

struct Converter<'m, 'a> {
    migration: &'m Migration<'a>,
    documents: DocumentStore,
}

impl Converter<'_, '_> {
    fn seal(&self, is_forced: bool) -> Result<(), StoreError> {
        while (is_forced || self.documents.is_tail_full())
            && let Some(job) = self.documents.next_seal(true)?
        {
            self.documents.apply(job.run()?, |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// Sorts this node's publications by number, those that have left only traces among them.
    fn list_own(&self) -> Result<(), StoreError> {
        let migration = self.migration;
        migration.convert(Table::Audiences, |key, _, batch| {
            let id = DocumentId(id_at(&key, 0)?);
            let number = leading_number(&key[id.0.len()..]);
            batch.put(Table::Scratch, number.to_be_bytes(), &Own::Ended(id, migration.now_us));
            Ok(())
        })?;
        migration.convert(OldTable::LOG, |key, _, batch| {
            batch.put(Table::Scratch, key, &Own::Logged);
            Ok(())
        })?;
        // One that was sent to nobody has left no number, so it gets a free one from about when it ended.
        let mut last = 0;
        migration.convert(Table::Expiries, |row, value, batch| {
            let rows::Expiry::Audience(id) = decode(&value)? else { return Ok(()) };
            if migration.old.rows(Table::Audiences.into(), &id.0).next().transpose()?.is_none() {
                let ended_us =
                    leading_number(&row).saturating_sub(migration.retention_us).min(migration.now_us);
                last = ended_us.max(last + 1);
                while migration.new.get(Table::Scratch, &key(last))?.is_some() {
                    last += 1;
                }
                batch.put(Table::Scratch, key(last), &Own::Ended(id, ended_us));
            }
            Ok(())
        })
    }

    /// Returns when the last of them ends.
    fn convert_own(&self) -> Result<u64, StoreError> {
        let mut last_end_us = self.migration.now_us;
        let mut listed = self.migration.new.rows::<Own>(Table::Scratch, &[], &[]).peekable();
        while let Some(Ok((first, _))) = listed.peek() {
            let pass = leading_number(first);
            self.documents.change(|change| {
                let mut audiences = Audiences::default();
                let mut batch = Batch::default();
                let mut bytes = 0;
                while bytes < BATCH_BYTES
                    && let Some((row, own)) = listed.next().transpose()?
                {
                    let number = leading_number(&row);
                    batch.delete(Table::Scratch, row);
                    bytes += OVERHEAD_BYTES;
                    let Some((id, entry)) = self.own_entry(change, number, own)? else { continue };
                    bytes += entry.body.len();
                    last_end_us = last_end_us.max(entry.ends_us());
                    change.add(IndexedDocument::of_stored(id, entry, false)?);
                    self.convert_routes(id, number, &mut audiences, &mut batch)?;
                }
                audiences.write(pass, &mut batch);
                change.rows.extend(batch);
                Ok(())
            })?;
            self.seal(false)?;
        }
        listed.next().transpose().map(|_| last_end_us)
    }

    /// None for a withdrawal, which is a row of its own.
    fn own_entry(
        &self,
        change: &mut Change<'_>,
        number: u64,
        own: Own,
    ) -> Result<Option<(DocumentId, Entry)>, StoreError> {
        let migration = self.migration;
        if let Own::Ended(id, ended_us) = own {
            return Ok(Some((id, self.stand_in(change, number, ended_us))));
        }
        migration.step();
        let Some(signed) = migration.load::<Signed<Publication>>(OldTable::LOG, &key(number))? else {
            return Ok(None);
        };
        let Publication { id, act, meta, source, expires_us, replaces, tree, to, .. } = signed.content;
        if act.withdraws {
            change.rows.put(Table::Withdrawals, key(number), &(id, act.links));
            Expiry::Withdrawal(number)
                .schedule(&mut change.rows, number.saturating_add(migration.retention_us));
            return Ok(None);
        }
        let references = migration.load::<References>(OldTable::REFERENCES, &id.0)?.map(|it| it.all);
        let reference =
            references.into_iter().flatten().find(|it| it.publisher == migration.id && it.to == to);
        let Some((reference, body)) = reference.zip(migration.load(OldTable::DOCUMENTS, &id.0)?) else {
            return Ok(Some((id, self.stand_in(change, number, migration.now_us))));
        };
        if reference.is_replaced || expires_us.unwrap_or(u64::MAX) > reference.shown_until_us {
            change.rows.put(Table::Marks, key(number), &Mark::Replaced);
        }
        let lifetime_us = expires_us.map(|end_us| end_us.saturating_sub(number));
        let metadata = Metadata { lifetime_us, meta, source, replaces, tree, to, ..Metadata::default() };
        Ok(Some((id, Entry { serial: number, metadata, body })))
    }

    fn stand_in(&self, change: &mut Change<'_>, serial: u64, ended_us: u64) -> Entry {
        if serial > self.migration.now_us {
            // The clock has gone back, so by that alone it would not have ended.
            change.rows.put(Table::Marks, key(serial), &Mark::Withdrawn);
        }
        let metadata = Metadata { lifetime_us: Some(ended_us.saturating_sub(serial)), ..Metadata::default() };
        Entry { serial, metadata, body: STAND_IN }
    }

    /// Whom a publication was sent to, and down which trees.
    fn convert_routes(
        &self,
        id: DocumentId,
        number: u64,
        audiences: &mut Audiences,
        batch: &mut Batch,
    ) -> Result<(), StoreError> {
        let prefix = key(id).and(number);
        for row in self.migration.rows::<Audience>(Table::Audiences.into(), &prefix) {
            row?.1.into_iter().for_each(|(node, subscriptions)| audiences.add(number, node, subscriptions));
        }
        for row in self.migration.old.rows(Table::Trees.into(), &prefix) {
            let (row, edges) = row?;
            let forwarder = NodeId(id_at(&row, prefix.len())?);
            batch.changes.push((Table::Trees, key(number).and(forwarder).into(), Some(edges)));
        }
        Ok(())
    }

    fn convert_kept(&self) -> Result<(), StoreError> {
        let migration = self.migration;
        let mut all = migration.rows::<References>(OldTable::REFERENCES, &[]).peekable();
        while all.peek().is_some() {
            self.documents.change(|change| {
                let mut bytes = 0;
                while bytes < BATCH_BYTES
                    && let Some((row, references)) = all.next().transpose()?
                {
                    let id = DocumentId(id_at(&row, 0)?);
                    let is_kept =
                        |it: &&Reference| it.publisher != migration.id && it.ends_us > migration.now_us;
                    for reference in references.all.iter().filter(is_kept) {
                        let Some(body) = migration.load::<Bytes>(OldTable::DOCUMENTS, &id.0)? else {
                            continue;
                        };
                        bytes += OVERHEAD_BYTES + body.len();
                        keep(change, id, reference, &body)?;
                    }
                    migration.step();
                }
                Ok(())
            })?;
            self.seal(false)?;
        }
        Ok(())
    }
}

/// A document that stays after it is no longer shown needs an entry for each of the two spans.
fn keep(
    change: &mut Change<'_>,
    id: DocumentId,
    reference: &Reference,
    body: &Bytes,
) -> Result<(), StoreError> {
    let &Reference { publisher, number, ends_us, shown_until_us, is_replaced, .. } = reference;
    let hidden = (is_replaced || shown_until_us < ends_us).then_some((ends_us, Some(Mark::Replaced)));
    let shown = (!is_replaced).then_some((shown_until_us, None));
    for (ends_us, mark) in hidden.into_iter().chain(shown) {
        let serial = change.next_serial();
        if let Some(mark) = mark {
            change.rows.put(Table::Marks, key(serial), &mark);
        }
        let metadata = Metadata {
            origin: Some(Origin { publisher, number }),
            lifetime_us: (ends_us != u64::MAX).then(|| ends_us.saturating_sub(serial)),
            meta: reference.meta.clone(),
            source: reference.source.clone(),
            to: reference.to.clone(),
            ..Metadata::default()
        };
        change.add(IndexedDocument::of_stored(id, Entry { serial, metadata, body: body.clone() }, false)?);
    }
    Ok(())
}
