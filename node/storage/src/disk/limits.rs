//! How much the store holds, and for how long. Tests use less.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Past this, a checkpoint takes the older rows out of memory.
    pub(super) memtable_bytes: usize,
    pub(super) journal_file_bytes: u64,
    /// A row reaches its tree within two of these, and its old value is gone after one more.
    pub(super) upkeep_interval: Duration,
    /// A scan that takes this long to find its first row has probably passed over deleted ones.
    pub(super) slow_seek: Duration,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self {
        memtable_bytes: 28 << 20,
        journal_file_bytes: 16 << 20,
        upkeep_interval: Duration::from_secs(10),
        slow_seek: Duration::from_micros(50),
    };

    /// Past this much waiting in memory, a sync also waits for a checkpoint, which slows the writers down.
    pub(super) fn congested_bytes(&self) -> usize {
        self.memtable_bytes * 3 / 2
    }
}
