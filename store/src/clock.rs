//! The wall clock, by which stored things end.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;

/// A steady clock gains or loses at most one part in this many on its way to the system's time.
const SLEW: u64 = 64;

/// The system's clock is said to have jumped once it is this far from a steady one.
const JUMP_US: u64 = 60_000_000;

type Read = Arc<dyn Fn() -> u64 + Send + Sync>;

/// A node's wall clock. It need not agree with any other node's, only run at the same rate.
#[derive(Clone)]
pub struct Clock {
    read: Read,
    /// What the system says, which is the same unless the clock is steady.
    wall: Read,
}

/// A steady clock's last reading.
struct Reading {
    uptime_us: u64,
    now_us: u64,
    has_jumped: bool,
}

impl Reading {
    fn advance(&mut self, uptime_us: u64, wall_us: u64) -> u64 {
        let uptime_us = uptime_us.max(self.uptime_us);
        let expected_us = self.now_us + (uptime_us - self.uptime_us);
        // Not from the difference, or readings in quick succession would never slew.
        let slew_us = uptime_us / SLEW - self.uptime_us / SLEW;
        self.uptime_us = uptime_us;
        self.now_us = wall_us.clamp(expected_us - slew_us, expected_us + slew_us);
        let off_us = wall_us.abs_diff(self.now_us);
        if !self.has_jumped && off_us > JUMP_US {
            let seconds = off_us / 1_000_000;
            let way = if wall_us > self.now_us { "forward" } else { "back" };
            tracing::warn!(
                "the system's clock has jumped {seconds} s {way}; the node keeps its own time and follows slowly, \
                 or at once if it is restarted"
            );
        }
        self.has_jumped = off_us > if self.has_jumped { JUMP_US / 2 } else { JUMP_US };
        self.now_us
    }
}

impl Clock {
    /// The operating system's clock.
    pub fn system() -> Self {
        Self::new(|| micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    /// A clock that reads microseconds since 1970 from a function.
    pub fn new(read: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        let read = Arc::new(read);
        Self { wall: read.clone(), read }
    }

    /// A clock that begins at this one's time and never jumps, since a jump would end what is stored before its
    /// time. It counts `uptime`, and slews towards this one.
    #[must_use]
    pub fn steady(self, uptime: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        let wall = self.wall.clone();
        let last = Mutex::new(Reading { uptime_us: micros(uptime()), now_us: wall(), has_jumped: false });
        Self { read: Arc::new(move || last.lock().advance(micros(uptime()), wall())), ..self }
    }

    /// Microseconds since 1970.
    pub fn now_us(&self) -> u64 {
        (self.read)()
    }

    /// Whether the system's clock has jumped ahead, so that the next run's will begin far later than this one ends.
    pub fn is_behind_system(&self) -> bool {
        (self.wall)().saturating_sub(self.now_us()) > JUMP_US
    }
}

/// A duration in microseconds, or the most that fit.
pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_clock_follows_a_jump_either_way_only_by_slewing() {
        const START_US: u64 = 1 << 50;
        for wall_at_start_us in [START_US + 1000, START_US - 1000] {
            let mut reading = Reading { uptime_us: 0, now_us: START_US, has_jumped: false };
            let mut last_us = START_US;
            for uptime_us in (10..=70_000).step_by(10) {
                let now_us = reading.advance(uptime_us, wall_at_start_us + uptime_us);
                assert!((9..=11).contains(&(now_us - last_us)));
                last_us = now_us;
            }
            assert_eq!(last_us, wall_at_start_us + 70_000);
        }
    }
}
