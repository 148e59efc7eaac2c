//! Giving rights and labels, by a ticket or to a running member.

use std::{collections::BTreeSet, sync::Arc};

use netx_rendezvous::Denied;
use netx_schemas::{
    NodeId, Signed, encode,
    membership::{Fact, OverlayKey, Right, Rights, Terms},
};
use netx_store::Clock;
use netx_xpath::FilterSource;

use crate::{
    NetError, Transport,
    gossip::{self, PATIENCE},
    label::is_label,
    membership_log::Source,
};

/// A change of terms. What is `None` stays as it is, and `Some(None)` clears.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TermsChange {
    /// The rights.
    pub may: Option<BTreeSet<Right>>,
    /// What may be published.
    pub publishes: Option<Option<FilterSource>>,
    /// What may be read.
    pub reads: Option<Option<FilterSource>>,
    /// The label to vouch for.
    pub label: Option<Option<String>>,
}

fn require(own: &Rights, needed: impl IntoIterator<Item = Right>) -> Result<(), NetError> {
    let lacking = needed.into_iter().find(|&right| !own.has(right));
    lacking.map_or(Ok(()), |right| Err(Denied::Lacks(right).into()))
}

impl TermsChange {
    /// Fails unless somebody with the rights `own` may make it, by using one of them.
    pub(crate) fn check(&self, own: &Rights, used: Right) -> Result<(), NetError> {
        require(own, [used])?;
        require(own, self.may.iter().flatten().copied())?;
        require(own, self.label.iter().flatten().map(|_| Right::Admin))
    }

    pub(crate) fn applied_to(self, Terms { mut rights, label }: Terms) -> Result<Terms, NetError> {
        rights.may = self.may.unwrap_or(rights.may);
        for (right, filters, change) in [
            (Right::Publish, &mut rights.publishes, self.publishes),
            (Right::Read, &mut rights.reads, self.reads),
        ] {
            match change {
                Some(Some(_)) if !rights.may.contains(&right) => return Err(NetError::IdleFilter(right)),
                Some(filter) => *filters = Vec::from_iter(filter.map(Arc::new)),
                None if !rights.may.contains(&right) => filters.clear(),
                None => {}
            }
        }
        let label = self.label.unwrap_or(label);
        if !label.as_deref().is_none_or(is_label) {
            return Err(NetError::Label);
        }
        if encode(&Some(&rights)).len() > Terms::BYTES_MAX {
            return Err(NetError::RightsTooLarge);
        }
        Ok(Terms { rights, label })
    }
}

impl Transport {
    /// Changes a member's terms, and returns how many peers have that on disk.
    pub async fn grant(
        &self,
        node: NodeId,
        change: TermsChange,
        key: Option<&OverlayKey>,
    ) -> Result<usize, NetError> {
        let state = &self.state;
        // Whoever the member has invited keeps its rights only if this node has heard of it.
        self.catch_up().await;
        let signer = self.signer(key)?;
        let by = key.is_none().then_some(state.credentials.certificate);
        let fact = state.update_log(|update| {
            let own = update.log.rights_of(by);
            change.check(&own, Right::Admin)?;
            let before = update.log.terms(node).unwrap_or_default();
            let is_relabelled = change.label.is_some();
            let Terms { rights, label } = {
                // A right that is given back has the filters that it had.
                let rights = Rights { may: before.rights.may.clone(), ..update.log.last_filters(node) };
                change.applied_to(Terms { rights, label: before.label })?
            };
            let rights = Some(rights).filter(|rights| *rights != before.rights);
            if let Some(rights) = &rights {
                require(&own, rights.may.iter().copied())?;
                if (rights.has(Right::Admin) || before.rights.has(Right::Admin))
                    && !update.log.is_over(by, node)
                {
                    return Err(NetError::NotOverAdmin(node));
                }
            }
            let label = is_relabelled.then_some(label);
            let draft = update.log.draft_assignment(by, node, rights, label, Clock::system().now_us());
            let fact = Fact::Assignment(Signed::new(signer, draft).into());
            update.add(fact.clone(), Source::Member).map_err(NetError::Unrecorded)?;
            Ok(fact)
        })?;
        state.report_standings();
        state.membership.saved().await?;
        Ok(gossip::tell_all(state, vec![fact], PATIENCE).await)
    }
}
