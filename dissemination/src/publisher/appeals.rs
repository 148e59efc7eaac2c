//! Deciding, off the router's thread, the filters that need more than a quick look at a document.
//!
//! Such a filter leaves the others at that document, and follows them through the log at its own pace. So it
//! misses nothing and keeps its order, and what it costs the others is the quick look.

use std::{collections::HashMap, sync::Arc};

use netx_rendezvous::Signal;
use netx_signature::Verdict;
use netx_xpath::{Context, Filter, Overrun};
use parking_lot::Mutex;

use super::{backfill::Cohort, log, mirror::Newcomer};
use crate::Library;

pub(super) struct Appeals {
    library: Arc<Library>,
    /// Cohorts that know their verdict on their first document.
    decided: Mutex<Vec<Cohort>>,
    changed: Signal,
}

impl Appeals {
    pub(super) fn new(library: &Arc<Library>) -> Arc<Self> {
        Arc::new(Self { library: library.clone(), decided: Mutex::default(), changed: Signal::default() })
    }

    /// Has terms decided on one publication, with all the work that is allowed.
    pub(super) fn lodge(self: &Arc<Self>, number: u64, context: Context, terms: Vec<Newcomer>) {
        let (mut places, mut alike) = (HashMap::new(), Vec::<Vec<Newcomer>>::new());
        for term in terms {
            let place = *places.entry(term.filter.clone()).or_insert(alike.len());
            alike.resize_with(alike.len().max(place + 1), Vec::new);
            alike[place].push(term);
        }
        for terms in alike {
            let appeals = self.clone();
            self.library.rendezvous.overlay.tasks.spawn(async move {
                let verdict = appeals.decide(number, context, terms[0].filter.clone()).await;
                appeals.decided.lock().push(Cohort::after_appeal(number, verdict, terms));
                appeals.changed.raise();
            });
        }
    }

    async fn decide(&self, number: u64, context: Context, filter: Filter) -> Option<Verdict> {
        let turn = self.library.rendezvous.overlay.aside.turn().await;
        let Ok(load) = log::load(&self.library, number, true) else { return Some(Verdict::Overrun) };
        let bytes = load.body?;
        let evaluate = move || filter.matches(&log::parse_stored(&bytes).map_err(|_| Overrun)?, &context);
        match turn.run(evaluate).await {
            Some(Ok(matches)) => matches.then_some(Verdict::Match),
            Some(Err(Overrun)) | None => Some(Verdict::Overrun),
        }
    }

    pub(super) async fn wait(&self) {
        self.changed.until(|| !self.decided.lock().is_empty()).await;
    }

    pub(super) fn take_decided(&self) -> Vec<Cohort> {
        std::mem::take(&mut self.decided.lock())
    }
}
