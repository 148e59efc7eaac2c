//! Making the log whole again, from the events and the documents that a repair could read.
//!
//! An event whose document is lost becomes a gap. All that is worked out from events is then worked out anew, so a
//! publication that is missing is no longer taken for a repeat when its publisher sends it again.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use netx_schemas::{
    DocumentId,
    delivery::{GapReason, SubscriptionId},
};
use netx_store::{
    Batch, BlockWriter, Item, Items, PageWriter, Salvage, StoreError, StoredFile, Table, Transaction,
    keys::{all_rows, counter, key, leading_number, trailing_number},
};

use super::{
    BroadcastRow, Chunk, Received, StoredEvent, StoredKind,
    files::FileInfo,
    references::Reference,
    seen::{self, Seen},
    tail,
};
use crate::subscriber::{Progress, chores::Chore};

/// The tables that must agree with each other.
pub(crate) const TABLES: [Table; 10] = [
    Table::Broadcasts,
    Table::Events,
    Table::Received,
    Table::ReceivedFiles,
    Table::References,
    Table::Seen,
    Table::Heard,
    Table::Counters,
    Table::ChoresByTime,
    Table::ChoresByAge,
];

/// A row of references is written again whenever one of them goes, so it is kept short.
const REFERENCES_PER_ROW: usize = 512;

/// The documents that can be read, by serial.
type Documents = BTreeMap<u64, Reference>;

/// A new file, which is deleted if it is dropped before a row keeps it.
type Rewritten = (FileInfo, Arc<dyn StoredFile>);

/// Returns the last `seq` that each subscription has stored, unless the log was sound and is left as it was.
pub(crate) fn repair(
    salvage: &mut Salvage,
    is_forced: bool,
    now_us: u64,
) -> Result<Option<BTreeMap<SubscriptionId, u64>>, StoreError> {
    let listed: Vec<FileInfo> = all_rows(&*salvage.store, Table::ReceivedFiles).collect::<Result<_, _>>()?;
    let is_sound = |info: &FileInfo| salvage.files.get(&info.id).is_some_and(|file| file.damage().is_none());
    if !is_forced && listed.iter().all(is_sound) {
        let files = Vec::from_iter(listed.iter().filter_map(|info| salvage.files.remove(&info.id)));
        return salvage.keep(&files).map(|()| None);
    }

    let mut documents = Documents::new();
    let mut sources = Vec::from_iter(listed.iter().filter_map(|info| salvage.files.remove(&info.id)));
    if salvage.affects(&[Table::ReceivedFiles]) {
        sources.extend(salvage.files.values().cloned());
    }
    let mut files = Vec::new();
    for source in sources {
        files.extend(rewrite(salvage, &*source, &mut documents)?);
    }
    let tail_rows = take_stock_of_tail(salvage, &mut documents)?;
    file_broadcasts(salvage)?;
    let last_seqs = mend_events(salvage, &mut documents, now_us)?;

    salvage.clear(Table::ReceivedFiles)?;
    salvage.clear(Table::References)?;
    let mut batch = Batch::default();
    let live = |first, last| {
        Vec::from_iter(documents.range(first..=last).map(|(_, &it)| it).filter(|it| it.events > 0))
    };
    for (info, _file) in &files {
        let live = live(info.first, info.last);
        for row in live.chunks(REFERENCES_PER_ROW) {
            batch.put(Table::References, key(row[row.len() - 1].serial), &row);
        }
        batch.keep_file(info.id);
        FileInfo { live_bytes: live.iter().map(|it| it.bytes).sum(), ..*info }.save(&mut batch);
    }
    for (first, last) in tail_rows {
        match live(first, last) {
            live if live.is_empty() => batch.delete(Table::Received, key(last)),
            live => batch.put(Table::References, key(last), &live),
        }
    }
    let last_serial =
        salvage.store.load(Table::Counters, counter::RECEIVED)?.max(documents.into_keys().last());
    batch.put(Table::Counters, counter::RECEIVED, &last_serial.unwrap_or(0));
    salvage.store.commit(batch).map(|()| Some(last_seqs))
}

/// Copies the sound documents of a file to a new one, unless it has none, or their span is another file's.
fn rewrite(
    salvage: &Salvage,
    source: &dyn StoredFile,
    documents: &mut Documents,
) -> Result<Option<Rewritten>, StoreError> {
    let is_document = |item: &Item| {
        Received::read(&item.bytes).is_ok_and(|it| DocumentId::of(&it.body) == it.publication.id)
    };
    let mut file = PageWriter::default();
    let mut blocks = BlockWriter::default();
    let mut found = Vec::new();
    for Item { serial, bytes, .. } in Items::scavenge(source)?.filter(is_document) {
        blocks.add(&mut file, serial, &bytes);
        found.push(Reference { serial, bytes: bytes.len() as u64, events: 0 });
    }
    let Some((first, last)) =
        found.first().zip(found.last()).map(|(first, last)| (first.serial, last.serial))
    else {
        return Ok(None);
    };
    if documents.range(first..).next().is_some_and(|(&known, _)| known <= last) {
        return Ok(None);
    }
    let blocks = blocks.finish(&mut file);
    let file = salvage.store.create_file(file.finish(&blocks)?)?;
    let bytes = found.iter().map(|it| it.bytes).sum();
    documents.extend(found.into_iter().map(|it| (it.serial, it)));
    Ok(Some((FileInfo { id: file.id(), first, last, bytes, live_bytes: 0 }, file)))
}

/// Returns the span of each row. One that was sealed, and whose deletion is lost, is deleted now.
fn take_stock_of_tail(salvage: &Salvage, documents: &mut Documents) -> Result<Vec<(u64, u64)>, StoreError> {
    let sealed_through = documents.keys().last().copied();
    let mut spans = Vec::new();
    for row in salvage.store.raw_rows(Table::Received, &[], &[]) {
        let (key, row) = row?;
        let last = leading_number(&key);
        if Some(last) <= sealed_through {
            salvage.delete(Table::Received, key)?;
            continue;
        }
        let items = tail::items(&row)?;
        spans.push((items.first().map_or(last, |&(first, _)| first), last));
        let reference =
            |(serial, item): tail::Item| (serial, Reference { serial, bytes: item.len() as u64, events: 0 });
        documents.extend(items.into_iter().map(reference));
    }
    Ok(spans)
}

/// Gives each unfiled event a chunk.
fn file_broadcasts(salvage: &Salvage) -> Result<(), StoreError> {
    let store = &*salvage.store;
    for row in all_rows::<BroadcastRow>(store, Table::Broadcasts) {
        let (broadcast, events) = row?;
        let mut batch = Batch::default();
        for (id, seq) in events {
            // The progress may be lost, so a chunk that spans the event also shows that it was filed.
            let progress: Progress = store.load(Table::Progress, &key(id))?.unwrap_or_default();
            let later = store.first_row::<Chunk>(Table::Events, &key(id), &key(seq))?;
            let is_filed = seq <= progress.last_filed()
                || later.is_some_and(|(_, chunk)| chunk.events.first().is_some_and(|first| first.seq <= seq));
            if !is_filed && store.get(Table::Subscriptions, &key(id))?.is_some() {
                let chunk =
                    Chunk { publisher: Some(broadcast.publisher), events: vec![broadcast.event(seq)] };
                batch.put(Table::Events, key(id).and(seq), &chunk);
            }
        }
        store.commit(batch)?;
    }
    salvage.clear(Table::Broadcasts)
}

/// Counts each document's events, notes those as seen, and has every chunk trimmed in time.
fn mend_events(
    salvage: &mut Salvage,
    documents: &mut Documents,
    now_us: u64,
) -> Result<BTreeMap<SubscriptionId, u64>, StoreError> {
    seen::clear_sets(salvage)?;
    let store = salvage.store.clone();
    let mut sets = BTreeMap::new();
    let mut last_seqs = BTreeMap::new();
    let mut lost = 0;
    for row in store.rows::<Chunk>(Table::Events, &[], &[]) {
        let (row, mut chunk) = row?;
        let subscription = SubscriptionId(leading_number(&row));
        let last_seq = trailing_number(&row);
        for event in &mut chunk.events {
            if let StoredKind::Document { body, .. } = event.kind {
                match documents.get_mut(&body) {
                    Some(document) => document.events += 1,
                    None => {
                        *event = StoredEvent {
                            number: 0,
                            end: None,
                            kind: StoredKind::Gap(GapReason::Damage),
                            ..*event
                        };
                        lost += 1;
                    }
                }
            }
            if let Some(publisher) = chunk.publisher.filter(|_| !matches!(event.kind, StoredKind::Gap(_))) {
                let set = match sets.entry((subscription, publisher)) {
                    Entry::Occupied(set) => set.into_mut(),
                    Entry::Vacant(place) => place.insert(Seen::load(&*store, subscription, publisher)?),
                };
                set.insert(event)?;
            }
        }
        let mut rows = Transaction::new(&*store);
        rows.put(Table::Events, row, &chunk);
        Chore::Trim { stored_us: now_us, chunks: vec![(subscription, last_seq)] }
            .schedule_after_retention(&mut rows, now_us);
        store.commit(rows.into_batch())?;
        last_seqs.insert(subscription, last_seq);
    }
    for set in sets.into_values() {
        let mut rows = Transaction::new(&*store);
        set.write(&mut rows);
        store.commit(rows.into_batch())?;
    }
    if lost > 0 {
        salvage.losses.push(format!(
            "the documents of {lost} events, which are gaps now; publishers send again what they still have"
        ));
    }
    Ok(last_seqs)
}
