//! This node's view of who is in the overlay and who is up. No two nodes need agree on it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use netx_schemas::{NodeId, Point};
use tokio::time::Instant;

use super::Role;

/// Bounds what peers can make this node remember by naming others.
const MEMBERS_MAX: usize = 10_000;

/// A peer is believed until it has named this many strangers that never answer. Otherwise one holder could
/// put phantoms in the place of the others for good.
const UNPROVEN_MAX: usize = 24;

#[derive(Default)]
struct Member {
    /// Whose word it is known by, until it answers.
    named_by: Option<NodeId>,
    /// Only a reply counts: a request shows that one direction works.
    replied: Option<Instant>,
    pinged: Option<Instant>,
    absent_since: Option<Instant>,
    returns: u64,
}

pub(crate) struct Members {
    own: NodeId,
    others: BTreeMap<NodeId, Member>,
    /// What the network has certified. Hearsay adds nobody here.
    roles: BTreeMap<NodeId, Role>,
    /// Those that may not read everything, and so hold nothing.
    limited: BTreeSet<NodeId>,
    outbound_only: bool,
    /// The holders that are present, this node too.
    present: BTreeMap<Point, NodeId>,
    absent: usize,
    /// Counts the changes to who is present.
    pub(crate) epoch: u64,
    /// Counts the times that an absent member came back.
    pub(crate) returns: u64,
}

fn within(instant: Option<Instant>, span: Duration) -> bool {
    instant.is_some_and(|instant| instant.elapsed() < span)
}

impl Members {
    pub(crate) fn new(own: NodeId, outbound_only: bool) -> Self {
        let present = if outbound_only { [].into() } else { [(own.point(), own)].into() };
        Self {
            own,
            others: BTreeMap::new(),
            roles: BTreeMap::new(),
            limited: BTreeSet::new(),
            outbound_only,
            present,
            absent: 0,
            epoch: 0,
            returns: 0,
        }
    }

    pub(crate) fn role(&self, id: NodeId) -> Role {
        self.roles.get(&id).copied().unwrap_or(Role::Holder)
    }

    fn holds(&self, id: NodeId) -> bool {
        self.role(id) == Role::Holder
            && !self.limited.contains(&id)
            && !(id == self.own && self.outbound_only)
    }

    pub(crate) fn assign(&mut self, id: NodeId, role: Role, reads_all: bool) {
        let is_limit_new = if reads_all { self.limited.remove(&id) } else { self.limited.insert(id) };
        let is_role_new = id != self.own && self.roles.insert(id, role).unwrap_or(Role::Holder) != role;
        if !is_limit_new && !is_role_new {
            return;
        }
        self.present.remove(&id.point());
        if self.role(id).is_gone() {
            self.absent -= usize::from(self.others.remove(&id).is_some_and(|it| it.absent_since.is_some()));
        } else if id == self.own || self.others.get(&id).is_some_and(|member| member.absent_since.is_none()) {
            self.mark_present(id);
        }
        self.epoch += 1;
    }

    pub(crate) fn certified(&self) -> Vec<(NodeId, Role)> {
        self.roles.iter().map(|(&id, &role)| (id, role)).filter(|(_, role)| !role.is_gone()).collect()
    }

    fn mark_present(&mut self, id: NodeId) {
        if self.holds(id) {
            self.present.insert(id.point(), id);
        }
        self.epoch += 1;
    }

    /// Takes a stranger to be present. Hearsay never brings back a member that was found absent.
    pub(crate) fn learn(&mut self, id: NodeId) {
        if id != self.own
            && !self.others.contains_key(&id)
            && self.others.len() < MEMBERS_MAX
            && !self.role(id).is_gone()
        {
            self.others.insert(id, Member::default());
            self.mark_present(id);
        }
    }

    /// Learns of the certified holders nearest to a point. Kademlia does not know who holds nothing, and may name only such.
    pub(crate) fn learn_holders_near(&mut self, point: Point, count: usize) {
        if !self.limited.is_empty() {
            let mut holders = Vec::from_iter(self.roles.keys().copied().filter(|&id| self.holds(id)));
            holders.retain(|&id| !self.is_absent(id));
            holders.sort_by_cached_key(|id| point.distance(id.point()));
            holders.into_iter().take(count).for_each(|id| self.learn(id));
        }
    }

    /// Learns of a stranger on a peer's word.
    pub(crate) fn hear(&mut self, peer: NodeId, id: NodeId) {
        let unproven = || self.others.values().filter(|member| member.named_by == Some(peer)).count();
        if id != self.own && !self.others.contains_key(&id) && unproven() < UNPROVEN_MAX {
            self.learn(id);
            self.others.entry(id).and_modify(|member| member.named_by = Some(peer));
        }
    }

    pub(crate) fn replied(&mut self, id: NodeId) {
        self.learn(id);
        let Some(member) = self.others.get_mut(&id) else { return };
        member.replied = Some(Instant::now());
        member.named_by = None;
        if member.absent_since.take().is_some() {
            member.returns += 1;
            self.returns += 1;
            self.absent -= 1;
            self.mark_present(id);
        }
    }

    /// Marks a member absent, unless it has replied to anything since `asked`.
    pub(crate) fn unanswered(&mut self, id: NodeId, asked: Instant) {
        self.learn(id);
        if let Some(member) = self.others.get_mut(&id)
            && member.absent_since.is_none()
            && member.replied.is_none_or(|replied| replied <= asked)
        {
            self.present.remove(&id.point());
            self.absent += 1;
            member.absent_since = Some(Instant::now());
            self.epoch += 1;
        }
    }

    pub(crate) fn replied_within(&self, id: NodeId, span: Duration) -> bool {
        self.others.get(&id).is_some_and(|member| within(member.replied, span))
    }

    /// Whether the caller should ping: true unless a ping begun within `span` is still unanswered.
    pub(crate) fn claim_ping(&mut self, id: NodeId, span: Duration) -> bool {
        self.learn(id);
        let Some(member) = self.others.get_mut(&id) else { return false };
        let free = !within(member.pinged, span) || member.replied > member.pinged;
        if free {
            member.pinged = Some(Instant::now());
        }
        free
    }

    pub(crate) fn release_ping(&mut self, id: NodeId) {
        if let Some(member) = self.others.get_mut(&id) {
            member.pinged = None;
        }
    }

    pub(crate) fn is_absent(&self, id: NodeId) -> bool {
        self.others.get(&id).map_or_else(|| self.role(id).is_gone(), |member| member.absent_since.is_some())
    }

    pub(crate) fn select(&self, wanted: fn(bool) -> bool) -> Vec<NodeId> {
        self.others.iter().filter(|(_, it)| wanted(it.absent_since.is_some())).map(|(&id, _)| id).collect()
    }

    pub(crate) fn returns_of(&self, id: NodeId) -> u64 {
        self.others.get(&id).map_or(0, |member| member.returns)
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.absent > 0 && self.absent == self.others.len()
    }

    /// How many holders are thought to be up, this node included.
    pub(crate) fn present(&self) -> usize {
        self.present.len()
    }

    pub(crate) fn any_absent(&self) -> bool {
        self.absent > 0
    }

    /// The absent members that have gone longest without a ping, if that is at least `span`.
    pub(crate) fn due_for_ping(&self, span: Duration, count: usize) -> Vec<NodeId> {
        let mut due: Vec<_> = (self.others.iter())
            .filter(|(_, member)| member.absent_since.is_some() && !within(member.pinged, span))
            .map(|(&id, member)| (member.pinged, id))
            .collect();
        due.sort_unstable();
        due.into_iter().take(count).map(|(_, id)| id).collect()
    }

    /// Forgets those absent for longer than `span`, unless it is this node that is cut off.
    pub(crate) fn forget_departed(&mut self, span: Duration) {
        if !self.is_cut_off() {
            let departed =
                |_: &_, it: &mut Member| it.absent_since.is_some() && !within(it.absent_since, span);
            self.absent -= self.others.extract_if(.., departed).count();
        }
    }

    /// The present holders closest to a point, closest first. A node that reaches none stands in for them.
    pub(crate) fn closest(&self, point: Point, count: usize, except: Option<NodeId>) -> Vec<NodeId> {
        let mut ranked = Vec::new();
        for bits in (0..=(self.present() / count.max(1)).max(1).ilog2()).rev() {
            let near = self.present.range(point.neighbourhood(bits)).filter(|&(_, &id)| Some(id) != except);
            ranked = near.map(|(&other, &id)| (point.distance(other), id)).collect();
            if ranked.len() >= count {
                break;
            }
        }
        if ranked.is_empty() && except != Some(self.own) {
            return vec![self.own];
        }
        ranked.sort_unstable();
        ranked.into_iter().take(count).map(|(_, id)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_are_those_of_a_full_sort() {
        let mut ids: Vec<_> = (0..200).map(|n| NodeId([n; 32])).collect();
        let mut members = Members::new(ids[0], false);
        ids.iter().for_each(|&id| members.learn(id));
        ids.drain(150..).for_each(|id| members.unanswered(id, Instant::now()));
        for key in 0..100 {
            let point = Point::of(&[key]);
            ids.sort_by_key(|id| point.distance(id.point()));
            assert_eq!(members.closest(point, 3, None), ids[..3]);
            assert_eq!(members.closest(point, 6, Some(ids[0])), ids[1..7]);
            assert_eq!(members.closest(point, 999, None), ids);
        }
    }
}
