//! This node's subscriptions, and its mirror of others'. None had conditions, or named an organisation.

use std::{collections::BTreeSet, time::Duration};

use netx_schemas::{
    NodeId, decode,
    delivery::{Conditions, SubscriptionId},
    encode,
    pull::Moment,
};
use netx_signature::{FilterSignature, Name};
use netx_store::{StoreError, Table};
use netx_xpath::FilterSource;

use super::migration::Migration;
use crate::{
    SubscribeOptions,
    subscriber::{Definition, FilterVersion},
};

type Options = (FilterSource, BTreeSet<NodeId>, Option<Duration>, bool, bool, bool);
type Version = (u64, FilterSource, BTreeSet<NodeId>, u64, Vec<(Option<Name>, FilterSignature)>);
type Row = (SubscriptionId, String, Options, Version, Vec<(Version, u64)>);

fn version((number, filter, from, began_us, anchors): Version) -> FilterVersion {
    FilterVersion {
        number,
        filter,
        conditions: Conditions::default(),
        sealed_to: from.clone(),
        from,
        began_us,
        replays_until_us: None,
        anchors,
    }
}

fn definition(row: &[u8]) -> Result<Definition, StoreError> {
    let (id, name, (filter, from, since, distinct, keep, ephemeral), current, ended): Row = decode(row)?;
    let since = since.map(Moment::Ago);
    let options = SubscribeOptions { from, since, distinct, keep, ephemeral, ..filter.into() };
    let ended = ended.into_iter().map(|(old, ended_us)| (version(old), ended_us)).collect();
    Ok(Definition { id, name, options, current: version(current), ended })
}

pub(super) fn convert(migration: &Migration<'_>) -> Result<(), StoreError> {
    migration.convert(Table::Subscriptions, |key, row, batch| {
        batch.put(Table::Subscriptions, key, &definition(&row)?);
        Ok(())
    })?;
    migration.convert(Table::Mirror, |key, row, batch| {
        let row = [row, encode(&Conditions::default())].concat();
        batch.changes.push((Table::Mirror, key.into(), Some(row.into())));
        Ok(())
    })
}
