//! Starting a publisher's bookkeeping again, after some of its rows are lost.
//!
//! Nothing can tell who was owed what, so all that is forgotten. Every filter is then new, and is matched against the
//! log from when it began. Subscribers drop the repeats, and get a gap for what the log may lack.

use netx_signature::names;
use netx_store::{
    DocumentStore, Salvage, StoreError, Table, Transaction, UnlessDamaged, documents::Loss, keys::counter,
    segment::parse_stored,
};

use super::names::Names;

const BOOKKEEPING: [Table; 5] =
    [Table::Mirror, Table::Outbox, Table::Sessions, Table::OutboxExpiries, Table::Lapsed];
const LOG: [Table; 5] = [Table::Tail, Table::Sealed, Table::Withdrawals, Table::Names, Table::Counters];

pub(crate) fn repair(
    salvage: &mut Salvage,
    documents: &DocumentStore,
    now_us: u64,
    retention_us: u64,
) -> Result<(), StoreError> {
    if !salvage.affects(&BOOKKEEPING) && !salvage.affects(&LOG) {
        return Ok(());
    }
    BOOKKEEPING.into_iter().try_for_each(|table| salvage.clear(table))?;
    let store = salvage.store.clone();
    let mut rows = Transaction::new(&*store);
    let mut known = Names::load(&*store)?;
    let mut last: Option<u64> = store.load(Table::Counters, counter::PUBLISHED)?;
    for entry in documents.log(0) {
        let Some(entry) = entry.unless_damaged()? else { continue };
        if let Ok(document) = parse_stored(&entry.body) {
            known.note(
                &mut rows,
                &names(&document),
                entry.serial,
                entry.ends_us().saturating_add(retention_us),
            );
        }
        last = last.max(Some(entry.serial));
    }
    let Some(last) = last else { return Ok(()) };
    let last = last.max(now_us).max(store.load(Table::Counters, counter::SERIAL)?.unwrap_or(0));
    for counter in [counter::PUBLISHED, counter::ROUTED, counter::SERIAL] {
        rows.put(Table::Counters, counter, &last);
    }
    store.commit(rows.into_batch())?;
    if salvage.affects(&LOG) {
        Loss { first: 0, last, ends_us: now_us.saturating_add(retention_us) }.record(&*store)?;
        salvage.losses.push(
            "perhaps some published documents; subscribers get a gap, and are sent the rest again".into(),
        );
    }
    Ok(())
}
