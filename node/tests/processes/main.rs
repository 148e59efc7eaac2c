//! Overlays of real `netx node` processes, driven by the commands, under signals and partitions.

#![cfg(unix)]

mod absence;
mod collections;
#[path = "../common/mod.rs"]
mod common;
mod crashes;
mod damage;
mod formats;
mod log;
mod manual;
mod membership;
#[cfg(target_os = "linux")]
mod namespace;
mod operations;
#[cfg(target_os = "linux")]
mod outbound;
#[cfg(target_os = "linux")]
mod partition;
#[path = "../common/proxy.rs"]
#[expect(dead_code, reason = "a benchmark uses the rest")]
mod proxy;
mod rejoining;
#[cfg(target_os = "linux")]
mod shortages;
mod slow_links;
mod sources;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
mod ticks;
mod trees;
mod workers;
