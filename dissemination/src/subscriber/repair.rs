//! What a subscriber does about a repair: it asks its publishers for everything again, and owns up to a gap.

use netx_schemas::{
    NodeId,
    delivery::{GapReason, Position},
};
use netx_store::{
    Batch, Salvage, StoreError, Table,
    keys::{all_rows, counter, key},
};

use super::{Definition, Inbox, Progress, PublisherState, log};

/// Besides those of the log. A lost record may have been a subscription's profile, or mail.
const TABLES: [Table; 6] = [
    Table::Subscriptions,
    Table::Progress,
    Table::Positions,
    Table::Records,
    Table::Leases,
    Table::DeadLetters,
];

pub(crate) fn repair(salvage: &mut Salvage, now_us: u64) -> Result<(), StoreError> {
    let has_lost_rows = salvage.affects(&TABLES) || salvage.affects(&log::repair::TABLES);
    let Some(last_seqs) = log::repair::repair(salvage, has_lost_rows, now_us)? else { return Ok(()) };
    // It would take a document that comes again for one that the subscription has.
    salvage.clear(Table::Distinct)?;
    let store = salvage.store.clone();
    let mut batch = Batch::default();
    for row in all_rows::<(NodeId, PublisherState)>(&*store, Table::Positions) {
        let (publisher, state) = row?;
        let state = PublisherState { position: Position::default(), gap_reported: 0, ..state };
        batch.put(Table::Positions, publisher.0, &(publisher, state));
    }
    let mut names = Vec::new();
    for definition in all_rows(&*store, Table::Subscriptions) {
        let Definition { id, name, .. } = definition?;
        let mut progress: Progress = store.load(Table::Progress, &key(id))?.unwrap_or_default();
        progress.last_seq = progress.last_seq.max(last_seqs.get(&id).copied().unwrap_or(0));
        batch.put(Table::Progress, key(id), &Progress { unfiled: 0, ..progress });
        names.push(format!("{name:?}"));
    }
    if has_lost_rows {
        batch.put(Table::Counters, counter::REPAIRED, &());
    }
    if has_lost_rows && !names.is_empty() {
        let names = names.join(", ");
        salvage.losses.push(format!(
            "perhaps some events of {names}; each gets a gap, and publishers send again what they still have"
        ));
    }
    store.commit(batch)
}

impl Inbox {
    /// At the first start after rows were lost, reports the gap, and announces the profiles that have no record.
    pub(super) fn finish_repair(&self) -> Result<(), StoreError> {
        if self.store.get(Table::Counters, counter::REPAIRED)?.is_none() {
            return Ok(());
        }
        for definition in all_rows::<Definition>(&*self.store, Table::Subscriptions) {
            let definition = definition?;
            self.announce(|announcer| {
                for (topic, _, slot) in definition.slots() {
                    if announcer.rendezvous.own_body(topic, slot)?.is_none() {
                        return announcer.begin(definition.id, &mut definition.current.clone());
                    }
                }
                Ok(())
            })?;
        }
        self.write(|writer| {
            writer.change.rows.delete(Table::Counters, counter::REPAIRED);
            writer.report_gap(None, None, GapReason::Damage)
        })
    }
}
