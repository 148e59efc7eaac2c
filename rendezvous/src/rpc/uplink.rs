//! Sharing a limited rate of upload.

use std::{num::NonZeroU64, ops::RangeInclusive, sync::Arc, time::Duration};

use dashmap::DashMap;
use netx_schemas::{NodeId, call::Lane};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A small message waits for one slice of each other stream. On a slow link, long slices would make pings late, and
/// live peers seem absent.
const SLICES_PER_SECOND: u64 = 64;
const SLICE_BYTES: RangeInclusive<u64> = 1 << 10..=16 << 10;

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
        let slice =
            (self.bytes_per_second.get() / SLICES_PER_SECOND).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end());
        let slices = bytes.div_ceil(slice as usize).max(1);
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
