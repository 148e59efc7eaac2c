//! A node's status and health, and its backups.

use std::{
    cmp::Reverse,
    io::{Read, Write},
    path::Path,
};

use humantime::format_duration;
use netx_storage::{Backup, Usage};
use netx_transport::{NetError, PeerInfo};

use super::Node;
use crate::{
    Backlog, DiskUsage, Error, ErrorCode, Finding, Lag, Peer, Status, SubscriptionStatus,
    api::{blocking::blocking, doctor, party::label_of},
};

/// It bounds the lists in a status, and so the series in the metrics.
const LISTED_MAX: usize = 100;

impl Node {
    /// How this node stands now.
    pub fn status(&self) -> Status {
        let transport = &self.0.transport;
        let index = self.0.rendezvous.status();
        let delivery = self.0.dissemination.status();
        let describe = |PeerInfo { id, address, relay, release: [major, minor, patch], .. }| {
            let (label, verified) = label_of(id, transport);
            Peer { id, label, verified, address, relay, version: format!("{major}.{minor}.{patch}") }
        };
        let connected = Vec::from_iter(transport.peers().into_iter().map(describe));
        let (label, verified) = label_of(self.id(), transport);
        let lag = self.0.dissemination.lag(LISTED_MAX);
        let lagging = self.0.subscriptions.named(&lag.worst).unwrap_or_default().into_iter();
        let lags = lagging.map(|SubscriptionStatus { name, unhandled, oldest_unhandled, .. }| Lag {
            name,
            unhandled,
            oldest_unhandled,
        });
        let Usage { files: segments, tables, journal, free, reserve } = self.0.folder.usage();
        Status {
            unhandled: lag.total,
            lags: lags.collect(),
            backlogs: self.backlogs(),
            collections: self.0.collections.own_sizes(),
            disk: DiskUsage { segments, tables, journal, free, reserve },
            id: self.id(),
            label: label.or_else(|| transport.label()),
            verified,
            overlay: transport.overlay_id(),
            version: env!("CARGO_PKG_VERSION").into(),
            listen: transport.address(),
            outbound_only: transport.outbound_only(),
            has_overlay_key: self.0.key_file.exists(),
            refused: transport.refusal().map(|refusal| refusal.to_string()),
            damaged: self.0.folder.damage().iter().map(ToString::to_string).collect(),
            peers: connected.len(),
            connected,
            subscriptions: self.0.dissemination.subscription_count(),
            aside: self.0.dead_letters.total(),
            backlog: delivery.backlog,
            held_only_here: delivery.held_only_here,
            documents_stored: delivery.documents_stored,
            documents_unindexed: self.0.finder.documents_unindexed(),
            documents_received: delivery.documents_received + self.0.finder.documents_fetched(),
            documents_forwarded: delivery.documents_forwarded,
            senders: self.0.senders.list(),
            sources: self.0.sources.list(),
            shards_held: index.shards_held,
            records_held: index.records_held,
            bytes_sent: transport.bytes_sent(),
            bytes_received: transport.bytes_received(),
            document_bytes_max: self.0.limits.document_bytes_max,
            retention: format_duration(self.0.lifetimes.retention).to_string(),
            default_ttl: self.0.lifetimes.default_ttl.map(|ttl| format_duration(ttl).to_string()),
            default_to: self.0.default_to.iter().cloned().collect(),
        }
    }

    fn backlogs(&self) -> Vec<Backlog> {
        let mut owed = self.0.dissemination.backlogs();
        owed.sort_by_key(|&(_, deliveries)| Reverse(deliveries));
        let describe = |(id, deliveries)| {
            let (label, verified) = label_of(id, &self.0.transport);
            Backlog { id, label, verified, deliveries }
        };
        owed.into_iter().take(LISTED_MAX).map(describe).collect()
    }

    /// Checks its reach, clock, disk, descriptors, version and consumers. If members are down, this takes seconds.
    pub async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let examining =
            doctor::examine(self.status(), self.0.members.as_known(), &self.0.transport, &self.0.rpc);
        self.while_running(async { Ok::<_, Error>(examining.await) }).await
    }

    /// Lists a source in the node's status.
    #[cfg(feature = "http")]
    #[doc(hidden)]
    pub fn add_source(&self, name: String) -> crate::internal::SourceReport {
        self.0.sources.add(name)
    }

    /// Fails if the node cannot take a document, uses a damaged file, or has been shut out of its overlay.
    ///
    /// Having no peers is not a fault: it may be the first.
    pub async fn health(&self) -> Result<(), Error> {
        self.while_running(async { self.0.folder.health() }).await?;
        match self.0.transport.refusal() {
            Some(refusal @ NetError::Refused { refusal: cause, .. }) if cause.is_final() => {
                Err(Error::new(ErrorCode::Unreachable, refusal))
            }
            _ => Ok(()),
        }
    }

    /// Ends with the cause if the node's store fails for good. Stop the node then, and open it again.
    ///
    /// A full disk and a lack of descriptors are not such failures. The node waits those out.
    pub async fn failed(&self) -> Error {
        self.0.folder.failed().await.into()
    }

    /// Writes all that the node has, as of one moment, while it runs on. That includes its secret keys and tokens.
    pub async fn backup(&self, to: impl Write + Send + 'static) -> Result<(), Error> {
        let node = self.clone();
        let backup = blocking(move || Ok(Backup::of(&node.0.folder)?)).await?;
        self.while_running(blocking(move || Ok(backup.write(to)?)))
            .await
            .inspect(|()| tracing::info!("wrote a backup"))
            .inspect_err(|error| tracing::warn!(%error, "a backup failed"))
    }

    /// Makes a new data folder from a backup. The node that it was taken from must never run again.
    pub async fn restore(backup: impl Read + Send + 'static, folder: impl AsRef<Path>) -> Result<(), Error> {
        let folder = folder.as_ref().to_owned();
        blocking(move || Ok(netx_storage::restore(backup, &folder)?)).await
    }
}
