//! Compares what users saw with what they were promised.

mod inbox;
mod model;
mod probes;
mod pull;

use std::{fmt, ops::AddAssign, time::Duration};

use netx_dissemination::{Event, EventKind};

use self::model::Model;
use crate::{World, history::SERIAL};

/// Delivery resumes within this time of becoming possible.
pub const RESUMPTION: Duration = Duration::from_secs(15);

/// How much there was to check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Faults that struck.
    pub faults: usize,
    /// Publications and withdrawals that were acknowledged.
    pub statements: usize,
    /// Events that had to arrive.
    pub required: usize,
    /// Events that would have had to, but for a lost disk or a user's change of mind, and did not.
    pub excused: usize,
    /// Events that arrived.
    pub events: usize,
    /// Documents that were marked late.
    pub late: usize,
    /// Hits that queries had to return.
    pub hits: usize,
    /// Hits that answers missed during faults, and had to own up to.
    pub admitted: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.faults += other.faults;
        self.statements += other.statements;
        self.required += other.required;
        self.excused += other.excused;
        self.events += other.events;
        self.late += other.late;
        self.hits += other.hits;
        self.admitted += other.admitted;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, statements, required, excused, events, late, hits, admitted } = self;
        write!(f, "{faults} faults, {statements} publications and withdrawals, {events} events ")?;
        write!(f, "({required} required, {late} late, {excused} more excused), {hits} required hits, ")?;
        write!(f, "{admitted} hits missed during faults")
    }
}

/// The checker's findings on one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Each broken promise, in words.
    pub violations: Vec<String>,
    /// How much there was to check.
    pub tally: Tally,
    /// Equal for two runs only if they sent the same bytes at the same times.
    pub fingerprint: blake3::Hash,
}

impl World {
    /// Checks every inbox, every message, and the answers to some queries. All faults must have ended
    /// at least [`RESUMPTION`] ago.
    pub async fn check(&self) -> Report {
        let answers = pull::ask(self).await;
        let copies = self.copies();
        let fingerprint = self.fingerprint();
        self.now();
        let history = &*self.history.lock();
        let statements = history.statements.iter().filter(|it| it.attempt.answered.is_some()).count();
        let tally = Tally { faults: history.faults, statements, ..Tally::default() };
        let mut report = Report { violations: history.complaints.clone(), tally, fingerprint };
        let model = Model::new(history, self.setup.settings.retention);
        for index in 0..history.subscriptions.len() {
            inbox::check(&model, index, &mut report);
        }
        answers.check(&model, &mut report);
        probes::check(&model, &mut report);
        for (&(node, document), times) in &copies {
            if !model.may_see(node, document) {
                let violation = format!("node {node} was sent document {document} unasked, at {times:.3?}");
                report.violations.push(violation);
            }
        }
        report
    }
}

/// The publication that an event stands for.
fn serial(event: &Event) -> Option<usize> {
    let EventKind::Document { meta, .. } = &event.kind else { return None };
    meta.get(SERIAL)?.parse().ok()
}

/// An event in a few words.
pub(crate) fn describe(event: &Event) -> String {
    match (&event.kind, serial(event)) {
        (EventKind::Document { late: false, .. }, Some(serial)) => {
            format!("{}: publication {serial}", event.seq)
        }
        (EventKind::Document { late: true, .. }, Some(serial)) => {
            format!("{}: late publication {serial}", event.seq)
        }
        (kind, _) => format!("{}: {kind:?}", event.seq),
    }
}
