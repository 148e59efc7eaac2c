//! This node's publications as they are delivered.
//!
//! No signature is stored. A publication is signed whenever it is sent, together with those that go with it.

use std::sync::Arc;

use bytes::Bytes;
use netx_rendezvous::{Keyring, Overlay};
use netx_schemas::{
    DocumentId, Signed,
    act::{Act, Links},
    delivery::{DeliveryHeader, Payload, Publication},
};
use netx_store::{
    Store, StoreError, Table, UnlessDamaged,
    documents::{DocumentStore, Mark},
    keys::key,
    segment::{Entry, Metadata},
};

/// In an outbox, it stands for publications that damage has kept from being matched.
pub(super) const LOST: u64 = u64::MAX;

/// A row of [`Table::Withdrawals`].
pub(super) type Notice = (DocumentId, Links);

/// What has become of a publication.
pub(super) enum Lookup {
    Found(Box<Unsigned>),
    /// It has expired or been withdrawn.
    Gone,
    /// Damage has taken it.
    Lost,
}

impl Lookup {
    /// Addressees who are sent nothing take that for a gap, so they stay only if it is one.
    pub(super) fn address(&self, header: &mut DeliveryHeader) {
        if matches!(self, Self::Gone) {
            header.addressees = Default::default();
        }
    }

    pub(super) fn found(&self) -> Option<&Unsigned> {
        if let Self::Found(unsigned) = self { Some(unsigned) } else { None }
    }

    pub(super) fn into_found(self) -> Option<Unsigned> {
        if let Self::Found(unsigned) = self { Some(*unsigned) } else { None }
    }
}

/// A payload before it is signed. A withdrawal has no body, nor has a correction that is gone.
#[derive(Clone)]
pub(super) struct Unsigned {
    pub(super) publication: Publication,
    pub(super) body: Option<Bytes>,
    /// See [`Metadata::adopted_us`].
    pub(super) adopted_us: Option<u64>,
    /// A correction hides it, so it is not replayed.
    pub(super) is_hidden: bool,
}

impl Unsigned {
    pub(super) fn of(id: DocumentId, entry: Entry) -> Self {
        let expires_us = entry.metadata.lifetime_us.map(|_| entry.ends_us());
        let Metadata { meta, source, replaces, tree, to, links, adopted_us, .. } = entry.metadata;
        let publication = Publication {
            number: entry.serial,
            id,
            act: Act { withdraws: false, links },
            meta,
            source,
            expires_us,
            replaces,
            tree,
            to,
        };
        Self { publication, body: Some(entry.body), adopted_us, is_hidden: false }
    }

    pub(super) fn withdrawal(number: u64, (id, links): Notice) -> Self {
        let metadata = Metadata { links, ..Metadata::default() };
        let mut notice = Self::of(id, Entry { serial: number, metadata, body: Bytes::new() });
        notice.publication.act.withdraws = true;
        Self { body: None, ..notice }
    }

    /// A row of [`Table::Substitutes`].
    fn bodiless(publication: Publication) -> Self {
        Self { publication, body: None, adopted_us: None, is_hidden: false }
    }

    /// Roughly how many bytes it takes, once signed.
    pub(super) fn bytes(&self) -> usize {
        self.publication.bytes() + self.body.as_ref().map_or(0, Bytes::len)
    }
}

#[derive(Clone)]
pub(super) struct Publications {
    pub(super) documents: Arc<DocumentStore>,
    store: Arc<dyn Store>,
    keys: Arc<Keyring>,
}

impl Publications {
    pub(super) fn new(overlay: &Overlay, documents: &Arc<DocumentStore>) -> Self {
        Self { documents: documents.clone(), store: overlay.store.clone(), keys: overlay.keys.clone() }
    }

    fn of_stored(&self, mut entry: Entry) -> Result<Unsigned, StoreError> {
        let mark = self.documents.mark(&entry)?;
        entry.metadata.links.is_outdated |= mark.is_some();
        Ok(Unsigned {
            is_hidden: mark >= Some(Mark::Replaced),
            ..Unsigned::of(DocumentId::of(&entry.body), entry)
        })
    }

    pub(super) fn get(&self, number: u64) -> Result<Lookup, StoreError> {
        if number == LOST {
            return Ok(Lookup::Lost);
        }
        let missing = match self.documents.publication(number).unless_damaged()? {
            Some(Some(entry)) => return Ok(Lookup::Found(self.of_stored(entry)?.into())),
            Some(None) => Lookup::Gone,
            None => Lookup::Lost,
        };
        if let Some(notice) = self.store.load(Table::Withdrawals, &key(number))? {
            return Ok(Lookup::Found(Unsigned::withdrawal(number, notice).into()));
        }
        Ok(match self.store.load(Table::Substitutes, &key(number))? {
            Some(publication) if matches!(missing, Lookup::Gone) => {
                Lookup::Found(Unsigned::bodiless(publication).into())
            }
            _ => missing,
        })
    }

    /// Those from a number on, in order. They go on after an error that is damage.
    pub(super) fn from(&self, number: u64) -> impl Iterator<Item = Result<Unsigned, StoreError>> {
        let mut documents = self.documents.log(number).map(|entry| self.of_stored(entry?)).peekable();
        let withdrawals = self.store.rows(Table::Withdrawals, &[], &key(number));
        let withdrawal =
            |(key, notice): (Bytes, _)| Unsigned::withdrawal(netx_store::keys::leading_number(&key), notice);
        let mut withdrawals = withdrawals.map(move |row| row.map(withdrawal)).peekable();
        // An error comes first.
        let turn = |next: Option<&Result<Unsigned, _>>| {
            next.map_or(u64::MAX, |it| it.as_ref().map_or(0, |it| it.publication.number))
        };
        std::iter::from_fn(move || match turn(documents.peek()) <= turn(withdrawals.peek()) {
            true => documents.next(),
            false => withdrawals.next(),
        })
    }

    /// A payload for each, in order. One that is gone only fills its position.
    pub(super) fn sign(&self, all: Vec<Option<Unsigned>>) -> Vec<Payload> {
        let mut publications = Vec::with_capacity(all.len());
        let mut bodies = Vec::with_capacity(all.len());
        for unsigned in all {
            bodies.push(unsigned.map(|Unsigned { publication, body, .. }| {
                publications.push(publication);
                body
            }));
        }
        let mut signed = Signed::batch(&self.keys.identity, publications).into_iter();
        bodies
            .into_iter()
            .map(|body| {
                body.map_or_else(Payload::default, |body| Payload { publication: signed.next(), body })
            })
            .collect()
    }
}
