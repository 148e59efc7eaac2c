//! Logging what becomes of the members.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_rendezvous::{Role, Rpc, either};
use netx_schemas::membership::Rights;
use netx_transport::{Entry, Label, Transport};
use tokio::time::sleep;
use tracing::info;

use crate::{NodeId, api::party::short_name};

/// Changes gather this long, so that a newcomer's label is known, and a large overlay is seldom gone through.
const GATHERING: Duration = Duration::from_millis(200);

#[derive(PartialEq)]
struct Seen {
    label: Option<Label>,
    rights: Rights,
    inviter: Option<NodeId>,
    role: Role,
    is_down: bool,
}

fn survey(transport: &Transport, rpc: &Rpc) -> BTreeMap<NodeId, Seen> {
    let see = |Entry { id, label, rights, inviter, role, .. }| {
        (id, Seen { label, rights, inviter, role, is_down: rpc.is_absent(id) })
    };
    transport.entries().into_iter().map(see).collect()
}

/// The filters themselves may be long, and `netx members` shows them.
fn describe(rights: &Rights) -> String {
    let may = Vec::from_iter(rights.may.iter().map(ToString::to_string)).join(",");
    let limits =
        [(&rights.publishes, ", with a filter on publishing"), (&rights.reads, ", with a filter on reading")];
    let limits = String::from_iter(
        limits.into_iter().filter(|(filters, _)| !filters.is_empty()).map(|(_, words)| words),
    );
    format!("{}{limits}", if may.is_empty() { "nothing" } else { &may })
}

fn changes(before: Option<&Seen>, now: &Seen, members: &BTreeMap<NodeId, Seen>) -> Vec<String> {
    let was_in = before.is_some_and(|it| !it.role.is_gone());
    let rights = describe(&now.rights);
    let Some(before) = before.filter(|_| was_in && !now.role.is_gone()) else {
        let name = |id| short_name(id, members.get(&id).and_then(|it| it.label.as_ref()));
        return Vec::from_iter(match (before.map(|it| it.role), now.role) {
            (Some(before), now) if before == now => None,
            (_, Role::Left) => Some("has left".into()),
            (_, Role::Revoked) => Some("has been revoked".into()),
            (Some(_), _) => Some("is a member again".into()),
            (None, _) => {
                let inviter = now.inviter.map_or("the overlay's key".into(), name);
                Some(format!("has joined, invited by {inviter}, and may {rights}"))
            }
        });
    };
    let mut changes = Vec::new();
    changes.extend((before.label != now.label).then(|| "has a new label".into()));
    changes.extend((before.rights != now.rights).then(|| format!("has new rights, and may {rights}")));
    changes.extend(
        (before.is_down != now.is_down).then(|| if now.is_down { "is down" } else { "is back" }.into()),
    );
    changes
}

/// It goes on from how they stand at the call.
pub(crate) fn keep_logging(transport: Arc<Transport>, rpc: Arc<Rpc>) -> impl Future<Output = ()> {
    let mut known = survey(&transport, &rpc);
    async move {
        loop {
            let has_changed = || survey(&transport, &rpc) != known;
            either(rpc.membership.until(has_changed), rpc.entitlements.changed.until(has_changed)).await;
            sleep(GATHERING).await;
            let members = survey(&transport, &rpc);
            for (&id, now) in &members {
                for change in changes(known.get(&id), now, &members) {
                    info!("member {} {change}", short_name(id, now.label.as_ref()));
                }
            }
            known = members;
        }
    }
}
