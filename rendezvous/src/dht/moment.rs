//! Moments that are known only from another node's word.

use netx_schemas::shard::Age;
use serde::{Deserialize, Serialize};

/// When something happened, on this node's clock, as far as can be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    /// It was not before this.
    pub earliest_us: u64,
    /// It was not after this.
    pub latest_us: u64,
}

impl Moment {
    pub(crate) fn at(time_us: u64) -> Self {
        Self { earliest_us: time_us, latest_us: time_us }
    }

    /// The birth of something that had this age at this moment.
    pub(crate) fn less(self, age: Age) -> Self {
        Self {
            earliest_us: self.earliest_us.saturating_sub(age.at_most_us),
            latest_us: self.latest_us.saturating_sub(age.at_least_us),
        }
    }

    /// Whether it is earlier than another by more than doubt and drifting clocks can explain.
    pub fn surely_precedes(self, other: Self, now_us: u64) -> bool {
        // Far more than a quartz drifts.
        let drift_us = now_us.saturating_sub(self.latest_us) / 1000;
        self.latest_us.saturating_add(drift_us) < other.earliest_us
    }

    /// The span of both.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            earliest_us: self.earliest_us.min(other.earliest_us),
            latest_us: self.latest_us.max(other.latest_us),
        }
    }

    pub(crate) fn age(self, now_us: u64) -> Age {
        Age {
            at_least_us: now_us.saturating_sub(self.latest_us),
            at_most_us: now_us.saturating_sub(self.earliest_us),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_crosses_skewed_clocks_and_widens_by_the_round_trip() {
        // The holder's clock is 1,000 ahead. It answers at its 1,530, between the reader's 500 and 540.
        let age = Moment::at(1_200).age(1_530);
        let born = Moment { earliest_us: 500, latest_us: 540 }.less(age);
        assert_eq!(born, Moment { earliest_us: 170, latest_us: 210 });
    }
}
