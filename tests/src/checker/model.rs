//! The naive model: every filter on every document, and from that who must and who may get what.
//!
//! It knows nothing of shards, trees or mailboxes. Its inputs are when users asked and were answered,
//! when nodes were up, and when the network was whole.

use std::{collections::BTreeMap, time::Duration};

use netx_xpath::{Context, Document, Filter, Limits};

use super::{RESUMPTION, serial};
use crate::history::{Act, Doc, History, NEVER, Node, Reading, Statement, Subscription, Time};

/// Clocks disagree, so a node knows when something happened elsewhere only to within the delays of the
/// messages that told it. This much is "just before" a subscription, and "just after" an expiry.
pub(super) const UNCERTAINTY: Duration = Duration::from_secs(20);

pub(super) struct Model<'a> {
    pub(super) history: &'a History,
    pub(super) retention: Duration,
    documents: Vec<Document>,
    /// For each filter, whether each document matches.
    matches: BTreeMap<&'a str, Vec<bool>>,
    /// For each subscription, whether its node may be sent each statement.
    visible: Vec<Vec<bool>>,
}

impl Statement {
    pub(super) fn publishes(&self, publisher: Node, document: Doc) -> bool {
        (self.publisher, self.document) == (publisher, document) && matches!(self.act, Act::Publish { .. })
    }

    /// Whether this replaces or withdraws what an earlier statement published, or may do.
    pub(super) fn corrects(&self, original: &Self) -> bool {
        let targets = match &self.act {
            Act::Publish { replaces, .. } => replaces,
            Act::Withdraw => std::slice::from_ref(&self.document),
        };
        original.attempt.asked < self.attempt.settled
            && targets.iter().any(|&target| original.publishes(self.publisher, target))
    }

    /// The earliest and the latest time at which it expires.
    pub(super) fn expiry(&self) -> (Time, Time) {
        match self.act {
            Act::Publish { ttl: Some(ttl), .. } => (self.attempt.asked + ttl, self.attempt.settled + ttl),
            _ => (NEVER, NEVER),
        }
    }
}

impl Subscription {
    /// When a term had certainly given way to the next.
    fn term_end(&self, term: usize) -> Time {
        self.terms.get(term + 1).map_or(NEVER, |next| next.attempt.settled)
    }
}

impl<'a> Model<'a> {
    pub(super) fn new(history: &'a History, retention: Duration) -> Self {
        let parse = |bytes| Document::parse(bytes, &Limits::default()).expect("it was published");
        let documents = history.documents.iter().map(|document| parse(&document.bytes)).collect();
        let mut model = Self { history, retention, documents, matches: BTreeMap::new(), visible: Vec::new() };
        for term in history.subscriptions.iter().flat_map(|subscription| &subscription.terms) {
            if !model.matches.contains_key(term.xpath.as_str()) {
                model.matches.insert(&term.xpath, model.evaluate(&term.xpath));
            }
        }
        model.visible = history.subscriptions.iter().map(|it| model.allowed(it)).collect();
        model
    }

    /// Whether each document matches a filter.
    pub(super) fn evaluate(&self, xpath: &str) -> Vec<bool> {
        let filter = Filter::compile(&xpath.into(), &Limits::default()).expect("the filter is valid");
        let context = Context::at(0, u64::MAX);
        let matches = |document| filter.matches(document, &context).expect("it is little work");
        self.documents.iter().map(matches).collect()
    }

    /// Whether each statement may appear in a subscription. A publisher goes by a filter until it has had
    /// the chance to hear that it has ended, also if it ended because a backup was restored.
    pub(super) fn allowed(&self, subscription: &Subscription) -> Vec<bool> {
        let own = self.reaching(subscription, |term, statement| {
            let ended = subscription.term_end(term).min(subscription.ended);
            let calm = self.history.calm(&[statement.publisher, subscription.node], ended, RESUMPTION);
            calm.is_none_or(|calm| statement.attempt.asked < calm + RESUMPTION)
        });
        let Some((_, original)) = subscription.restored else { return own };
        let forgotten = self.allowed(&self.history.subscriptions[original]);
        own.into_iter().zip(forgotten).map(|(own, forgotten)| own || forgotten).collect()
    }

    /// Whether each statement matches a term that had begun and `still_holds`, or corrects one that does.
    fn reaching(
        &self,
        subscription: &Subscription,
        still_holds: impl Fn(usize, &Statement) -> bool,
    ) -> Vec<bool> {
        let statements = &self.history.statements;
        let matches = |statement: &Statement| {
            subscription.terms.iter().enumerate().any(|(index, term)| {
                let start = term.attempt.asked.saturating_sub(term.since.unwrap_or_default());
                matches!(statement.act, Act::Publish { .. })
                    && self.matches[term.xpath.as_str()][statement.document]
                    && start < statement.attempt.settled + UNCERTAINTY
                    && still_holds(index, statement)
            })
        };
        let mut reaching: Vec<bool> = statements.iter().map(matches).collect();
        let mut originals: Vec<usize> = (0..statements.len()).filter(|&serial| reaching[serial]).collect();
        while let Some(original) = originals.pop() {
            for (serial, statement) in statements.iter().enumerate() {
                if statement.corrects(&statements[original])
                    && !std::mem::replace(&mut reaching[serial], true)
                {
                    originals.push(serial);
                }
            }
        }
        reaching
    }

    /// Whether a node may be sent a document in readable form.
    pub(super) fn may_see(&self, node: Node, document: Doc) -> bool {
        let History { subscriptions, statements, fetched, .. } = self.history;
        let mut own = subscriptions.iter().zip(&self.visible).filter(|(it, _)| it.node == node);
        fetched.contains(&(node, document))
            || own.any(|(_, visible)| {
                statements
                    .iter()
                    .zip(visible)
                    .any(|(it, &visible)| visible && it.publishes(it.publisher, document))
            })
    }

    /// From when a publication is owed to a subscription because it matches, if it is.
    pub(super) fn owed_by_filter(&self, subscription: &Subscription, statement: &Statement) -> Option<Time> {
        let asked = statement.attempt.asked;
        let answered = statement.attempt.answered?;
        let confirmed = subscription.terms[0].attempt.answered?;
        let is_replay = asked < confirmed;
        if matches!(statement.act, Act::Withdraw)
            || is_replay && asked < confirmed.saturating_sub(subscription.terms[0].since?)
        {
            return None;
        }
        // While one filter takes over from another, only what matches both is certain.
        let mut owed = answered;
        for (index, term) in subscription.terms.iter().enumerate() {
            if (index == 0 || term.attempt.asked < answered) && asked < subscription.term_end(index) {
                self.matches[term.xpath.as_str()][statement.document].then_some(())?;
                owed = owed.max(term.attempt.answered?);
            }
        }
        // A replay is of what is stored, which a replaced document no longer is.
        (!is_replay || !self.history.statements.iter().any(|it| it.corrects(statement))).then_some(owed)
    }

    /// From when a statement is owed to a subscription because it corrects what is in its inbox, if it is.
    pub(super) fn owed_as_correction(
        &self,
        subscription: &Subscription,
        statement: &Statement,
    ) -> Option<Time> {
        let History { statements, nodes, .. } = self.history;
        let answered = statement.attempt.answered?;
        let owed = |reading: &Reading| {
            let original = statements.get(serial(&reading.event)?)?;
            let is_withdrawn_already = |other: &Statement| {
                matches!(other.act, Act::Withdraw)
                    && other.corrects(original)
                    && other.attempt.asked < answered
            };
            // A publisher that was restored from a backup no longer knows whom it has sent what since.
            let is_forgotten = (nodes[original.publisher].forgotten.iter())
                .any(|span| span.start < reading.read && original.attempt.asked < span.end);
            let is_owed = statement.corrects(original)
                && original.attempt.settled < statement.attempt.asked
                && answered < original.expiry().0
                && !statements
                    .iter()
                    .any(|other| !std::ptr::eq(other, statement) && is_withdrawn_already(other))
                && !is_forgotten;
            is_owed.then_some(answered.max(reading.read))
        };
        subscription.inbox.iter().filter_map(owed).min()
    }

    /// By when what is owed must have arrived. None if something took it away before that.
    pub(super) fn deadline(
        &self,
        subscription: &Subscription,
        statement: &Statement,
        owed: Time,
    ) -> Option<Time> {
        let calm = self.history.calm(&[statement.publisher, subscription.node], owed, RESUMPTION)?;
        let withdrawals = self.history.statements.iter().filter(|it| matches!(it.act, Act::Withdraw));
        let withdrawn = withdrawals.filter(|it| it.corrects(statement)).map(|it| it.attempt.asked);
        let ends = withdrawn.chain(statement.rolled_back).chain([subscription.ended, statement.expiry().0]);
        let is_on_lost_disk =
            subscription.restored.is_some_and(|(restored, _)| statement.attempt.asked < restored);
        Some(calm + RESUMPTION).filter(|&deadline| !is_on_lost_disk && Some(deadline) < ends.min())
    }
}
