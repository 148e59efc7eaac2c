//! A document made ready to publish, and what becomes of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use netx_rendezvous::{Denied, Entitlement, QuotaError};
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{Readers, TreeKind},
    membership::Right,
};
use netx_signature::{Name, names};
use netx_store::{
    Clock, StoreError, micros,
    segment::{Entry, IndexedDocument, Metadata},
};
use netx_xpath::{Context, Document, DocumentError, Limits, Undecided};

use crate::{CitationRules, citations::Citation};

/// Options travel with every copy of a document.
const OPTIONS_BYTES_MAX: usize = 64 << 10;

/// What a publisher may say about a document.
#[derive(Clone, Debug, Default)]
pub struct PublishOptions {
    /// Labels, which subscribers and queries see.
    pub meta: BTreeMap<String, String>,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// How long it is stored and delivered, if not for the node's default.
    pub ttl: Option<Duration>,
    /// The documents that it corrects: this node's, or a colleague's that are kept here.
    pub replaces: Vec<DocumentId>,
    /// The kind of tree to send it down, if not the one that suits it.
    pub tree: Option<TreeKind>,
    /// Who may read it.
    pub to: Readers,
    /// Publishing the same bytes under the same key again, within the retention period, does nothing.
    pub idempotency_key: Option<String>,
}

impl PublishOptions {
    fn bytes(&self) -> usize {
        let labels = self.meta.iter().flat_map(|(key, value)| [key, value]);
        let texts = labels.chain(&self.source).chain(&self.idempotency_key);
        texts.map(|text| text.len() + 1).sum::<usize>() + 32 * (self.replaces.len() + self.to.0.len())
    }
}

/// Why a document was not published or withdrawn.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PublishError {
    /// It is no readable XML, or is past a limit.
    #[error(transparent)]
    Document(#[from] DocumentError),
    /// It is beyond this node's rights.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// Only a document's publisher can trace it, and only its organisation withdraw it.
    #[error("this node has no publication of {0}")]
    NotPublisher(DocumentId),
    /// Nobody would hear of the correction.
    #[error(
        "cannot correct {0}: this node neither published it nor kept it from its own organisation, or it ended too long ago"
    )]
    NotCorrectable(DocumentId),
    /// What it corrects cannot be told.
    #[error("a citation rule fails on this document: {0}")]
    Citation(Undecided),
    /// Its options are past their limit.
    #[error("a document's labels and options are past the limit of {OPTIONS_BYTES_MAX} bytes")]
    OptionsTooLarge,
    /// This node has all the room in the index that a member gets.
    #[error(transparent)]
    Quota(#[from] QuotaError),
    /// The disk is full or failing.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node stopped first. The document may have been published all the same.
    #[error("the node has stopped")]
    Stopped,
}

/// A document is on disk, and owed to its subscribers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The document.
    pub id: DocumentId,
    /// How many subscriptions have been found for it so far.
    pub matched: usize,
    /// The edges, parent first, of the tree that it was sent down.
    pub tree: Vec<(NodeId, NodeId)>,
}

/// A document that has been read and given its signature.
pub struct Draft {
    /// With no serial yet.
    pub(crate) stored: IndexedDocument,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) document: Document,
    pub(crate) names: Vec<Name>,
    pub(crate) citation: Citation,
}

impl Draft {
    /// As it was parsed.
    pub fn document(&self) -> &Document {
        &self.document
    }
}

/// Makes drafts. That is most of the work of publishing, and can be done on any thread.
#[derive(Clone)]
pub struct Drafter {
    pub(crate) entitlement: Arc<Entitlement>,
    pub(crate) clock: Clock,
    pub(crate) limits: Limits,
    pub(crate) default_ttl: Option<Duration>,
    pub(crate) citation_rules: CitationRules,
    pub(crate) with_words: bool,
}

impl Drafter {
    /// Fails if this node may publish nothing.
    pub fn check_right(&self) -> Result<(), Denied> {
        self.entitlement.require(Right::Publish)
    }

    /// Reads a document.
    pub fn draft(&self, body: Bytes, options: PublishOptions) -> Result<Draft, PublishError> {
        if options.bytes() > OPTIONS_BYTES_MAX {
            return Err(PublishError::OptionsTooLarge);
        }
        let document = Document::parse_for_storing(&body, &self.limits)?;
        if !self.entitlement.publishes_all() {
            self.entitlement.require_for(Right::Publish, &document, self.clock.now_us())?;
        }
        let context = Context::at((self.clock.now_us() / 1000).cast_signed(), self.limits.work_max);
        let citation = self.citation_rules.read(&document, &context).map_err(PublishError::Citation)?;
        let PublishOptions { meta, source, ttl, replaces, tree, to, idempotency_key } = options;
        let lifetime_us = ttl.or(self.default_ttl).map(micros);
        let metadata = Metadata { lifetime_us, meta, source, replaces, tree, to, ..Metadata::default() };
        let id = DocumentId::of(&body);
        let stored =
            IndexedDocument::new(id, Entry { serial: 0, metadata, body }, &document, self.with_words);
        Ok(Draft { stored, idempotency_key, names: names(&document), document, citation })
    }
}
