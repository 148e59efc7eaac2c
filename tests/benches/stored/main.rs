//! What stored documents cost in memory, disk and time, on four real nodes.
//!
//! `./bench stored [growth] [events] [expiry] [--quick]`. It reads Linux's `/proc`.

#[path = "../common/alerts.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod alerts;
#[path = "../common/events.rs"]
mod events;
mod expiry;
mod growth;
#[path = "../common/member.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod member;
mod overlay;
#[path = "../common/proc.rs"]
mod proc;

use anyhow::Result;

type Part = fn(u64) -> Result<()>;

fn main() -> Result<()> {
    let mut words = Vec::from_iter(std::env::args().skip(1));
    let shrinking = if words.iter().any(|word| word == "--quick") { 10 } else { 1 };
    words.retain(|word| !word.starts_with('-'));
    let parts: [(_, Part); 3] =
        [("growth", growth::alerts), ("events", growth::events), ("expiry", expiry::run)];
    let mut chosen =
        parts.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name));
    chosen.try_for_each(|(_, run)| run(shrinking))
}
