//! What publishing and subscribing are bounded by.

use std::time::Duration;

use netx_store::documents::Sealing;
use netx_xpath::{Context, Limits};

use crate::CitationRules;

/// What has expired is hidden at once, and its space freed this often.
pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// However short the retention period, a peer is forgotten only after it has missed many heartbeats.
pub(crate) const SILENCE_MIN: Duration = Duration::from_secs(120);

/// What an operator may choose.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The limits on documents and filters.
    pub limits: Limits,
    /// How many nodes this one sends a document to, as its publisher or as a forwarder.
    pub fanout: u16,
    /// How long a document lasts if its publisher does not say. None is for good.
    pub default_ttl: Option<Duration>,
    /// When documents are sealed and merged.
    pub sealing: Sealing,
    /// A document for at least this many of the node's subscriptions is checked and stored for them all together.
    pub broadcast_min: usize,
    /// How documents say what they correct, and when they end.
    pub citation_rules: CitationRules,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            fanout: 8,
            default_ttl: None,
            sealing: Sealing::default(),
            broadcast_min: 32,
            citation_rules: CitationRules::default(),
        }
    }
}

/// The work that a filter gets on a thread that others wait for: a few milliseconds, or some passes over a
/// large document. One that needs more is decided on the blocking pool.
pub fn inline_budget(context: Context, document: &[u8]) -> Context {
    Context { work_max: context.work_max.min(200_000 + 4 * document.len() as u64), ..context }
}
