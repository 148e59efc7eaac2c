//! How much of the disk is free, without asking the system each time.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use netx_store::StoreError;
use parking_lot::Mutex;

use super::error::At;

const MEASUREMENT_AGE_MAX: Duration = Duration::from_millis(100);

pub(super) struct Room {
    path: PathBuf,
    pub(super) reserve_bytes: u64,
    /// Free bytes as last measured, less what was written since.
    free: Mutex<Option<(Instant, u64)>>,
}

impl Room {
    pub(super) fn new(path: PathBuf, reserve_bytes: u64) -> Self {
        Self { path, reserve_bytes, free: Mutex::default() }
    }

    pub(super) fn take(&self, bytes: u64) {
        if let Some((_, free_bytes)) = &mut *self.free.lock() {
            *free_bytes = free_bytes.saturating_sub(bytes);
        }
    }

    /// `pending_bytes` are in memory, and will need room too.
    pub(super) fn check(&self, bytes: u64, pending_bytes: u64) -> Result<(), StoreError> {
        let known = *self.free.lock();
        let free_bytes = match known {
            Some((measured, free_bytes)) if measured.elapsed() < MEASUREMENT_AGE_MAX => free_bytes,
            _ => {
                let free_bytes =
                    fs4::available_space(&self.path).at(&self.path)?.saturating_sub(pending_bytes);
                *self.free.lock() = Some((Instant::now(), free_bytes));
                free_bytes
            }
        };
        let needed_bytes = self.reserve_bytes.saturating_add(bytes);
        if free_bytes < needed_bytes { Err(StoreError::Full { free_bytes, needed_bytes }) } else { Ok(()) }
    }
}
