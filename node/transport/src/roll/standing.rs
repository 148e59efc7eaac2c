//! Which certificates and revocations count.

use std::{collections::BTreeSet, mem};

use netx_schemas::membership::{FactId, Revocation};

use super::{Roll, Seat, Standing};

impl Roll {
    /// Works out what the latest revocations mean.
    pub(crate) fn settle(&mut self) {
        if !mem::take(&mut self.unsettled) {
            return;
        }
        let top_down: Vec<_> = self.facts.values().map(|(id, _)| *id).collect();
        let mut changed = Vec::new();
        for id in top_down {
            let Some(standing) = self.seats.get(&id).map(|seat| self.standing(id, seat)) else { continue };
            let seat = self.seats.get_mut(&id).expect("just seen");
            changed.extend((mem::replace(&mut seat.standing, standing) != standing).then_some(seat.member));
            for order in self.orders_by.get(&id).into_iter().flatten() {
                let in_force = self.backs(id, *order);
                self.orders.entry(*order).and_modify(|order| order.in_force = in_force);
            }
        }
        changed.into_iter().for_each(|member| self.report(member));
        if self.is_crowded() {
            self.forget_the_fallen();
        }
    }

    /// Gives back the room that a member took by inviting keys without end. They stay out all the same.
    fn forget_the_fallen(&mut self) {
        // A revocation also voids its target's ticket, so it must stay while the ticket's issuer counts. Its
        // target then stays too.
        let is_cut_off = |parent| self.seats.get(&parent).is_some_and(|it| it.standing == Standing::Fallen);
        let targets: BTreeSet<_> =
            self.orders_on.keys().flat_map(|ticket| self.in_force_on(*ticket)).map(|it| it.target).collect();
        let is_needless = |(id, seat): &(&FactId, &Seat)| {
            seat.standing == Standing::Fallen
                && (!targets.contains(id) || seat.parent.is_some_and(is_cut_off))
        };
        let mut forgotten: Vec<_> = self.seats.iter().filter(is_needless).map(|(id, _)| *id).collect();
        for id in &forgotten {
            self.seats.remove(id);
        }
        for member in self.members.values_mut() {
            member.seats.retain(|seat| self.seats.contains_key(seat));
        }
        forgotten
            .extend(self.members.extract_if(.., |_, it| it.seats.is_empty()).flat_map(|(_, it)| it.note));
        forgotten.into_iter().for_each(|id| self.remove(id));

        let is_idle =
            |id: &FactId| self.revocation(*id).is_none_or(|it| !self.seats.contains_key(&it.target));
        for id in Vec::from_iter(self.orders.keys().copied().filter(is_idle)) {
            self.orders.remove(&id);
            self.remove(id);
        }
        for lists in [&mut self.orders_on, &mut self.orders_by] {
            lists.values_mut().for_each(|list| list.retain(|id| self.orders.contains_key(id)));
            lists.retain(|_, list| !list.is_empty());
        }
    }

    pub(super) fn standing(&self, id: FactId, seat: &Seat) -> Standing {
        let mut standing = Standing::Good;
        for revocation in self.in_force_on(seat.ticket) {
            if revocation.target == id {
                standing = Standing::Revoked;
            } else if revocation.spared.binary_search(&id).is_err() {
                return Standing::Fallen;
            }
        }
        if seat.parent.is_none_or(|parent| self.backs(parent, id)) { standing } else { Standing::Fallen }
    }

    /// Whether a fact counts that the holder of a certificate signed.
    pub(super) fn backs(&self, certificate: FactId, fact: FactId) -> bool {
        self.seats.get(&certificate).is_some_and(|seat| match seat.standing {
            Standing::Good => true,
            Standing::Fallen => false,
            Standing::Revoked => (self.in_force_on(seat.ticket).filter(|it| it.target == certificate))
                .all(|it| it.spared.binary_search(&fact).is_ok()),
        })
    }

    fn in_force_on(&self, ticket: FactId) -> impl Iterator<Item = &Revocation> {
        let all = self.orders_on.get(&ticket).into_iter().flatten();
        all.filter(|id| self.orders[id].in_force).filter_map(|id| self.revocation(*id))
    }
}
