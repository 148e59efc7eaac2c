//! A running node's clock.

use netx_store::Clock;

/// It counts the time that the machine sleeps, during which other nodes go on.
#[cfg(target_os = "linux")]
pub(super) fn steady() -> Clock {
    use rustix::time::{ClockId, clock_gettime};
    Clock::system().steady(|| clock_gettime(ClockId::Boottime).try_into().unwrap_or_default())
}

/// Apple's monotonic clock counts sleep too, unlike the one behind `Instant`.
#[cfg(all(unix, not(target_os = "linux")))]
pub(super) fn steady() -> Clock {
    use rustix::time::{ClockId, clock_gettime};
    Clock::system().steady(|| clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default())
}

#[cfg(not(unix))]
pub(super) fn steady() -> Clock {
    let began = std::time::Instant::now();
    Clock::system().steady(move || began.elapsed())
}
