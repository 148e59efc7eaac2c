//! The settings that all layers of the protocol share.

use std::{num::NonZeroU64, time::Duration};

use netx_schemas::MESSAGE_OVERHEAD_BYTES_MAX;
use netx_store::micros;

use crate::Quotas;

/// What an operator may choose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long events, tombstones and an absent node's records are kept.
    pub retention: Duration,
    /// The largest message taken from a peer, once unpacked.
    pub message_bytes_max: usize,
    /// What one publisher may leave in one mailbox.
    pub mailbox_bytes_max: u64,
    /// A shard with more records than this splits.
    pub shard_records_max: usize,
    /// The bytes a second that this node may send, outside the control lane.
    pub upload_limit: Option<NonZeroU64>,
    /// What one member may cost.
    pub quotas: Quotas,
    /// Others cannot dial this node, so it holds no shards.
    pub outbound_only: bool,
    /// Off, nothing missed is made up for. That is only for showing that a checker notices.
    pub repair: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Self::RETENTION_DEFAULT,
            message_bytes_max: (16 << 20) + MESSAGE_OVERHEAD_BYTES_MAX,
            mailbox_bytes_max: 64 << 20,
            shard_records_max: 16_384,
            upload_limit: None,
            quotas: Quotas::default(),
            outbound_only: false,
            repair: true,
        }
    }
}

impl Settings {
    /// A week.
    pub const RETENTION_DEFAULT: Duration = Duration::from_secs(7 * 24 * 3600);

    /// The retention period in microseconds.
    pub fn retention_us(&self) -> u64 {
        micros(self.retention)
    }
}
