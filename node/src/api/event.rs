//! What a subscription receives.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use jiff::Timestamp;
use netx_dissemination::EventKind;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, Error, NodeId, api::period::timestamp};

/// A document or a notice. `seq` counts the events of a name from 1, and goes on if the name is removed and used again.
///
/// In JSON, a `type` that this version does not know fails to deserialise, and is to be skipped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A document that matches, or that corrects one that did.
    Document(Document),
    /// A document that was delivered has been withdrawn.
    #[non_exhaustive]
    Withdrawn {
        /// Its place in the subscription.
        seq: u64,
        /// The document.
        id: DocumentId,
        /// Who published and withdrew it.
        publisher: NodeId,
    },
    /// The filter failed or ran out of work on a document, which may or may not match.
    #[non_exhaustive]
    Overrun {
        /// Its place in the subscription.
        seq: u64,
        /// The document.
        id: DocumentId,
        /// Who published it.
        publisher: NodeId,
    },
    /// Documents may be missing here.
    #[non_exhaustive]
    Gap {
        /// Its place in the subscription.
        seq: u64,
        /// Whose documents, if only one publisher's.
        publisher: Option<NodeId>,
        /// The cause.
        reason: GapReason,
    },
}

/// A publication, as a subscription receives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Document {
    /// Its place in the subscription.
    pub seq: u64,
    /// The hash of its exact bytes.
    pub id: DocumentId,
    /// The node whose signature it bears.
    pub publisher: NodeId,
    /// When it was published, by the publisher's clock.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub published: Timestamp,
    /// It was recovered after a fault, and is out of its publisher's order.
    pub late: bool,
    /// What the publisher said about it.
    pub meta: BTreeMap<String, String>,
    /// The name of the file that it was published from.
    pub source: Option<String>,
    /// The documents that it corrects.
    pub replaces: Vec<DocumentId>,
    /// When its lifetime ends.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub expires: Option<Timestamp>,
    /// Its text, decoded and without the XML declaration.
    pub xml: String,
    #[serde(skip)]
    pub(crate) bytes: ExactBytes,
}

/// A document's bytes, which its id stands for when documents are compared or shown.
#[derive(Clone, Default)]
pub(crate) struct ExactBytes(pub(crate) Bytes);

impl PartialEq for ExactBytes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ExactBytes {}

impl fmt::Debug for ExactBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Document {
    /// Its exact bytes, as they were published. One that was read from JSON has none.
    pub fn bytes(&self) -> Option<&[u8]> {
        Some(&self.bytes.0[..]).filter(|bytes| !bytes.is_empty())
    }
}

/// Why there is an [`Event::Gap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GapReason {
    /// Documents were kept for the retention period, and not collected.
    Retention,
    /// The mailbox could not hold them. They still come if the publisher is reached in time.
    MailboxFull,
    /// This node was out of touch for longer than others keep its subscriptions.
    Absence,
    /// Damage to this node's data folder or to the publisher's has cost them. Some may still come.
    Damage,
    /// A document is past this node's `document_bytes_max`.
    TooLarge,
    /// A reason that only a later version knows.
    #[serde(other)]
    Other,
}

impl Event {
    /// Its place in the subscription, which is what to acknowledge.
    pub fn seq(&self) -> u64 {
        match *self {
            Self::Document(Document { seq, .. })
            | Self::Withdrawn { seq, .. }
            | Self::Overrun { seq, .. }
            | Self::Gap { seq, .. } => seq,
        }
    }

    pub(crate) fn into_stored(self) -> EventKind {
        use netx_dissemination::GapReason as Stored;
        let micros = |time: Timestamp| time.as_microsecond().cast_unsigned();
        match self {
            Self::Document(Document {
                id,
                publisher,
                published,
                late,
                meta,
                source,
                replaces,
                expires,
                bytes,
                ..
            }) => EventKind::Document {
                id,
                publisher,
                published_us: micros(published),
                late,
                meta,
                source,
                replaces,
                expires_us: expires.map(micros),
                bytes: bytes.0,
            },
            Self::Withdrawn { id, publisher, .. } => EventKind::Withdrawn { id, publisher },
            Self::Overrun { id, publisher, .. } => EventKind::Overrun { id, publisher },
            Self::Gap { publisher, reason, .. } => {
                let reason = match reason {
                    GapReason::Retention | GapReason::Other => Stored::Retention,
                    GapReason::MailboxFull => Stored::MailboxFull,
                    GapReason::Absence => Stored::Absence,
                    GapReason::Damage => Stored::Damage,
                    GapReason::TooLarge => Stored::TooLarge,
                };
                EventKind::Gap { publisher, reason }
            }
        }
    }

    /// None if it is skipped.
    pub(crate) fn from_stored(
        netx_dissemination::Event { seq, kind }: netx_dissemination::Event,
    ) -> Result<Option<Self>, Error> {
        use netx_dissemination::GapReason as Stored;
        Ok(Some(match kind {
            EventKind::Skipped => return Ok(None),
            EventKind::Document {
                id,
                publisher,
                published_us,
                late,
                meta,
                source,
                replaces,
                expires_us,
                bytes,
            } => {
                let published = timestamp(published_us);
                let expires = expires_us.map(timestamp);
                let xml = netx_xpath::text(&bytes)?;
                Self::Document(Document {
                    seq,
                    id,
                    publisher,
                    published,
                    late,
                    meta,
                    source,
                    replaces,
                    expires,
                    xml,
                    bytes: ExactBytes(bytes),
                })
            }
            EventKind::Withdrawn { id, publisher } => Self::Withdrawn { seq, id, publisher },
            EventKind::Overrun { id, publisher } => Self::Overrun { seq, id, publisher },
            EventKind::Gap { publisher, reason } => {
                let reason = match reason {
                    Stored::Retention => GapReason::Retention,
                    Stored::MailboxFull => GapReason::MailboxFull,
                    Stored::Absence => GapReason::Absence,
                    Stored::Damage => GapReason::Damage,
                    Stored::TooLarge => GapReason::TooLarge,
                };
                Self::Gap { seq, publisher, reason }
            }
        }))
    }
}
