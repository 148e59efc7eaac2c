//! Keeps a node's layers running, and stops them in order.

use std::{sync::Arc, time::Duration};

use futures::future::join;
use netx_dissemination::Dissemination;
use netx_rendezvous::Rendezvous;
use netx_search::Search;
use netx_transport::Transport;
use tokio::{runtime::Handle, sync::OnceCell, task::JoinHandle, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::Error;

const HAND_OVER_WAIT: Duration = Duration::from_secs(10);
const SEALING_WAIT: Duration = Duration::from_secs(2);
const CLOSING_WAIT: Duration = Duration::from_secs(2);

/// The layers that have tasks or threads of their own.
#[derive(Clone)]
pub(crate) struct Layers {
    pub(crate) transport: Arc<Transport>,
    pub(crate) rendezvous: Arc<Rendezvous>,
    /// Those on blocking threads.
    pub(crate) jobs: TaskTracker,
}

impl Layers {
    pub(crate) async fn halt(&self) {
        self.rendezvous.stop().await;
        // They keep the store open, and so the folder locked.
        self.jobs.close();
        self.jobs.wait().await;
        self.transport.stop().await;
    }
}

/// Dropping it halts the node, so no background task may hold it.
pub(crate) struct Lifecycle {
    layers: Layers,
    dissemination: Arc<Dissemination>,
    /// It answers peers for as long as the node runs.
    _search: Arc<Search>,
    runtime: Handle,
    /// Callers are refused from here on.
    stopped: CancellationToken,
    /// The protocol and the network have ended too.
    halted: OnceCell<()>,
}

impl Lifecycle {
    pub(crate) fn new(layers: Layers, dissemination: Arc<Dissemination>, search: Arc<Search>) -> Self {
        Self {
            layers,
            dissemination,
            _search: search,
            runtime: Handle::current(),
            stopped: CancellationToken::new(),
            halted: OnceCell::new(),
        }
    }

    /// Runs an operation, unless or until the node stops.
    pub(crate) async fn while_running<T, E: Into<Error>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let outcome = self.stopped.run_until_cancelled(operation).await;
        outcome.ok_or_else(Error::stopped)?.map_err(Into::into)
    }

    /// Runs a task on the node's runtime, from any thread.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(task)
    }

    pub(crate) async fn hand_over(&self) {
        let _ = timeout(HAND_OVER_WAIT, self.dissemination.hand_over()).await;
    }

    /// An open segment may match any query on its structure, and would leave all those incomplete meanwhile.
    async fn seal(&self) {
        if let Ok(Err(error)) = timeout(SEALING_WAIT, self.dissemination.seal()).await {
            tracing::warn!(%error, "cannot seal the latest documents, which stay in the journal");
        }
    }

    /// Hands over, and then halts.
    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        let stop = async || {
            join(self.hand_over(), self.seal()).await;
            if let Ok(Err(error)) = timeout(CLOSING_WAIT, self.dissemination.close()).await {
                tracing::warn!(%error, "cannot tell the overlay that this node is stopping");
            }
            if let held_only_here @ 1.. = self.dissemination.status().held_only_here {
                tracing::warn!(
                    held_only_here,
                    "no peer took some deliveries, so they wait for this node's return"
                );
            }
            self.layers.halt().await;
        };
        self.halted.get_or_init(stop).await;
    }

    /// Ends once somebody else's stop has.
    pub(crate) async fn stopped(&self) {
        self.stopped.cancelled().await;
        self.stop().await;
    }

    /// Stops without handing over.
    pub(crate) async fn halt(&self) {
        self.stopped.cancel();
        self.halted.get_or_init(|| self.layers.halt()).await;
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        if !self.halted.initialized() {
            let layers = self.layers.clone();
            self.runtime.spawn(async move { layers.halt().await });
        }
    }
}
