//! One error for the library and for HTTP: a stable code to act on, and a message that names the cause.

use std::fmt::Display;

use netx_dissemination::{PublishError, SubscriptionError};
use netx_rendezvous::Denied;
use netx_search::{
    GetError, SearchError,
    collections::{CollectionError, RecordError},
};
use netx_storage::{BackupError, FolderError};
use netx_store::StoreError;
use netx_transport::NetError;
use netx_xpath::{DocumentError, FilterError, Undecided};
use serde::{Deserialize, Serialize};

use crate::Lacked;

/// Why something was not done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[error("{message}")]
pub struct Error {
    code: ErrorCode,
    message: String,
    /// The members that may have what was asked for, and did not give it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lacks: Vec<Lacked>,
    /// The node has the right, and the document does not match the filter that comes with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    beyond_filter: bool,
    #[serde(skip)]
    is_truncation: bool,
}

/// The kinds of [`Error`]. Over HTTP they are spelled in snake case, as `bad_document`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// A field, parameter, header or name is unknown, malformed or too long.
    BadRequest,
    /// The document is not well-formed XML, is not in the encoding that it declares, or is not valid by a required schema.
    BadDocument,
    /// The filter is not valid.
    BadFilter,
    /// The keyword query is not valid.
    BadQuery,
    /// The input is past a limit, which the message names.
    LimitExceeded,
    /// This node has used all that a member may of the overlay, until it removes something.
    QuotaExceeded,
    /// No member has the document.
    UnknownDocument,
    /// This node has no subscription of that name.
    UnknownSubscription,
    /// No node has a collection of that name.
    UnknownCollection,
    /// The subscription has not reached the `seq` to acknowledge.
    UnknownEvent,
    /// This node did not publish the document, or does not own the collection.
    NotPublisher,
    /// The subscription already has its one consumer.
    HasConsumer,
    /// The name is taken by another subscription, which was not to be replaced.
    SubscriptionDiffers,
    /// The subscription is stored and goes on being offered, but the nodes that should hold it refuse it.
    NotInForce,
    /// The nodes that could answer did not. It is worth trying again.
    Unreachable,
    /// The node has stopped, or is stopping.
    Stopped,
    /// The disk has no room beyond its reserve.
    DiskFull,
    /// The data folder cannot be read or written.
    Storage,
    /// Another node is running on the data folder.
    FolderInUse,
    /// A setting is not valid, or its address cannot be listened on.
    BadSetting,
    /// The ticket is damaged, has expired, is for another overlay, or was refused.
    BadTicket,
    /// The request lacks the token that it needs.
    Unauthorized,
    /// It is beyond the token's rights, or this node's.
    NotPermitted,
    /// No member has that id or label, nobody has vouched for the label, or several have it where one is needed.
    UnknownNode,
    /// The request came from a web page, or under a host name that is not this node's.
    ForeignOrigin,
    /// The request was meant for another node.
    WrongNode,
    /// No route has that path.
    UnknownRoute,
    /// The route does not take that method.
    MethodNotAllowed,
    /// A code that only a later version knows.
    #[serde(other)]
    Other,
}

/// What comes before the cause, for a document that was split from a larger input.
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub fn record_location(line: u64) -> String {
    format!("in the record at line {line}")
}

impl Error {
    pub(crate) fn new(code: ErrorCode, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            lacks: Vec::new(),
            beyond_filter: false,
            is_truncation: false,
        }
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorCode::Stopped, "the node has stopped")
    }

    pub(crate) fn within(self, location: impl Display) -> Self {
        Self { message: format!("{location}: {}", self.message), ..self }
    }

    pub(crate) fn lacking(self, lacks: Vec<Lacked>) -> Self {
        let members = Vec::from_iter(lacks.iter().map(Lacked::to_string)).join(", ");
        Self { message: format!("{}: {members}", self.message), lacks, ..self }
    }

    /// For a document that may have been split from a larger input.
    pub(crate) fn in_record(self, line: Option<u64>) -> Self {
        line.into_iter().fold(self, |error, line| error.within(record_location(line)))
    }

    /// What kind of error this is.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// If a document is [unreachable](ErrorCode::Unreachable), the members that may have it.
    pub fn lacks(&self) -> &[Lacked] {
        &self.lacks
    }

    /// Whether it is only this document that is [not permitted](ErrorCode::NotPermitted), so that others may be.
    pub fn is_beyond_filter(&self) -> bool {
        self.beyond_filter
    }

    /// Whether an input that was being [split](crate::Split) broke off, so that more of it may yet come.
    pub fn is_truncation(&self) -> bool {
        self.is_truncation
    }
}

#[doc(hidden)]
impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        let code = if error.is_limit() { ErrorCode::LimitExceeded } else { ErrorCode::BadDocument };
        Self { is_truncation: error.is_truncated(), ..Self::new(code, error) }
    }
}

#[doc(hidden)]
impl From<FilterError> for Error {
    fn from(error: FilterError) -> Self {
        Self::new(if error.is_limit() { ErrorCode::LimitExceeded } else { ErrorCode::BadFilter }, error)
    }
}

#[doc(hidden)]
impl From<Undecided> for Error {
    fn from(error: Undecided) -> Self {
        Self::new(
            if error == Undecided::Overrun { ErrorCode::LimitExceeded } else { ErrorCode::BadFilter },
            error,
        )
    }
}

#[doc(hidden)]
impl From<Denied> for Error {
    fn from(error: Denied) -> Self {
        Self {
            beyond_filter: matches!(error, Denied::Beyond(..)),
            ..Self::new(ErrorCode::NotPermitted, error)
        }
    }
}

#[doc(hidden)]
impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Document(cause) => cause.into(),
            RecordError::Denied(cause) => cause.into(),
            RecordError::NoKey | RecordError::Key(Undecided::Failed(_)) => {
                Self::new(ErrorCode::BadDocument, error)
            }
            RecordError::Key(_) => Self::new(ErrorCode::LimitExceeded, error),
        }
    }
}

#[doc(hidden)]
impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let full = matches!(error, StoreError::Full { .. });
        Self::new(if full { ErrorCode::DiskFull } else { ErrorCode::Storage }, error)
    }
}

#[doc(hidden)]
impl From<FolderError> for Error {
    fn from(error: FolderError) -> Self {
        let in_use = matches!(error, FolderError::InUse(_));
        Self::new(if in_use { ErrorCode::FolderInUse } else { ErrorCode::Storage }, error)
    }
}

#[doc(hidden)]
impl From<BackupError> for Error {
    fn from(error: BackupError) -> Self {
        match error {
            BackupError::Folder(cause) => cause.into(),
            BackupError::Store(cause) => cause.into(),
            _ => Self::new(ErrorCode::Storage, error),
        }
    }
}

#[doc(hidden)]
impl From<NetError> for Error {
    fn from(error: NetError) -> Self {
        let code = match error {
            NetError::Folder(cause) => return cause.into(),
            NetError::Store(cause) => return cause.into(),
            NetError::Listen { .. }
            | NetError::Advertise(_)
            | NetError::Label
            | NetError::OutboundOnly(_)
            | NetError::Left(_) => ErrorCode::BadSetting,
            NetError::OtherKey { .. }
            | NetError::NoMember(_)
            | NetError::NotAbove(_)
            | NetError::Denied(_)
            | NetError::NotOverAdmin(_) => ErrorCode::NotPermitted,
            NetError::RevokingSelf | NetError::IdleFilter(_) => ErrorCode::BadRequest,
            NetError::Unrecorded(_) | NetError::RightsTooLarge => ErrorCode::LimitExceeded,
            NetError::LeaveUnconfirmed => ErrorCode::Unreachable,
            NetError::OtherOverlay { .. } | NetError::Ticket(_) | NetError::Refused { .. } => {
                ErrorCode::BadTicket
            }
            NetError::Identity(_) => ErrorCode::Storage,
            NetError::Stopped => ErrorCode::Stopped,
        };
        Self::new(code, error)
    }
}

#[doc(hidden)]
impl From<PublishError> for Error {
    fn from(error: PublishError) -> Self {
        let code = match error {
            PublishError::Document(cause) => return cause.into(),
            PublishError::Store(cause) => return cause.into(),
            PublishError::Denied(cause) => return cause.into(),
            PublishError::NotPublisher(_) | PublishError::NotCorrectable(_) => ErrorCode::NotPublisher,
            PublishError::Citation(_) => ErrorCode::BadDocument,
            PublishError::OptionsTooLarge => ErrorCode::BadRequest,
            PublishError::Quota(_) => ErrorCode::QuotaExceeded,
            PublishError::Stopped => ErrorCode::Stopped,
        };
        Self::new(code, error)
    }
}

#[doc(hidden)]
impl From<SubscriptionError> for Error {
    fn from(error: SubscriptionError) -> Self {
        let code = match error {
            SubscriptionError::Filter(cause) => return cause.into(),
            SubscriptionError::Store(cause) => return cause.into(),
            SubscriptionError::Denied(_) => ErrorCode::NotPermitted,
            SubscriptionError::Unknown(_) => ErrorCode::UnknownSubscription,
            SubscriptionError::BadName => ErrorCode::BadRequest,
            SubscriptionError::TooManyPublishers | SubscriptionError::LabelsTooLarge => {
                ErrorCode::LimitExceeded
            }
            SubscriptionError::Quota(_) => ErrorCode::QuotaExceeded,
            SubscriptionError::NoSuchEvent { .. } => ErrorCode::UnknownEvent,
            SubscriptionError::NotInForce => ErrorCode::NotInForce,
            SubscriptionError::Stopped => ErrorCode::Stopped,
        };
        Self::new(code, error)
    }
}

#[doc(hidden)]
impl From<GetError> for Error {
    fn from(error: GetError) -> Self {
        let code = match error {
            GetError::Store(cause) => return cause.into(),
            GetError::Denied(_) => ErrorCode::NotPermitted,
            GetError::NotFound(_) => ErrorCode::UnknownDocument,
            GetError::NoRoom(_) => ErrorCode::LimitExceeded,
            GetError::Unreachable(..) => ErrorCode::Unreachable,
        };
        Self::new(code, error)
    }
}

#[doc(hidden)]
impl From<CollectionError> for Error {
    fn from(error: CollectionError) -> Self {
        let code = match error {
            CollectionError::Store(cause) => return cause.into(),
            CollectionError::Key(cause) => return cause.into(),
            CollectionError::Denied(_) => ErrorCode::NotPermitted,
            CollectionError::BadName | CollectionError::LabelsTooLarge => ErrorCode::BadRequest,
            CollectionError::Quota(_) => ErrorCode::QuotaExceeded,
            CollectionError::Unknown(_) => ErrorCode::UnknownCollection,
            CollectionError::NotOwner(_) => ErrorCode::NotPublisher,
            CollectionError::Unreachable(_) | CollectionError::Lacks(_) => ErrorCode::Unreachable,
        };
        Self::new(code, error)
    }
}

#[doc(hidden)]
impl From<SearchError> for Error {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Query(cause) if !cause.is_limit() => Self::new(ErrorCode::BadQuery, cause),
            SearchError::Query(cause) | SearchError::Filter(cause) => cause.into(),
            SearchError::UnknownCollection(_) => Self::new(ErrorCode::UnknownCollection, error),
            SearchError::Denied(cause) => cause.into(),
            SearchError::Groups(_) | SearchError::Columns(_) => Self::new(ErrorCode::LimitExceeded, error),
            SearchError::Cursor => Self::new(ErrorCode::BadRequest, error),
        }
    }
}
