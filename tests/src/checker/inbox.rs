//! One subscription's events: nothing that may not be there, and all that must.

use std::collections::{BTreeMap, BTreeSet};

use netx_dissemination::EventKind;
use netx_schemas::{DocumentId, NodeId, delivery::GapReason};

use super::{
    Report, describe,
    model::{Model, UNCERTAINTY},
    serial,
};
use crate::history::{Act, Doc, Reading, Statement, Subscription};

pub(super) fn check(model: &Model<'_>, index: usize, report: &mut Report) {
    let subscription = &model.history.subscriptions[index];
    let mut complain = |what: String| {
        report.violations.push(format!("subscription {index} on node {}: {what}", subscription.node));
    };
    let mut inbox = Inbox {
        model,
        subscription,
        allowed: model.allowed(subscription),
        seen: BTreeSet::new(),
        notices: BTreeMap::new(),
    };
    for reading in &subscription.inbox {
        report.tally.events += 1;
        report.tally.late +=
            usize::from(matches!(reading.event.kind, EventKind::Document { late: true, .. }));
        if let Err(fault) = inbox.admit(reading) {
            complain(format!("event {} at {:.3?} {fault}", describe(&reading.event), reading.read));
        }
    }
    for (serial, statement) in model.history.statements.iter().enumerate() {
        let reasons = [
            model.owed_by_filter(subscription, statement),
            model.owed_as_correction(subscription, statement),
        ];
        let Some(owed) = reasons.into_iter().flatten().min() else { continue };
        let deadline =
            model.deadline(subscription, statement, owed).filter(|_| !inbox.has_gap_for(statement));
        report.tally.required += usize::from(deadline.is_some());
        let what = if matches!(statement.act, Act::Withdraw) { "withdrawal" } else { "publication" };
        let what = format!("{what} {serial} by node {}, owed from {owed:.3?}", statement.publisher);
        match (inbox.arrival(serial), deadline) {
            (None, Some(_)) => complain(format!("{what}, is missing")),
            (Some(Reading { read, .. }), Some(due)) if *read > due => {
                complain(format!("{what}, came at {read:.3?} and was due by {due:.3?}"));
            }
            (None, None) => {
                let while_open =
                    subscription.restored.unwrap_or_default().0 < owed && owed < subscription.ended;
                report.tally.excused += usize::from(while_open);
            }
            (Some(_), _) => {}
        }
    }
}

struct Inbox<'a> {
    model: &'a Model<'a>,
    subscription: &'a Subscription,
    allowed: Vec<bool>,
    /// The publications so far.
    seen: BTreeSet<usize>,
    /// How many notices of withdrawal there have been so far.
    notices: BTreeMap<(NodeId, DocumentId), usize>,
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl<'a> Inbox<'a> {
    fn subject(&self, statement: &Statement) -> (NodeId, DocumentId) {
        let history = self.model.history;
        (history.nodes[statement.publisher].id, history.documents[statement.document].id)
    }

    fn withdrawals(&self, subject: (NodeId, DocumentId)) -> impl Iterator<Item = (usize, &'a Statement)> {
        let statements = self.model.history.statements.iter().enumerate();
        statements.filter(move |(_, it)| matches!(it.act, Act::Withdraw) && self.subject(it) == subject)
    }

    /// The corrections of a document that may have expired or been withdrawn before they were delivered.
    fn ended_corrections(
        &self,
        (publisher, id): (NodeId, DocumentId),
        reading: &Reading,
    ) -> impl Iterator<Item = (usize, &'a Statement)> {
        let history = self.model.history;
        history.statements.iter().enumerate().filter(move |&(_, it)| {
            let Act::Publish { replaces, .. } = &it.act else { return false };
            let subject = self.subject(it);
            subject.0 == publisher
                && replaces.iter().any(|&original| history.documents[original].id == id)
                && (it.expiry().0 < reading.read + UNCERTAINTY
                    || self.withdrawals(subject).any(|(_, it)| it.attempt.asked < reading.read))
        })
    }

    /// Checks the next event against the model and the events before it.
    fn admit(&mut self, reading: &Reading) -> Result<(), &'static str> {
        match &reading.event.kind {
            EventKind::Document { .. } => self.admit_document(reading),
            &EventKind::Withdrawn { id, publisher } => {
                let causes =
                    self.withdrawals((publisher, id)).chain(self.ended_corrections((publisher, id), reading));
                let allowed = causes.filter(|&(serial, _)| self.allowed[serial]).count();
                let notices = self.notices.entry((publisher, id)).or_default();
                *notices += 1;
                require(*notices <= allowed, "stands for no withdrawal that concerns it")
            }
            EventKind::Gap { reason: GapReason::MailboxFull, .. } => Ok(()),
            EventKind::Gap { .. } => require(reading.read > self.model.retention, "is a false alarm"),
            _ => Err("has no cause"),
        }
    }

    fn admit_document(&mut self, reading: &Reading) -> Result<(), &'static str> {
        let history = self.model.history;
        let (EventKind::Document { id, publisher, late, bytes, .. }, Some(serial)) =
            (&reading.event.kind, serial(&reading.event))
        else {
            return Err("has lost its labels");
        };
        let statement = &history.statements[serial];
        let subject = (*publisher, *id);
        require(self.seen.insert(serial), "is a repeat")?;
        require(subject == self.subject(statement), "names the wrong publisher or document")?;
        require(*bytes == history.documents[statement.document].bytes, "has the wrong bytes")?;
        require(self.allowed[serial], "was not asked for")?;
        require(!reading.is_fresh || reading.read < statement.expiry().1 + UNCERTAINTY, "had expired")?;

        let mut earlier = self.seen.iter().filter(|&&it| it != serial).map(|&it| &history.statements[it]);
        let is_overtaken = earlier.clone().any(|other| {
            other.publisher == statement.publisher && statement.attempt.settled < other.attempt.asked
        });
        require(*late || !is_overtaken, "is out of order, and not marked late")?;
        let notices = self.notices.get(&subject).copied().unwrap_or(0);
        let older_withdrawals = (self.withdrawals(subject).chain(self.ended_corrections(subject, reading)))
            .filter(|(_, it)| it.attempt.asked < statement.attempt.settled || it.rolled_back.is_some());
        require(notices <= older_withdrawals.count(), "comes after the notice of its withdrawal")?;
        let is_known = earlier.any(|other| other.document == statement.document);
        require(!self.subscription.distinct || !is_known || self.may_be_news(serial), "is not distinct")
    }

    /// Whether bytes that have come before were retracted, or now come as a correction.
    fn may_be_news(&self, serial: usize) -> bool {
        let statements = &self.model.history.statements;
        let statement = &statements[serial];
        let replaces = |serial: usize| match &statements[serial].act {
            Act::Publish { replaces, .. } => &replaces[..],
            Act::Withdraw => &[],
        };
        self.notices.keys().any(|&(_, id)| id == self.subject(statement).1)
            || self.seen.iter().any(|&other| replaces(other).contains(&statement.document))
            || !replaces(serial).is_empty()
    }

    /// The event that settles what a statement owes.
    fn arrival(&self, number: usize) -> Option<&'a Reading> {
        let statements = &self.model.history.statements;
        let statement = &statements[number];
        let (publisher, id) = self.subject(statement);
        let document_of =
            |reading: &Reading| -> Option<Doc> { Some(statements[serial(&reading.event)?].document) };
        let inbox = &self.subscription.inbox;
        inbox.iter().find(|reading| match statement.act {
            // Another publisher's notice serves, unless the document has come again since.
            Act::Withdraw if self.subscription.distinct => {
                let is_undone = |later: &Reading| {
                    document_of(later) == Some(statement.document)
                        && later.event.seq > reading.event.seq
                        && later.read < statement.attempt.asked
                };
                matches!(reading.event.kind, EventKind::Withdrawn { id: other, .. } if other == id)
                    && !inbox.iter().any(is_undone)
            }
            Act::Withdraw => {
                reading.read > statement.attempt.asked
                    && reading.event.kind == EventKind::Withdrawn { id, publisher }
            }
            Act::Publish { .. } if self.subscription.distinct => {
                document_of(reading) == Some(statement.document)
            }
            Act::Publish { .. } => serial(&reading.event) == Some(number),
        })
    }

    /// Whether the subscriber has been told that retention ran out on what this publisher had for it.
    fn has_gap_for(&self, statement: &Statement) -> bool {
        let (from, _) = self.subject(statement);
        self.subscription.inbox.iter().any(|reading| match reading.event.kind {
            EventKind::Gap { publisher, reason: GapReason::Retention | GapReason::Absence } => {
                reading.read > statement.attempt.asked && publisher.is_none_or(|it| it == from)
            }
            _ => false,
        })
    }
}
