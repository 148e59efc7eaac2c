//! The bound on what one evaluation may cost.

use std::{cell::Cell, fmt::Display};

use crate::Undecided;

/// What a filter is evaluated with, apart from the document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    /// When the document was published, in milliseconds since 1970: the "now" of `timediff()`.
    pub published_ms: i64,
    /// What `now()` gives: the same in a subscription, and the time of asking in a query.
    pub now_ms: i64,
    /// The work allowed, as in [`Limits::work_max`](crate::Limits::work_max).
    pub work_max: u64,
}

impl Context {
    /// For a document that is judged as it is published.
    pub const fn at(published_ms: i64, work_max: u64) -> Self {
        Self { published_ms, now_ms: published_ms, work_max }
    }
}

/// An evaluation cannot go on. Its [`Work`] knows why, so that results stay small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stop;

/// The work that an evaluation has done, and may do.
pub(crate) struct Work {
    left: Cell<u64>,
    max: u64,
    failure: Cell<Option<String>>,
}

impl Work {
    pub(crate) fn new(max: u64) -> Self {
        Self { left: Cell::new(max), max, failure: Cell::new(None) }
    }

    #[cold]
    pub(crate) fn fail(&self, cause: impl Display) -> Stop {
        self.failure.set(Some(cause.to_string()));
        Stop
    }

    /// Why it stopped. It can then go on.
    #[cold]
    pub(crate) fn cause(&self, _: Stop) -> Undecided {
        self.failure.take().map_or(Undecided::Overrun, Undecided::Failed)
    }

    /// Stops it for a cause that was met elsewhere.
    pub(crate) fn stop(&self, cause: Undecided) -> Stop {
        if let Undecided::Failed(failure) = cause { self.fail(failure) } else { Stop }
    }

    #[inline]
    pub(crate) fn spend(&self, units: usize) -> Result<(), Stop> {
        self.left.set(self.left.get().checked_sub(units as u64).ok_or(Stop)?);
        Ok(())
    }

    pub(crate) fn left(&self) -> u64 {
        self.left.get()
    }

    #[inline]
    pub(crate) fn spent(&self) -> u64 {
        self.max - self.left.get()
    }
}
