//! Converts a data folder of format 1, by having each layer convert its own tables.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use netx_store::{Clock, Store, StoreError, format_1::OldStore};

use crate::{Config, api::lifetimes::Lifetimes};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Logs how far a step is, at the level that is shown by default.
fn reporter(step: &'static str) -> impl FnMut(u64, u64) {
    let mut reported = Instant::now();
    move |done, all| {
        if reported.elapsed() >= REPORT_INTERVAL {
            reported = Instant::now();
            tracing::warn!("upgrading the data folder: {}% of its {step}", 100 * done / all.max(1));
        }
    }
}

pub(super) fn migrate(
    folder: &Path,
    config: &Config,
    old: &dyn OldStore,
    new: &Arc<dyn Store>,
) -> Result<(), StoreError> {
    let id = netx_transport::stored_id(folder);
    let id = id.ok_or_else(|| {
        StoreError::Failed("its identity is missing or damaged, or the node has left".into())
    })?;
    let retention = Lifetimes::recall_old(old, config)?.retention;
    tracing::warn!("upgrading the data folder from format 1, which is done once");
    let settings = netx_dissemination::Settings::default();
    let progress = &mut reporter("documents and events");
    netx_dissemination::migrate(old, new, id, &Clock::system(), settings, retention, progress)?;
    netx_search::collections::migrate(old, new, &mut reporter("collections"))
}
