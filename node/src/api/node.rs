//! Wires the protocol to a data folder and the network, from starting to stopping.

use std::{
    fmt,
    num::NonZeroU64,
    path::Path,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use netx_dissemination::Dissemination;
use netx_rendezvous::{Clock, Host, Rendezvous};
use netx_schemas::MESSAGE_OVERHEAD_BYTES_MAX;
use netx_search::Search;
use netx_storage::Folder;
use netx_transport::{NetConfig, Transport};
use netx_xpath::Limits;
use tokio::{runtime::Handle, sync::OnceCell, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Error, NodeId,
    api::{aside::Aside, collections::labels, lifetimes::Lifetimes, reader::Seats},
    text::Text,
};

/// How long a start with a ticket waits to be admitted. After that the node keeps trying as it runs.
const JOIN_WAIT: Duration = Duration::from_secs(10);
const HAND_OVER_WAIT: Duration = Duration::from_secs(10);

/// The text indexes of public and of private documents, within the data folder.
const TEXT_FOLDERS: [&str; 2] = ["text", "private-text"];

/// A running member of an overlay. Clones share it.
///
/// End it with [`Node::stop`]. Dropping the last clone is as safe as a crash: nothing acknowledged is lost,
/// but what only this node holds waits for its return.
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) folder: Folder,
    pub(crate) transport: Arc<Transport>,
    pub(crate) rendezvous: Arc<Rendezvous>,
    pub(crate) dissemination: Arc<Dissemination>,
    pub(crate) search: Arc<Search>,
    text: [Arc<Text>; 2],
    pub(crate) limits: Limits,
    pub(crate) seats: Seats,
    pub(crate) aside: Arc<Aside>,
    #[cfg(feature = "http")]
    pub(crate) webhooks: crate::webhooks::Webhooks,
    pub(crate) documents_fetched: AtomicU64,
    pub(crate) runtime: Handle,
    /// Callers are refused from here on.
    stopped: CancellationToken,
    /// The protocol and the network have ended too.
    halted: OnceCell<()>,
}

impl Node {
    /// Starts a node on a data folder, which is made if need be. It needs a tokio runtime.
    ///
    /// The first start makes a key and, without [`Config::join`], a new overlay. Later ones rejoin.
    pub async fn open(folder: impl AsRef<Path>, config: Config) -> Result<Self, Error> {
        config.check()?;
        let worker = config.worker.as_deref().map(labels).transpose()?;
        let (path, limits, quotas) = (folder.as_ref().to_owned(), config.limits(), config.quotas());
        let open = move || {
            let folder = Folder::open(&path, config.disk_reserve_bytes)?;
            let [public, private] = TEXT_FOLDERS.map(|name| Text::open(&path.join(name)).map(Arc::new));
            Ok((folder, [public?, private?]))
        };
        let (folder, text) = blocking(open).await?;

        // Index records and pages of hits are messages too, so a low limit on documents does not lower this.
        let defaults = netx_rendezvous::Settings::default();
        let message_bytes_max =
            defaults.message_bytes_max.max(limits.document_bytes_max + MESSAGE_OVERHEAD_BYTES_MAX);
        let store = folder.store();
        let lifetimes = Lifetimes::recall(&*store, &config)?;
        lifetimes.remember(&*store).await?;
        let Lifetimes { retention, default_ttl } = lifetimes;
        let Config { listen, advertise, label, mailbox_bytes_max, fanout, .. } = config;
        let join = config.join.map(|ticket| ticket.0);
        let invited = join.is_some();
        let transport = Transport::start(
            &folder,
            NetConfig {
                listen,
                advertise,
                label,
                outbound_only: config.outbound_only,
                join,
                message_bytes_max,
                connections_max: config.connections_max,
            },
        )
        .await?;

        let host = Host {
            identity: transport.identity(),
            network: transport.clone(),
            store,
            clock: Clock::system(),
            seed: rand::random(),
            run_aside: Arc::new(|job| drop(tokio::task::spawn_blocking(job))),
        };
        let upload_limit = config.upload_limit.and_then(NonZeroU64::new);
        let settings = netx_rendezvous::Settings {
            retention,
            message_bytes_max,
            mailbox_bytes_max,
            upload_limit,
            quotas,
            outbound_only: transport.outbound_only(),
            ..defaults
        };
        let rendezvous = Rendezvous::start(host, settings)?;
        let settings = netx_dissemination::Settings { limits, fanout, default_ttl };
        let started = Dissemination::start(&rendezvous, settings).and_then(|dissemination| {
            let search = Search::start(&dissemination, text.clone().map(|text| text as _), worker)?;
            Ok((search, Aside::load(folder.store(), dissemination.clone())?, dissemination))
        });
        let (search, aside, dissemination) = match started {
            Ok(layers) => layers,
            Err(error) => {
                halt(&rendezvous, &transport, &text).await;
                return Err(error.into());
            }
        };
        transport.serve(rendezvous.handler());

        let node = Self(Arc::new(Parts {
            folder,
            transport,
            rendezvous,
            dissemination,
            search,
            text,
            limits,
            seats: Seats::default(),
            aside,
            #[cfg(feature = "http")]
            webhooks: Default::default(),
            documents_fetched: AtomicU64::new(0),
            runtime: Handle::current(),
            stopped: CancellationToken::new(),
            halted: OnceCell::new(),
        }));
        #[cfg(feature = "http")]
        node.resume_webhooks()?;
        if invited {
            node.await_admission().await?;
        }
        Ok(node)
    }

    async fn await_admission(&self) -> Result<(), Error> {
        match timeout(JOIN_WAIT, self.0.transport.joined()).await {
            Ok(Ok(())) => {}
            Ok(Err(refusal)) => {
                self.halt().await;
                return Err(refusal.into());
            }
            Err(_) => {
                tracing::warn!("no member named in the ticket has answered yet; this node keeps trying")
            }
        }
        Ok(())
    }

    /// This node's public key.
    pub fn id(&self) -> NodeId {
        self.0.rendezvous.overlay.id
    }

    /// Hands what only this node holds to others, for at most 10 seconds, and then stops it for all clones.
    ///
    /// The data folder is free once they, and the node's [`Events`](crate::Events), are dropped.
    pub async fn stop(self) {
        let Parts { rendezvous, transport, text, stopped, halted, .. } = &*self.0;
        stopped.cancel();
        let stop = async || {
            self.hand_over().await;
            if let held_only_here @ 1.. = self.0.dissemination.status().held_only_here {
                tracing::warn!(
                    held_only_here,
                    "no peer took some deliveries, so they wait for this node's return"
                );
            }
            halt(rendezvous, transport, text).await;
        };
        halted.get_or_init(stop).await;
    }

    /// Ends once the node has stopped, by [`Node::stop`] or [`Node::leave`] on any clone.
    pub async fn stopped(&self) {
        self.0.stopped.cancelled().await;
        self.clone().stop().await;
    }

    pub(crate) async fn hand_over(&self) {
        let _ = timeout(HAND_OVER_WAIT, self.0.dissemination.hand_over()).await;
    }

    /// Stops without handing over.
    pub(crate) async fn halt(&self) {
        let Parts { rendezvous, transport, text, stopped, halted, .. } = &*self.0;
        stopped.cancel();
        halted.get_or_init(|| halt(rendezvous, transport, text)).await;
    }

    /// Runs an operation, unless or until the node stops.
    pub(crate) async fn while_running<T, E: Into<Error>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let outcome = self.0.stopped.run_until_cancelled(operation).await;
        outcome.ok_or_else(Error::stopped)?.map_err(Into::into)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("id", &self.id()).field("folder", &self.0.folder.path()).finish()
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if !self.halted.initialized() {
            let (rendezvous, transport, text) =
                (self.rendezvous.clone(), self.transport.clone(), self.text.clone());
            self.runtime.spawn(async move { halt(&rendezvous, &transport, &text).await });
        }
    }
}

async fn halt(rendezvous: &Rendezvous, transport: &Transport, text: &[Arc<Text>; 2]) {
    rendezvous.stop().await;
    // Before the store can close and free the folder for another node.
    let text = text.clone();
    tokio::task::spawn_blocking(move || text.iter().for_each(|text| text.close())).await.ok();
    transport.stop().await;
}

/// Runs work that would hold up the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::stopped()),
    }
}
