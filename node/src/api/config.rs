//! What may be chosen when a node starts.

use std::{fmt, net::SocketAddr, num::NonZeroU32, str::FromStr, time::Duration};

use netx_rendezvous::Quotas;
use netx_xpath::Limits;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{CitationRule, Error, ErrorCode, Party, Schemas};

/// How to start a node. Change the fields of [`Config::default`].
///
/// The data folder remembers `listen`, `advertise`, `label`, `outbound_only`, `retention`, `default_ttl`,
/// `default_to` and the overlay. The rest holds for one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The UDP address for other nodes. At the first start, a free port on loopback.
    pub listen: Option<SocketAddr>,
    /// The `HOST:PORT` that others should dial, if it is not the one listened on. An empty one clears it.
    pub advertise: Option<String>,
    /// A name for people, which is shown as unverified unless this is the founder. An empty one clears it.
    pub label: Option<String>,
    /// For a node that others cannot dial, as behind NAT. They reach it through relays, and it holds no shards.
    pub outbound_only: Option<bool>,
    /// The overlay to join. Without it, the first start founds a new one.
    pub join: Option<Ticket>,
    /// Makes it index the segments of others' collections that have all these labels. With none, it takes any.
    pub worker: Option<Vec<(String, String)>>,
    /// How long events, idempotency keys and the subscriptions of an absent node are kept. Zero, the default, is
    /// as at the last start, and 7 days at the first.
    pub retention: Duration,
    /// The lifetime of a document that is published with none. Zero, as at the first start, keeps them until they
    /// are withdrawn.
    pub default_ttl: Option<Duration>,
    /// Whom a document is private to if it names nobody and is not said to be public. An empty list clears it.
    pub default_to: Option<Vec<Party>>,
    /// What published documents must be valid by.
    pub schemas: Schemas,
    /// How documents say what they correct. These come before the rules for CAP and VOEvent, `cap` and `voevent`.
    pub citations: Vec<CitationRule>,
    /// The most nodes that this one sends a document to.
    pub fanout: u16,
    /// The bytes a second that this node may send, pings and the like aside. Publishers build trees by it.
    pub upload_limit: Option<u64>,
    /// Past this many peers, the connections that have been idle longest are closed.
    pub connections_max: usize,
    /// What one publisher may leave here for one absent subscriber.
    pub mailbox_bytes_max: u64,
    /// The subscriptions of one member, each counted once for every name that it is filed under.
    pub subscriptions_max: u64,
    /// What one member's records may take in the overlay's index.
    pub index_bytes_max: u64,
    /// The requests that one member may make of this node in a second.
    pub requests_per_second_max: NonZeroU32,
    /// The disk space to leave free. Publishing is refused rather than use it.
    pub disk_reserve_bytes: u64,
    /// The size of a document, before and after its entities are expanded.
    pub document_bytes_max: usize,
    /// How deep a document's elements may nest.
    pub depth_max: usize,
    /// The length of an XPath.
    pub xpath_bytes_max: usize,
    /// How deep an XPath may nest.
    pub xpath_depth_max: usize,
    /// The work that one filter may spend on one document.
    pub work_max: u64,
}

impl Default for Config {
    fn default() -> Self {
        let Limits { document_bytes_max, depth_max, xpath_bytes_max, xpath_depth_max, work_max } =
            Limits::default();
        let rendezvous = netx_rendezvous::Settings::default();
        Self {
            listen: None,
            advertise: None,
            label: None,
            outbound_only: None,
            join: None,
            worker: None,
            retention: Duration::ZERO,
            default_ttl: None,
            default_to: None,
            schemas: Schemas::default(),
            citations: Vec::new(),
            fanout: netx_dissemination::Settings::default().fanout,
            upload_limit: None,
            connections_max: 256,
            mailbox_bytes_max: rendezvous.mailbox_bytes_max,
            subscriptions_max: rendezvous.quotas.subscriptions_max,
            index_bytes_max: rendezvous.quotas.index_bytes_max,
            requests_per_second_max: rendezvous.quotas.requests_per_second_max,
            disk_reserve_bytes: netx_storage::RESERVE_BYTES_DEFAULT,
            document_bytes_max,
            depth_max,
            xpath_bytes_max,
            xpath_depth_max,
            work_max,
        }
    }
}

impl Config {
    /// The retention period of a node that was never given one.
    pub const RETENTION_AT_FIRST: Duration = netx_rendezvous::Settings::RETENTION_DEFAULT;

    /// A message's length is 32 bits on the wire, and a document must fit in one.
    const DOCUMENT_BYTES_CEILING: usize = 1 << 30;

    /// Any slower, and a message of a mebibyte would near its deadline.
    const UPLOAD_LIMIT_FLOOR: u64 = 32_000;
    const CONNECTIONS_FLOOR: usize = 4;

    pub(crate) fn limits(&self) -> Limits {
        let Self { document_bytes_max, depth_max, xpath_bytes_max, xpath_depth_max, work_max, .. } = *self;
        Limits { document_bytes_max, depth_max, xpath_bytes_max, xpath_depth_max, work_max }
    }

    pub(crate) fn quotas(&self) -> Quotas {
        let Self { subscriptions_max, index_bytes_max, requests_per_second_max, .. } = *self;
        Quotas { subscriptions_max, index_bytes_max, requests_per_second_max }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let complaint = if self.fanout == 0 {
            "the fanout must be at least 1"
        } else if self.upload_limit.is_some_and(|limit| limit < Self::UPLOAD_LIMIT_FLOOR) {
            "the upload limit must be at least 32000 bytes a second"
        } else if self.connections_max < Self::CONNECTIONS_FLOOR {
            "the limit on connections must be at least 4"
        } else if self.document_bytes_max > Self::DOCUMENT_BYTES_CEILING {
            "the limit on a document's size can be at most 1 GiB"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::BadSetting, complaint))
    }
}

/// An invitation to an overlay, which prints and parses as one word. Whoever has it can join, until
/// it expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) netx_schemas::Ticket);

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(|cause| Error::new(ErrorCode::BadTicket, cause))
    }
}

impl Serialize for Ticket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ticket {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
