//! How the feeds and drop folders stand that the `netx` command runs within a node.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A feed or a drop folder that the node publishes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SourceStatus {
    /// The name that it was given, or else its host or its folder.
    pub name: String,
    /// When it was last read, and all that it had was published.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub last_success: Option<Timestamp>,
    /// What last went wrong.
    pub last_error: Option<String>,
    /// When that was.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub last_error_time: Option<Timestamp>,
}

impl SourceStatus {
    /// Whether the last attempt went wrong.
    pub fn is_failing(&self) -> bool {
        self.last_error_time > self.last_success
    }
}

/// Where one source says how it fares.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub struct SourceReport(Arc<Mutex<SourceStatus>>);

#[cfg(feature = "http")]
impl SourceReport {
    /// Notes how an attempt ended.
    pub fn note(&self, outcome: Result<(), String>) {
        let mut status = self.0.lock();
        match outcome {
            Ok(()) => status.last_success = Some(Timestamp::now()),
            Err(cause) => (status.last_error, status.last_error_time) = (Some(cause), Some(Timestamp::now())),
        }
    }
}

#[derive(Default)]
pub(crate) struct Sources(Mutex<Vec<SourceReport>>);

impl Sources {
    #[cfg(feature = "http")]
    pub(crate) fn add(&self, name: String) -> SourceReport {
        let status = SourceStatus { name, last_success: None, last_error: None, last_error_time: None };
        self.0.lock().push_mut(SourceReport(Arc::new(status.into()))).clone()
    }

    pub(crate) fn list(&self) -> Vec<SourceStatus> {
        self.0.lock().iter().map(|report| report.0.lock().clone()).collect()
    }
}
