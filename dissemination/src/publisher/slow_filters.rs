//! Deciding, off the router's thread, the filters that need more than the inline budget for a document.
//!
//! Such a filter leaves the others at that document, and follows them through the log at its own pace. So it
//! misses nothing and keeps its order, and what it costs the others is that budget.

use std::{collections::HashMap, sync::Arc};

use netx_rendezvous::{BlockingPool, Overlay, Signal, Tasks};
use netx_signature::Verdict;
use netx_store::segment::parse_stored;
use netx_xpath::{Context, Filter, Undecided};
use parking_lot::Mutex;

use super::{backfill::BackfillGroup, mirror::NewFilter, publications::Publications};

pub(super) struct SlowFilters {
    publications: Publications,
    blocking: BlockingPool,
    tasks: Tasks,
    /// Groups that know their verdict on their first document.
    decided: Mutex<Vec<BackfillGroup>>,
    changed: Signal,
}

impl SlowFilters {
    pub(super) fn new(overlay: &Overlay, publications: Publications) -> Arc<Self> {
        Arc::new(Self {
            publications,
            blocking: overlay.blocking.clone(),
            tasks: overlay.tasks.clone(),
            decided: Mutex::default(),
            changed: Signal::default(),
        })
    }

    /// Has filter versions decided on one publication, with all the work that is allowed.
    pub(super) fn enqueue(self: &Arc<Self>, number: u64, context: Context, filter_versions: Vec<NewFilter>) {
        let mut groups_by_filter = HashMap::new();
        let mut alike = Vec::<Vec<NewFilter>>::new();
        for filter_version in filter_versions {
            let place = *groups_by_filter.entry(filter_version.filter.clone()).or_insert(alike.len());
            alike.resize_with(alike.len().max(place + 1), Vec::new);
            alike[place].push(filter_version);
        }
        for filter_versions in alike {
            let slow_filters = self.clone();
            self.tasks.spawn(async move {
                let verdict = slow_filters.decide(number, context, filter_versions[0].filter.clone()).await;
                slow_filters.decided.lock().push(BackfillGroup::after_verdict(
                    number,
                    verdict,
                    filter_versions,
                ));
                slow_filters.changed.raise();
            });
        }
    }

    async fn decide(&self, number: u64, context: Context, filter: Filter) -> Option<Verdict> {
        let turn = self.blocking.permit().await;
        let Ok(unsigned) = self.publications.get(number) else {
            return Some(Verdict::Overrun);
        };
        let bytes = unsigned.into_found()?.body?;
        let evaluate =
            move || filter.matches(&parse_stored(&bytes).map_err(|_| Undecided::Overrun)?, &context);
        match turn.run(evaluate).await {
            Some(Ok(matches)) => matches.then_some(Verdict::Match),
            Some(Err(_)) | None => Some(Verdict::Overrun),
        }
    }

    pub(super) async fn wait(&self) {
        self.changed.until(|| !self.decided.lock().is_empty()).await;
    }

    pub(super) fn take_decided(&self) -> Vec<BackfillGroup> {
        std::mem::take(&mut self.decided.lock())
    }
}
