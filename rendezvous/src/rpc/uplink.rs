//! Sharing a limited rate of upload.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use dashmap::DashMap;
use netx_schemas::{NodeId, call::Lane};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A small message waits for at most this much of each other stream.
const SLICE_BYTES: usize = 16 << 10;

/// Timers fire late, and that time is not taken from the rate.
const SLACK: Duration = Duration::from_millis(2);

type Turn = Arc<tokio::sync::Mutex<()>>;

/// A rate that the streams to all peers take turns at. Within one stream, messages keep their order.
pub struct Uplink {
    bytes_per_second: NonZeroU64,
    free_at: Mutex<Instant>,
    streams: DashMap<(NodeId, Lane), Turn>,
}

impl Uplink {
    /// An idle uplink.
    pub fn new(bytes_per_second: NonZeroU64) -> Self {
        Self { bytes_per_second, free_at: Mutex::new(Instant::now()), streams: DashMap::new() }
    }

    /// Waits until the last slice of a message may start, and returns when it will have left.
    pub async fn admit(&self, to: NodeId, lane: Lane, bytes: usize) -> Instant {
        let stream = self.streams.entry((to, lane)).or_default().clone();
        let _turn = stream.lock().await;
        let slices = bytes.div_ceil(SLICE_BYTES).max(1);
        let each = Duration::from_secs_f64(bytes as f64 / slices as f64 / self.bytes_per_second.get() as f64);
        let mut start = self.reserve(each);
        for _ in 1..slices {
            wait_until(start + each).await;
            start = self.reserve(each);
        }
        wait_until(start).await;
        start + each
    }

    fn reserve(&self, span: Duration) -> Instant {
        let now = Instant::now();
        let mut free_at = self.free_at.lock();
        let start = now.checked_sub(SLACK).unwrap_or(now).max(*free_at);
        *free_at = start + span;
        start
    }
}

async fn wait_until(instant: Instant) {
    if instant > Instant::now() {
        sleep_until(instant).await;
    }
}
