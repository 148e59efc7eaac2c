//! Congestion control: Cubic, with a floor under its window at what the path has lately delivered.
//!
//! Cubic takes every loss for congestion, so a path that loses 1% of its packets gets about a dozen through in a
//! round trip, however wide it is. The floor is BBR's model: the best recent rate of delivery times the least round
//! trip, and some more to find out whether the path has room. A queue lengthens the round trip without raising the
//! rate, so on a congested path the floor stops rising and Cubic decides.
//!
//! quinn's own BBR is of no use here. It ignores its pacing rate and never lowers its estimate of the bandwidth, so it
//! floods a narrow link.

use std::{
    any::Any,
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use quinn::congestion::{Controller, ControllerFactory, Cubic};
use quinn_proto::RttEstimator;

/// How many round trips are remembered. BBR takes ten.
const ROUNDS: usize = 10;
/// The floor as a multiple of what was delivered. It can queue at most the excess, half a round trip.
const GAIN: f64 = 1.5;
/// A greater share of loss is put down to a short queue that overflows, and the floor then has no gain.
const RANDOM_LOSS_MAX: f64 = 0.05;

pub(super) struct Factory;

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(FlooredCubic { cubic: Cubic::new(Arc::default(), now, mtu), floor: Floor::new(now) })
    }
}

/// From one instant until a packet that was sent after it is acknowledged.
#[derive(Clone, Copy, Default)]
struct Round {
    delivered_bytes: u64,
    lost_bytes: u64,
    /// What was delivered, scaled down to the least round trip: the bandwidth-delay product.
    capacity_bytes: u64,
    /// There was more to send than the window let through.
    was_full: bool,
}

#[derive(Clone)]
struct Floor {
    began: Instant,
    current: Round,
    past: VecDeque<Round>,
    /// Of the past rounds.
    capacity_bytes: u64,
    gain: f64,
}

impl Floor {
    fn new(now: Instant) -> Self {
        Self { began: now, current: Round::default(), past: VecDeque::new(), capacity_bytes: 0, gain: GAIN }
    }

    fn bytes(&self) -> u64 {
        (self.gain * self.capacity_bytes.max(self.current.capacity_bytes) as f64) as u64
    }

    fn deliver(&mut self, now: Instant, sent: Instant, bytes: u64, is_full: bool, rtt_min: Duration) {
        let round = &mut self.current;
        let elapsed = now.saturating_duration_since(self.began);
        let share = if elapsed > rtt_min { rtt_min.div_duration_f64(elapsed) } else { 1.0 };
        round.delivered_bytes += bytes;
        round.capacity_bytes = (round.delivered_bytes as f64 * share) as u64;
        round.was_full |= is_full;
        if sent >= self.began {
            self.end_round(now);
        }
    }

    fn end_round(&mut self, now: Instant) {
        let round = std::mem::take(&mut self.current);
        self.began = now;
        // A round with little to send does not show that the path has narrowed.
        if !round.was_full && round.capacity_bytes <= self.capacity_bytes {
            return;
        }
        if self.past.len() == ROUNDS {
            self.past.pop_front();
        }
        self.past.push_back(round);
        self.capacity_bytes = self.past.iter().map(|round| round.capacity_bytes).max().unwrap_or(0);
        let lost: u64 = self.past.iter().map(|round| round.lost_bytes).sum();
        let delivered: u64 = self.past.iter().map(|round| round.delivered_bytes).sum();
        self.gain = if lost as f64 > RANDOM_LOSS_MAX * (lost + delivered) as f64 { 1.0 } else { GAIN };
    }
}

#[derive(Clone)]
struct FlooredCubic {
    cubic: Cubic,
    floor: Floor,
}

impl Controller for FlooredCubic {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.cubic.on_ack(now, sent, bytes, app_limited, rtt);
        self.floor.deliver(now, sent, bytes, !app_limited, rtt.min());
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost_bytes: u64) {
        self.cubic.on_congestion_event(now, sent, is_persistent, lost_bytes);
        self.floor.current.lost_bytes += lost_bytes;
        // With no bytes lost it is an ECN mark, which is never random.
        if is_persistent || lost_bytes == 0 {
            self.floor = Floor::new(now);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window().max(self.floor.bytes())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: Duration = Duration::from_millis(100);
    const PACKET_BYTES: u64 = 1000;

    /// In packets: what it carries in a round trip, what it queues, and one in how many it loses.
    struct Path {
        capacity: u64,
        queue: u64,
        loses_one_in: u64,
    }

    /// Sends a window in each of 50 round trips, and returns the mean of the last 20 windows, in packets.
    fn settle(floor: &mut Floor, path: &Path) -> u64 {
        let mut send_window = || {
            let window = (floor.bytes() / PACKET_BYTES).max(10);
            let passed = window.min(path.capacity + path.queue);
            let delivered = passed - passed / path.loses_one_in;
            let sent = floor.began;
            let took = RTT.mul_f64((passed as f64 / path.capacity as f64).max(1.0));
            floor.current.lost_bytes += (window - delivered) * PACKET_BYTES;
            floor.deliver(sent + took, sent, delivered * PACKET_BYTES, true, RTT);
            window
        };
        let windows: Vec<_> = (0..50).map(|_| send_window()).collect();
        windows[30..].iter().sum::<u64>() / 20
    }

    #[test]
    fn the_floor_fills_a_lossy_path_and_follows_it_when_it_narrows() {
        let mut floor = Floor::new(Instant::now());
        for capacity in [1000, 100] {
            let window = settle(&mut floor, &Path { capacity, queue: 10_000, loses_one_in: 100 });
            assert!((capacity..=capacity * 3 / 2).contains(&window), "{window} of {capacity}");
        }
    }

    #[test]
    fn the_floor_seldom_overflows_a_short_queue() {
        let path = Path { capacity: 1000, queue: 10, loses_one_in: u64::MAX };
        let window = settle(&mut Floor::new(Instant::now()), &path);
        assert!((1000..1150).contains(&window), "{window}");
    }

    #[test]
    fn a_quiet_spell_does_not_lower_the_floor() {
        let mut floor = Floor::new(Instant::now());
        settle(&mut floor, &Path { capacity: 1000, queue: 1000, loses_one_in: 100 });
        let before = floor.bytes();
        for _ in 0..2 * ROUNDS {
            floor.deliver(floor.began + RTT, floor.began, PACKET_BYTES, false, RTT);
        }
        assert_eq!(floor.bytes(), before);
    }
}
