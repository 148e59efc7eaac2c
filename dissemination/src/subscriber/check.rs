//! Checking a publisher's word that a document matches some of this node's subscriptions.

use netx_schemas::delivery::SubscriptionId;
use netx_xpath::{Context, Document, Filter};

use super::{Inbox, Registry};

impl Inbox {
    /// Keeps those of some subscriptions, in ascending order, that the document matches or may match.
    pub(super) fn retain_matching(
        &self,
        ids: &mut Vec<SubscriptionId>,
        document: &Document,
        context: &Context,
    ) {
        if ids.len() >= self.broadcast_min {
            return self.registry.lock().retain_matching_together(ids, document, context);
        }
        let may_match = |filter: &Filter| filter.matches(document, context).unwrap_or(true);
        ids.retain(|id| {
            let filters = self.registry.lock().subscriptions.get(id).and_then(|it| it.filters.clone());
            filters.is_none_or(|all| all.iter().any(may_match))
        });
    }
}

impl Registry {
    fn retain_matching_together(
        &mut self,
        ids: &mut Vec<SubscriptionId>,
        document: &Document,
        context: &Context,
    ) {
        let mut matches =
            self.matcher.matches(document, context).into_iter().map(|((id, _), _)| id).peekable();
        ids.retain(|&id| {
            while matches.next_if(|&other| other < id).is_some() {}
            if matches.peek() == Some(&id) {
                return true;
            }
            // It is new to the matcher, or the publisher is wrong.
            let Some(subscription) = self.subscriptions.get_mut(&id) else { return false };
            let Some(filters) = &subscription.filters else { return true };
            if std::mem::replace(&mut subscription.is_in_matcher, true) {
                return false;
            }
            filters
                .iter()
                .zip(0..)
                .for_each(|(filter, version)| self.matcher.insert((id, version), filter.clone()));
            filters.iter().any(|filter| filter.matches(document, context).unwrap_or(true))
        });
    }

    /// Call it when a subscription's filters change or go.
    pub(super) fn leave_matcher(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        if std::mem::take(&mut subscription.is_in_matcher) {
            let versions = subscription.filters.as_ref().map_or(0, |filters| filters.len());
            (0..versions).for_each(|version| _ = self.matcher.remove(&(id, version)));
        }
    }
}
