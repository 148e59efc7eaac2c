//! [`Node`], which starts the layers and passes each call to the service that does that job.

mod clock;
mod finding;
mod membership;
mod migration;
mod operations;
mod publishing;
mod services;
mod subscribing;

use std::{
    fmt,
    num::{NonZero, NonZeroU64},
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use netx_dissemination::CitationRules;
use netx_rendezvous::{Host, Overlay, Rendezvous};
use netx_schemas::MESSAGE_OVERHEAD_BYTES_MAX;
use netx_storage::Folder;
use netx_transport::{NetConfig, Transport};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use self::{migration::migrate, services::Services};
use crate::{
    Config, Error, ErrorCode, NodeId,
    api::{
        blocking::blocking, collections::labels, default_readers, lifecycle::Layers, lifetimes::Lifetimes,
        publish::Policy,
    },
};

/// How long a start with a ticket waits to be admitted. After that the node keeps trying as it runs.
const JOIN_WAIT: Duration = Duration::from_secs(10);

/// A running member of an overlay. Clones share it.
///
/// End it with [`Node::stop`]. Dropping the last clone is as safe as a crash: nothing acknowledged is lost,
/// but what only this node holds waits for its return.
#[derive(Clone)]
pub struct Node(Arc<Services>);

impl Node {
    /// Starts a node on a data folder, which is made if need be. It needs a tokio runtime.
    ///
    /// The first start makes a key and, without [`Config::join`], a new overlay. Later ones rejoin.
    pub async fn open(folder: impl AsRef<Path>, config: Config) -> Result<Self, Error> {
        config.check()?;
        let worker = config.worker.as_deref().map(labels).transpose()?;
        let citation_rules = CitationRules::with(&config.citations)
            .map_err(|cause| Error::new(ErrorCode::BadSetting, cause))?;
        let path = folder.as_ref().to_owned();
        let limits = config.limits();
        let quotas = config.quotas();
        let open = move || {
            let folder =
                Folder::open(&path, config.disk_reserve_bytes, |old, new| migrate(&path, &config, old, new))?;
            Ok((folder, config))
        };
        let (folder, config) = blocking(open).await?;

        // Index records and pages of hits are messages too, so a low limit on documents does not lower this.
        let defaults = netx_rendezvous::Settings::default();
        let message_bytes_max =
            defaults.message_bytes_max.max(limits.document_bytes_max + MESSAGE_OVERHEAD_BYTES_MAX);
        let store = folder.store();
        let lifetimes = Lifetimes::recall(&*store, &config)?;
        lifetimes.remember(&*store).await?;
        let default_to = default_readers::recall(&*store, config.default_to.clone()).await?;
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

        let jobs = TaskTracker::new();
        let tracker = jobs.clone();
        let host = Host {
            identity: transport.identity(),
            network: transport.clone(),
            store,
            clock: clock::steady(),
            seed: rand::random(),
            run_blocking: Arc::new(move |_, job| drop(tracker.spawn_blocking(job))),
            cores: thread::available_parallelism().map_or(1, NonZero::get),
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
        let overlay = Overlay::new(host, settings);
        let rendezvous = Rendezvous::start(&overlay)?;
        let layers = Layers { transport, rendezvous, jobs };
        let settings = netx_dissemination::Settings {
            limits,
            fanout,
            default_ttl,
            citation_rules,
            ..Default::default()
        };
        let policy = Policy { default_to, schemas: config.schemas };
        let services = match Services::start(folder, &overlay, &layers, settings, lifetimes, policy, worker) {
            Ok(services) => services,
            Err(error) => {
                layers.halt().await;
                return Err(error.into());
            }
        };
        layers.transport.serve(overlay.rpc.handler());

        let node = Self(Arc::new(services));
        #[cfg(feature = "http")]
        node.0.webhooks.resume()?;
        if invited {
            node.await_admission().await?;
        }
        Ok(node)
    }

    async fn await_admission(&self) -> Result<(), Error> {
        match timeout(JOIN_WAIT, self.0.transport.joined()).await {
            Ok(Ok(())) => {}
            Ok(Err(refusal)) => {
                self.0.lifecycle.halt().await;
                return Err(refusal.into());
            }
            // Over a slow link, it is admitted well before it has found its neighbours.
            Err(_) if !self.0.transport.peers().is_empty() => {}
            Err(_) => {
                tracing::warn!("no member named in the ticket has answered yet; this node keeps trying")
            }
        }
        Ok(())
    }

    /// This node's public key.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// Hands what only this node holds to others, for at most 10 seconds, and then stops it for all clones.
    ///
    /// The data folder is free once they, and the node's [`Events`](crate::Events), are dropped.
    pub async fn stop(self) {
        self.0.lifecycle.stop().await;
    }

    /// Ends once the node has stopped, by [`Node::stop`] or [`Node::leave`] on any clone.
    pub async fn stopped(&self) {
        self.0.lifecycle.stopped().await;
    }

    /// Runs an operation, unless or until the node stops.
    pub(crate) async fn while_running<T, E: Into<Error>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        self.0.lifecycle.while_running(operation).await
    }

    #[cfg(feature = "http")]
    pub(crate) fn folder(&self) -> &Folder {
        &self.0.folder
    }

    #[cfg(feature = "http")]
    pub(crate) fn document_bytes_max(&self) -> usize {
        self.0.limits.document_bytes_max
    }

    #[cfg(feature = "http")]
    pub(crate) fn limits(&self) -> netx_xpath::Limits {
        self.0.limits
    }

    #[cfg(feature = "http")]
    pub(crate) fn dissemination(&self) -> &netx_dissemination::Dissemination {
        &self.0.dissemination
    }

    #[cfg(feature = "http")]
    pub(crate) fn transport(&self) -> &Transport {
        &self.0.transport
    }

    #[cfg(feature = "http")]
    pub(crate) fn membership(&self) -> &crate::api::members::Members {
        &self.0.members
    }

    #[cfg(feature = "http")]
    pub(crate) fn publisher(&self) -> &crate::api::publish::Publisher {
        &self.0.publisher
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("id", &self.id()).field("folder", &self.0.folder.path()).finish()
    }
}
