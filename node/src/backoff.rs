//! The pauses between a handler's attempts at one event, for webhooks and `netx sub --exec` alike.

use std::time::Duration;

/// A pause that doubles, from a second to a minute.
#[derive(Debug)]
pub struct Backoff {
    pause: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { pause: Duration::from_secs(1) }
    }
}

impl Backoff {
    pub(crate) const PAUSE_MAX: Duration = Duration::from_secs(60);

    /// How long to wait after one more failure.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.pause;
        self.pause = Self::PAUSE_MAX.min(2 * pause);
        pause
    }
}
