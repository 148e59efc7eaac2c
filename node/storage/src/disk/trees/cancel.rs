//! Cutting a compaction short.

use std::{io, panic::AssertUnwindSafe, sync::Arc};

use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Verdict, filter::Context};

use crate::disk::{error::DiskError, worker::Signal};

/// Fails a compaction when the store closes, which would otherwise wait for it.
pub(super) struct UntilClosed {
    compactor: AssertUnwindSafe<Arc<Signal>>,
    rows: u64,
}

impl UntilClosed {
    const CHECK_EVERY_ROWS: u64 = 1024;

    pub(super) fn new(compactor: &Arc<Signal>) -> Self {
        Self { compactor: AssertUnwindSafe(compactor.clone()), rows: 0 }
    }
}

impl Factory for UntilClosed {
    fn name(&self) -> &str {
        "until closed"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Self::new(&self.compactor))
    }
}

impl CompactionFilter for UntilClosed {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        self.rows += 1;
        if self.rows.is_multiple_of(Self::CHECK_EVERY_ROWS) && self.compactor.is_closed() {
            return Err(io::Error::other(DiskError::Closed).into());
        }
        Ok(Verdict::Keep)
    }
}
