//! A record as it is stored.

use netx_schemas::{
    Signed,
    shard::{Prefix, Record, ShardKey},
};
use serde::{Deserialize, Serialize};

use crate::{Moment, rpc::RECORD_OVERHEAD_BYTES};

/// A row of `Table::Records`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) prefix: Prefix,
    pub(crate) record: Signed<Record>,
    pub(crate) born: Moment,
}

impl Row {
    pub(crate) fn shard(&self) -> ShardKey {
        ShardKey { topic: self.record.content.topic, prefix: self.prefix }
    }

    pub(crate) fn bytes(&self) -> usize {
        RECORD_OVERHEAD_BYTES + self.record.content.body.as_ref().map_or(0, |body| body.len())
    }

    pub(crate) fn expires_us(&self) -> Option<u64> {
        self.record.content.lifetime_us.map(|lifetime| self.born.latest_us.saturating_add(lifetime))
    }
}
