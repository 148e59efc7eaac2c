//! What users did, what they were told, and what went wrong meanwhile. The checker reads only this.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use bytes::Bytes;
use netx_dissemination::Event;
use netx_schemas::{DocumentId, NodeId};

/// A node, by the order of joining.
pub type Node = usize;

/// A document, by the order of writing.
pub type Doc = usize;

/// True time since the run began. No two entries of a history have the same.
pub type Time = Duration;

/// The end of what has not ended.
pub(crate) const NEVER: Time = Duration::from_secs(u32::MAX as u64);

/// The label that tells which publication an event stands for.
pub(crate) const SERIAL: &str = "serial";

/// A request, with any retries. Until it is answered it may or may not have taken effect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub(crate) asked: Time,
    pub(crate) answered: Option<Time>,
    /// When it took effect at the latest, if it ever did: the answer, or the end of the run that had it.
    pub(crate) settled: Time,
}

impl Attempt {
    pub(crate) fn at(asked: Time) -> Self {
        Self { asked, answered: None, settled: NEVER }
    }
}

pub(crate) struct Document {
    pub(crate) bytes: Bytes,
    pub(crate) id: DocumentId,
}

#[derive(Clone, Debug)]
pub(crate) enum Act {
    Publish { ttl: Option<Duration>, replaces: Vec<Doc> },
    Withdraw,
}

/// A publication or a withdrawal.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub(crate) publisher: Node,
    pub(crate) document: Doc,
    pub(crate) act: Act,
    pub(crate) attempt: Attempt,
    /// When its publisher went down, to be restored from a backup that lacks it.
    pub(crate) rolled_back: Option<Time>,
}

/// One filter of a subscription.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(crate) xpath: String,
    pub(crate) since: Option<Duration>,
    pub(crate) attempt: Attempt,
}

/// An event, as a reader saw it.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub(crate) event: Event,
    pub(crate) read: Time,
    /// Whether the reader was waiting for it, so that it was stored at that very time.
    pub(crate) is_fresh: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Subscription {
    pub(crate) node: Node,
    pub(crate) name: String,
    pub(crate) distinct: bool,
    pub(crate) keep: bool,
    pub(crate) terms: Vec<Term>,
    /// When it was asked to end, or its node went down to lose its disk.
    pub(crate) ended: Time,
    /// If it came back with a backup, when its node started on that, and the subscription that it was.
    pub(crate) restored: Option<(Time, usize)>,
    pub(crate) inbox: Vec<Reading>,
    /// The highest acknowledgement that was answered.
    pub(crate) acknowledged: u64,
}

/// A query or a `get` that was made while faults were striking.
pub(crate) struct Probe {
    pub(crate) node: Node,
    pub(crate) question: Question,
    pub(crate) during: Range<Time>,
    pub(crate) found: BTreeSet<DocumentId>,
    pub(crate) lacks: BTreeSet<NodeId>,
}

#[derive(Debug)]
pub(crate) enum Question {
    Query(String),
    Get(Doc),
}

pub(crate) struct Life {
    pub(crate) id: NodeId,
    pub(crate) runs: Vec<Range<Time>>,
    /// When it began to stop in good order.
    pub(crate) stops: Vec<Time>,
    pub(crate) has_departed: bool,
    /// For each restoring, from the backup to the node's going down.
    pub(crate) forgotten: Vec<Range<Time>>,
}

impl Life {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stops.last() > self.runs.last().map(|run| &run.start)
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) nodes: Vec<Life>,
    pub(crate) documents: Vec<Document>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) subscriptions: Vec<Subscription>,
    /// When the network had a fault, or some disk was full.
    pub(crate) disturbances: Vec<Range<Time>>,
    /// The documents that a node has asked for by id.
    pub(crate) fetched: BTreeSet<(Node, Doc)>,
    pub(crate) probes: Vec<Probe>,
    /// Broken promises that showed while the run went on.
    pub(crate) complaints: Vec<String>,
    pub(crate) faults: usize,
    pub(crate) latest: Time,
}

impl History {
    /// The subscription that has this name on a node now.
    pub(crate) fn open(&self, node: Node, name: &str) -> Option<usize> {
        self.subscriptions.iter().position(|it| it.node == node && it.name == name && it.ended == NEVER)
    }

    /// The first time from `from` on that begins a `span` with these nodes up and no disturbance.
    pub(crate) fn calm(&self, nodes: &[Node], from: Time, span: Duration) -> Option<Time> {
        let runs = nodes.iter().flat_map(|&node| &self.nodes[node].runs);
        let changes = runs.map(|run| run.start).chain(self.disturbances.iter().map(|it| it.end));
        let is_calm = |&start: &Time| {
            let end = start + span;
            let is_up =
                |&node: &Node| self.nodes[node].runs.iter().any(|it| it.start <= start && end <= it.end);
            end <= self.latest
                && nodes.iter().all(is_up)
                && self.disturbances.iter().all(|it| it.end <= start || end <= it.start)
        };
        changes.filter(|&change| change > from).chain([from]).filter(is_calm).min()
    }
}
