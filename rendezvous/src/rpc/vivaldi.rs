//! Network coordinates, learned from the round trips of ordinary requests.
//!
//! This is Vivaldi with heights (Dabek and others). Each new sample relaxes the springs to all recent peers,
//! as Ledlie and others propose, so that the few that a node talks to most do not pull it out of place.

use std::{collections::VecDeque, time::Duration};

use netx_schemas::{NodeId, hints::Coordinates};
use tokio::time::Instant;

const PEERS_MAX: usize = 32;

/// The whole plane drifts, so where a peer was long ago misleads.
const SPRING_LIFETIME: Duration = Duration::from_secs(90);

/// Samples are few, and arithmetic is cheap.
const SWEEPS: usize = 4;

/// A peer's delay is the least of so many samples, since queues only ever add to it.
const SAMPLES: usize = 4;

/// The paper's c_c and c_e.
const STEP: f64 = 0.25;

/// Below this, delays are noise, and two nodes count as being in one place.
const NEAR_US: f64 = 500.0;

const HEIGHT_MIN_US: f64 = 50.0;
const ERROR_MAX: f64 = 1.5;

struct Spring {
    peer: NodeId,
    far_end: Coordinates,
    delays_us: [f64; SAMPLES],
    sampled: Instant,
}

pub(crate) struct Vivaldi {
    own: NodeId,
    plane_us: [f64; 2],
    height_us: f64,
    error: f64,
    /// The peer sampled last is last.
    springs: VecDeque<Spring>,
}

impl Vivaldi {
    pub(crate) fn new(own: NodeId) -> Self {
        Self { own, plane_us: [0.0; 2], height_us: HEIGHT_MIN_US, error: ERROR_MAX, springs: VecDeque::new() }
    }

    pub(crate) fn coordinates(&self) -> Coordinates {
        Coordinates {
            plane_us: self.plane_us.map(|us| us as i32),
            height_us: self.height_us as u32,
            error_percent: (self.error * 100.0) as u8,
        }
    }

    pub(crate) fn sample(&mut self, peer: NodeId, far_end: Coordinates, round_trip: Duration) {
        let delay_us = round_trip.as_secs_f64() * 1e6 / 2.0;
        let known = self.springs.iter().position(|spring| spring.peer == peer);
        let earlier = known.and_then(|index| self.springs.remove(index));
        let mut delays_us = earlier.map_or([delay_us; SAMPLES], |spring| spring.delays_us);
        delays_us.rotate_left(1);
        delays_us[SAMPLES - 1] = delay_us;
        self.springs.retain(|spring| spring.sampled.elapsed() < SPRING_LIFETIME);
        if self.springs.len() == PEERS_MAX {
            self.springs.pop_front();
        }
        self.springs.push_back(Spring { peer, far_end, delays_us, sampled: Instant::now() });
        for _ in 0..SWEEPS {
            (0..self.springs.len()).for_each(|index| self.relax(index));
        }
    }

    fn relax(&mut self, index: usize) {
        let Spring { peer, far_end, delays_us, .. } = self.springs[index];
        let measured = delays_us.into_iter().fold(f64::MAX, f64::min).max(NEAR_US);
        let length = |[x, y]: [f64; 2]| (x * x + y * y).sqrt();
        let mut apart = [0, 1].map(|axis| self.plane_us[axis] - f64::from(far_end.plane_us[axis]));
        if length(apart) < NEAR_US {
            // Any direction will do, if the two ends take opposite ones.
            let away = [0, 1].map(|axis| f64::from(self.own.0[axis]) - f64::from(peer.0[axis]) + 0.5);
            apart = away.map(|part| part * NEAR_US / length(away));
        }
        let heights = self.height_us + f64::from(far_end.height_us);
        let predicted = length(apart) + heights;

        let their_error = f64::from(far_end.error_percent.max(1)) / 100.0;
        let step = STEP * self.error / (self.error + their_error);
        let missed = ((measured - predicted).abs() / measured).clamp(0.01, ERROR_MAX);
        self.error += step * (missed - self.error);
        let stretch = step * (measured - predicted) / predicted;
        self.plane_us = [0, 1].map(|axis| self.plane_us[axis] + stretch * apart[axis]);
        self.height_us = (self.height_us + stretch * heights).max(HEIGHT_MIN_US);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn coordinates_come_to_predict_delays_that_were_never_measured() {
        let mut random = StdRng::seed_from_u64(1);
        let mut place = || Coordinates {
            plane_us: [0, 1].map(|_| random.random_range(0..100_000)),
            height_us: random.random_range(0..5_000),
            error_percent: 0,
        };
        let truth: Vec<_> = (0..60).map(|_| place()).collect();
        let mut nodes: Vec<_> = (0..60).map(|_| Vivaldi::new(NodeId(random.random()))).collect();
        for _ in 0..6000 {
            let a = random.random_range(0..60);
            let b = (a + [1, 2, 5, 9, 14, 17, 22, 27, 35, 41, 48, 53][random.random_range(0..12)]) % 60;
            let round_trip = 2.0 * truth[a].delay_us(truth[b]) * random.random_range(1.0..1.2);
            let peer = nodes[b].own;
            let far_end = nodes[b].coordinates();
            nodes[a].sample(peer, far_end, Duration::from_micros(round_trip as u64));
        }
        let error = |a: usize| {
            let predicted = nodes[a].coordinates().delay_us(nodes[a + 30].coordinates());
            (predicted / truth[a].delay_us(truth[a + 30]) - 1.0).abs()
        };
        let mut errors: Vec<_> = (0..30).map(error).collect();
        errors.sort_by(f64::total_cmp);
        assert!(errors[15] < 0.15, "{errors:?}");
    }
}
