//! The keyword search papers, reproduced with the production code and its real messages.
//!
//! `cargo bench --bench words -- [lists] [counting] [adaptive]`

mod adaptive;
mod corpus;
mod counting;
mod lists;
mod overlay;
mod popularity;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(_, fn()); 3] =
        [("lists", lists::run), ("counting", counting::run), ("adaptive", adaptive::run)];
    for (_, run) in parts.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|word| word == name))
    {
        run();
    }
}

/// Runs a story on one thread and on paused time.
fn simulate<T>(story: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing of the system").block_on(story)
}
