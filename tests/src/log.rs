//! Showing what happens in a run.

use std::{fmt, sync::OnceLock};

use tokio::time::Instant;
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

fn simulated_time(writer: &mut Writer<'_>) -> fmt::Result {
    static BEGAN: OnceLock<Instant> = OnceLock::new();
    write!(writer, "{:8.3}", BEGAN.get_or_init(Instant::now).elapsed().as_secs_f64())
}

/// Prints users and faults at info, the protocol at debug, and every message at trace. Only the first call counts.
pub fn print_log(level: Level) {
    let timer: fn(&mut Writer<'_>) -> fmt::Result = simulated_time;
    let printer = tracing_subscriber::fmt().with_max_level(level).with_timer(timer);
    printer.with_target(false).with_ansi(false).log_internal_errors(false).try_init().ok();
}
