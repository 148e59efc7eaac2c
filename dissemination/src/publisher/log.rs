//! This node's publications, in order, for as long as their documents last.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::{Keyring, Overlay};
use netx_schemas::{
    DocumentId, NodeId, Signed,
    delivery::{Payload, Publication},
};
use netx_signature::Name;
use netx_store::{
    Clock, Store, StoreError, Table,
    keys::{all_rows, counter, key},
    micros,
};
use netx_xpath::{Document, DocumentError, Limits};

use crate::{DocumentWriter, Draft, Settings, change::Change, expiry::Expiry};

/// A publication, ready to be matched. A withdrawal has no document.
pub(super) struct Entry {
    pub(super) publication: Signed<Publication>,
    pub(super) document: Option<(Bytes, Document)>,
}

impl Entry {
    pub(super) fn number(&self) -> u64 {
        self.publication.content.number
    }
}

/// What became of a draft.
pub(super) enum Logged {
    New(Box<Signed<Publication>>),
    /// Its idempotency key stands for the publication with this number.
    Repeat(u64),
    /// It replaces this document, which this node cannot correct.
    Refused(DocumentId),
}

pub(super) struct Log {
    document_store: Arc<DocumentWriter>,
    id: NodeId,
    keys: Arc<Keyring>,
    clock: Clock,
    store: Arc<dyn Store>,
    settings: Settings,
    /// The number of the last publication.
    pub(super) last: u64,
    /// The first publication to use each name.
    pub(super) first_use: BTreeMap<Name, u64>,
}

impl Log {
    pub(super) fn open(
        overlay: &Overlay,
        document_store: &Arc<DocumentWriter>,
        settings: Settings,
    ) -> Result<Self, StoreError> {
        let last = overlay.store.load(Table::Counters, counter::PUBLISHED)?.unwrap_or(0);
        let first_use = all_rows(&*overlay.store, Table::Names).collect::<Result<_, _>>()?;
        Ok(Self {
            document_store: document_store.clone(),
            id: overlay.id,
            keys: overlay.keys.clone(),
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            settings,
            last,
            first_use,
        })
    }

    /// Numbers come from the clock, so that a node restored from a backup repeats none.
    fn next_number(&mut self) -> u64 {
        self.last = self.clock.now_us().max(self.last + 1);
        self.last
    }

    /// Stores drafts and logs their publications, all or none.
    pub(super) fn publish(&mut self, drafts: &[Box<Draft>]) -> Result<Vec<Logged>, StoreError> {
        self.document_store.clone().change(|change| {
            let mut not_new = Vec::new();
            let mut publications = Vec::new();
            for draft in drafts {
                let number = self.next_number();
                let outcome = admit(change, draft, number)?;
                if outcome.is_none() {
                    publications.push(self.store(change, draft, number)?);
                }
                not_new.push(outcome);
            }
            let mut new = self.append(change, publications).into_iter().map(Box::new).map(Logged::New);
            Ok(not_new.into_iter().filter_map(|outcome| outcome.or_else(|| new.next())).collect())
        })
    }

    fn store(
        &mut self,
        change: &mut Change<'_, '_>,
        draft: &Draft,
        number: u64,
    ) -> Result<Publication, StoreError> {
        let own = self.id;
        let id = draft.id;
        let options = draft.options.clone();
        let expires_us =
            options.ttl.or(self.settings.default_ttl).map(|ttl| number.saturating_add(micros(ttl)));
        let meta = options.meta;
        let source = options.source;
        let replaces = options.replaces;
        let publication = Publication {
            number,
            id,
            withdraws: false,
            meta,
            source,
            expires_us,
            replaces,
            tree: options.tree,
            to: options.to,
        };
        change.add((own, &publication), (&draft.bytes, &draft.index_entry), expires_us)?;
        change.heed(own, &publication)?;
        change.rows.put(Table::Publications, key(id).and(number), &number);
        if let Some(expires_us) = expires_us {
            change.schedule(expires_us, &Expiry::LogEntry(id, number));
        }
        for &name in &draft.names {
            self.first_use.entry(name).or_insert_with(|| {
                change.rows.put(Table::Names, key(name.0), &(name, number));
                number
            });
        }
        Ok(publication)
    }

    /// Removes a document's publications, and logs a notice of that.
    pub(super) fn withdraw(&mut self, id: DocumentId) -> Result<Vec<Entry>, StoreError> {
        let number = self.next_number();
        let notice = Publication {
            number,
            id,
            withdraws: true,
            meta: Default::default(),
            source: None,
            expires_us: None,
            replaces: Default::default(),
            tree: None,
            to: Default::default(),
        };
        let signed = self.document_store.change(|change| {
            change.heed(self.id, &notice)?;
            change.schedule_after_retention(&Expiry::LogEntry(id, number));
            Ok(self.append(change, vec![notice]))
        })?;
        Ok(signed.into_iter().map(|publication| Entry { publication, document: None }).collect())
    }

    fn append(
        &self,
        change: &mut Change<'_, '_>,
        publications: Vec<Publication>,
    ) -> Vec<Signed<Publication>> {
        let signed = Signed::batch(&self.keys.identity, publications);
        signed.iter().for_each(|signed| change.rows.put(Table::Log, key(signed.content.number), signed));
        change.rows.put(Table::Counters, counter::PUBLISHED, &self.last);
        signed
    }

    /// The publications from a number on, passing over those whose documents are gone.
    pub(super) fn read(&self, from: u64) -> impl Iterator<Item = Result<Entry, StoreError>> {
        let entry = move |row: Result<(_, Signed<Publication>), StoreError>| {
            let Payload { publication, body } = complete(&self.document_store, row?.1, true)?;
            let parsed = |bytes: Bytes| parse_stored(&bytes).map(|document| (bytes, document));
            let document = body.map(parsed).transpose();
            let document =
                document.map_err(|error| StoreError::Failed(format!("a document is damaged: {error}")))?;
            Ok(publication.map(|publication| Entry { publication, document }))
        };
        self.store.rows(Table::Log, &[], &key(from)).map(entry).filter_map(Result::transpose)
    }
}

/// What was stored was within the limits of its day.
pub(super) fn parse_stored(bytes: &[u8]) -> Result<Document, DocumentError> {
    Document::parse(
        bytes,
        &Limits { document_bytes_max: usize::MAX, depth_max: usize::MAX, ..Limits::default() },
    )
}

/// What is to be delivered for a publication: nothing, if it has expired or been withdrawn.
pub(super) fn load(
    document_store: &DocumentWriter,
    number: u64,
    with_body: bool,
) -> Result<Payload, StoreError> {
    match document_store.store.load(Table::Log, &key(number))? {
        Some(publication) => complete(document_store, publication, with_body),
        None => Ok(Payload::default()),
    }
}

fn complete(
    document_store: &DocumentWriter,
    signed: Signed<Publication>,
    with_body: bool,
) -> Result<Payload, StoreError> {
    let publication = &signed.content;
    if publication.expires_us.is_some_and(|end_us| end_us <= document_store.clock.now_us()) {
        return Ok(Payload::default());
    }
    let has_body = with_body && !publication.withdraws;
    let body = if has_body { document_store.store.load(Table::Documents, &publication.id.0)? } else { None };
    Ok(Payload { publication: (body.is_some() || !has_body).then_some(signed), body })
}

/// Why a draft is not to be published. If it is, its idempotency key now stands for `number`.
fn admit(change: &mut Change<'_, '_>, draft: &Draft, number: u64) -> Result<Option<Logged>, StoreError> {
    let idempotency_key = draft.options.idempotency_key.as_ref();
    let hash = idempotency_key.map(|text| *blake3::keyed_hash(&draft.id.0, text.as_bytes()).as_bytes());
    if let Some(hash) = &hash
        && let Some(earlier) = change.rows.load(Table::IdempotencyKeys, hash)?
    {
        return Ok(Some(Logged::Repeat(earlier)));
    }
    if let Some(original) = change.first_foreign(&draft.options.replaces)? {
        return Ok(Some(Logged::Refused(original)));
    }
    if let Some(hash) = hash {
        change.rows.put(Table::IdempotencyKeys, hash, &number);
        change.schedule_after_retention(&Expiry::IdempotencyKey(hash));
    }
    Ok(None)
}
