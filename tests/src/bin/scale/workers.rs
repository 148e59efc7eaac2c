//! How the time to index a collection falls with the number of workers.
//!
//! Parts and uplinks are both a sixty-fourth of their real size, so that moving a part takes its real time.

use std::{num::NonZeroU64, time::Duration};

use netx_schemas::collections::Labels;
use netx_search::collections::{Item, SEGMENT_BYTES};
use netx_tests::{Setup, noise, simulate};
use tokio::time::{Instant, sleep};

use crate::wait;

const SHRINKING: usize = 64;
const PARTS: u64 = 128;
const RECORD_BYTES: usize = 1000;
/// 1 Gbit/s.
const UPLINK: u64 = 125_000_000;

/// What real nodes take to check a part, and to index one.
const CHECKING: Duration = Duration::from_millis(60);
const INDEXING: Duration = Duration::from_millis(400);

pub(crate) fn run(seed: u64) {
    println!("| Workers | Seconds for {PARTS} parts | Most parts on one |\n|---|---|---|");
    for workers in [1, 2, 4, 8, 16] {
        let uplink = NonZeroU64::new(UPLINK / SHRINKING as u64);
        let delay_max = Duration::from_millis(2);
        simulate(seed, Setup { uplink, delay_max, ..Setup::default() }, async |world| {
            world.populate(1 + workers).await;
            world.equip(0, None, CHECKING).await;
            for worker in 1..=workers {
                world.equip(worker, Some(Labels::new()), INDEXING).await;
            }
            wait(20).await;
            let owner = world.running(0).expect("it is up").search.collections.clone();
            let began = Instant::now();
            let records = (SEGMENT_BYTES / SHRINKING / RECORD_BYTES) as u64;
            for part in 0..PARTS {
                let item =
                    |n| Item { source: None, bytes: noise("r", RECORD_BYTES, part * records + n).into() };
                owner
                    .add("c", &Labels::new(), None, (0..records).map(item).collect())
                    .await
                    .expect("there is room");
            }
            let summary = loop {
                match owner.list(&Labels::new()).await.remove(0) {
                    summary if summary.documents_indexed == summary.documents => break summary,
                    _ => sleep(Duration::from_millis(50)).await,
                }
            };
            let most = (1..=workers).filter_map(|worker| summary.holders.get(&world.id(worker))).max();
            println!("| {workers} | {:.1} | {} |", began.elapsed().as_secs_f64(), most.unwrap_or(&0));
        });
    }
}
