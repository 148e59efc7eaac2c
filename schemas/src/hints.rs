//! What a node tells publishers about its place in the network, for them to build trees by.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

/// A point in a plane, with a height for the access link. Distance predicts one-way delay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coordinates {
    /// Its place in the plane, in microseconds.
    pub plane_us: [i32; 2],
    /// What every path from it costs besides.
    pub height_us: u32,
    /// By how many percent its predictions have lately been off.
    pub error_percent: u8,
}

impl Coordinates {
    /// The predicted one-way delay to another node, in microseconds.
    pub fn delay_us(self, other: Self) -> f64 {
        let [x, y] = [0, 1].map(|axis| f64::from(self.plane_us[axis]) - f64::from(other.plane_us[axis]));
        (x * x + y * y).sqrt() + f64::from(self.height_us) + f64::from(other.height_us)
    }
}

/// How good a forwarder a node would be. The default is one that forwards nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hints {
    /// Where it is.
    pub coordinates: Coordinates,
    /// The bytes a second that it will send, if it has a limit.
    pub upload_limit: Option<NonZeroU64>,
    /// How many others it will forward a document to.
    pub fanout: u16,
}
