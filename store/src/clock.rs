//! The wall clock, by which stored things end.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

/// A node's wall clock. It need not agree with any other node's, only run at the same rate.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> u64 + Send + Sync>);

impl Clock {
    /// The operating system's clock.
    pub fn system() -> Self {
        Self::new(|| micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    /// A clock that reads microseconds since 1970 from a function.
    pub fn new(read: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    /// Microseconds since 1970.
    pub fn now_us(&self) -> u64 {
        self.0()
    }
}

/// A duration in microseconds, or the most that fit.
pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
