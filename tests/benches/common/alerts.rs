//! Alerts of about 2 KB and filters over them. Every process makes the same ones from their serial numbers.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};

/// The words of free text follow Zipf's law over this many, so that it compresses and indexes like prose.
const VOCABULARY: f64 = 50_000.0;
const ALERT_BYTES: usize = 2048;

/// Subscription `n` wants zone `n`, and every alert is in one zone.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub(crate) zones: usize,
    pub(crate) subscribers: usize,
}

impl Workload {
    /// The subscriptions that one subscriber has.
    pub(crate) fn subscriptions(self, subscriber: usize) -> impl Iterator<Item = usize> {
        (subscriber..self.zones).step_by(self.subscribers)
    }

    /// The one subscription that an alert matches.
    pub(crate) fn zone(self, serial: u64) -> usize {
        StdRng::seed_from_u64(!serial).random_range(0..self.zones)
    }

    pub(crate) fn alert(self, serial: u64) -> String {
        let rng = &mut StdRng::seed_from_u64(serial);
        let event = rng.random_range(0..40);
        let magnitude = rng.random_range(1.0..10.0);
        let lat = rng.random_range(-90.0..90.0);
        let lon = rng.random_range(-180.0..180.0);
        let hour = serial / 3600 % 24;
        let minute = serial / 60 % 60;
        let second = serial % 60;
        let parameter = |n| {
            format!("<parameter><name>p{n}</name><value>{}</value></parameter>", rng.random_range(0..999))
        };
        let parameters: String = (0..10).map(parameter).collect();
        let before = format!(
            "<alert><identifier>{serial}</identifier><sent>2026-01-15T{hour:02}:{minute:02}:{second:02}Z</sent>\
             <status>Actual</status><scope>Public</scope><info><event>E{event}</event>\
             <magnitude>{magnitude:.1}</magnitude><headline>{}</headline><description>",
            prose(rng, 50),
        );
        let after = format!(
            "</description>{parameters}<web>https://example.org/alerts/{serial}</web>\
             <area><zone>Z{}</zone><lat>{lat:.3}</lat><lon>{lon:.3}</lon></area></info></alert>",
            self.zone(serial),
        );
        let description = prose(rng, ALERT_BYTES - before.len() - after.len());
        [before, description, after].concat()
    }
}

/// An equality and a comparison.
pub(crate) fn filter(subscription: usize) -> String {
    format!("/alert/info[area/zone='Z{subscription}' and magnitude > 0.5]")
}

pub(crate) fn serial(alert: &str) -> Option<u64> {
    alert.strip_prefix("<alert><identifier>")?.split('<').next()?.parse().ok()
}

/// The rarer a word, the longer it is: from 2 letters to 10.
fn prose(rng: &mut StdRng, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let rank = VOCABULARY.powf(rng.random()) as u64;
        let digits = std::iter::successors(Some(rank.wrapping_mul(0x9e37_79b9_7f4a_7c15)), |n| Some(n / 26));
        let letters =
            digits.take(2 + rank.ilog(3) as usize).map(|digit| char::from(b'a' + (digit % 26) as u8));
        text.extend(letters.chain([' ']));
    }
    text.truncate(bytes);
    text
}
