//! Finding out that a parent trickles its chunks.
//!
//! Slow chunks alone prove nothing, since this node's own link or the publisher's may be to blame. But then they would
//! be as slow from anywhere. So a node above the parent is tried for a few chunks, one at a time, and takes over only
//! if each comes several times as fast. A trial that fails has usually cost one chunk.

use std::time::Duration;

use netx_schemas::{NodeId, chunks::CHUNK_BYTES};
use tokio::time::{sleep, timeout};

use crate::{Download, relay::SLOW_LINK};

/// A parent's pace is taken over this long, and over twice as long after each trial that fails.
const PERIOD: Duration = Duration::from_secs(4);

/// Only the nearest are tried, or a whole tree would turn to its slow publisher.
const RIVALS_MAX: usize = 2;

/// More than a node is ahead of its child when both wait for the publisher.
const TRIAL_CHUNKS: u32 = 4;

/// An honest parent may be two or three times as slow as another node, since its children share its uplink.
const SPEEDUP: u32 = 4;

/// Waits until one of the nodes above the parent has proved much faster than it, and returns that one's index.
pub(crate) async fn until_outrun(download: &Download, own: NodeId, above: &[NodeId]) -> usize {
    // Siblings that tried together would slow each other, and the publisher.
    let first_period = PERIOD.mul_f64(1.0 + f64::from(own.0[0]) / 256.0);
    let mut period = first_period;
    let mut rivals = above.iter().enumerate().rev().take(RIVALS_MAX).cycle();
    loop {
        let before = download.drawn();
        sleep(period).await;
        let drawn = download.drawn();
        let interval = period / (drawn - before).max(1);
        if CHUNK_BYTES as f64 / interval.as_secs_f64() >= SLOW_LINK {
            period = first_period;
            continue;
        }
        let Some((index, &rival)) = rivals.next() else { return std::future::pending().await };
        // The parent may have been held up from above, and have sped up meanwhile.
        if keeps_pace(download, rival, interval / SPEEDUP).await
            && download.drawn() - drawn < TRIAL_CHUNKS / 2
        {
            return index;
        }
        period *= 2;
    }
}

async fn keeps_pace(download: &Download, source: NodeId, interval: Duration) -> bool {
    for _ in 0..TRIAL_CHUNKS {
        if timeout(interval, download.sample(source)).await != Ok(true) {
            return false;
        }
    }
    true
}
