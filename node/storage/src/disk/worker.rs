//! Background threads, which sleep until there is work.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Instant,
};

use netx_store::StoreError;
use parking_lot::{Condvar, Mutex};

use super::{error::DiskError, health::Health};

type Stop = Box<dyn FnOnce() + Send + Sync>;

/// Dropping this stops a thread, and waits for it.
pub(super) struct Worker(Option<(Stop, JoinHandle<()>)>);

impl Worker {
    /// `stop` must make `work` return. Both are given `shared`. The store cannot go on without any of its threads.
    pub(super) fn start<T: Clone + Send + Sync + 'static>(
        name: &'static str,
        health: &Arc<Health>,
        shared: T,
        work: impl FnOnce(&T) + Send + 'static,
        stop: fn(&T),
    ) -> Result<Self, DiskError> {
        let theirs = shared.clone();
        let health = health.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            if panic::catch_unwind(AssertUnwindSafe(|| work(&theirs))).is_err() {
                health.fail(StoreError::Failed(format!("its thread {name} has panicked")));
            }
        });
        Ok(Self(Some((Box::new(move || stop(&shared)), thread.map_err(DiskError::Thread)?))))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            stop();
            thread.join().ok();
        }
    }
}

/// Wakes one worker. A signal that comes while it works is kept for its next wait.
#[derive(Default)]
pub(super) struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_raised: bool,
    is_closed: bool,
}

impl Signal {
    pub(super) fn raise(&self) {
        self.state.lock().is_raised = true;
        self.changed.notify_one();
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Waits for the signal, for closing, or until a deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        let is_quiet = |state: &mut State| !state.is_raised && !state.is_closed;
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut state, is_quiet, deadline),
            None => self.changed.wait_while(&mut state, is_quiet),
        }
        state.is_raised = false;
    }

    /// Waits only for closing, or until a deadline.
    pub(super) fn pause(&self, deadline: Instant) {
        self.changed.wait_while_until(&mut self.state.lock(), |state| !state.is_closed, deadline);
    }
}
