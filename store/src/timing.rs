//! How long things take, for metrics.

use prometheus::{Histogram, HistogramOpts};

/// From a fast disk's flush to an hour's absence.
const BOUNDS_SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 3600.0];

/// An empty histogram of seconds. Clones share it.
pub fn timing(name: &'static str, help: &'static str) -> Histogram {
    let options = HistogramOpts::new(name, help).buckets(BOUNDS_SECONDS.into());
    Histogram::with_opts(options).expect("the name is valid, and the bounds ascend")
}
