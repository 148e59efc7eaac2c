//! The network: libp2p's Kademlia and three lanes of requests, over QUIC, among the members of one overlay.
//!
//! A connection passes `admission` before libp2p's swarm sees it, so Kademlia and the `relay` only ever talk
//! to those in the `membership_log`.
//! Admission keeps three of its streams for a `link`, which carries requests without passing through the
//! swarm. The swarm and QUIC run on a thread of their own, where a busy node cannot make peers time out.

mod address;
mod address_book;
mod admin;
mod admission;
mod budget;
mod connection;
mod credentials;
mod dial_failures;
mod dialer;
mod error;
mod gossip;
mod grants;
mod label;
mod link;
mod lookups;
mod membership;
mod membership_log;
mod muxer;
mod peers;
mod pending_limits;
mod probe;
mod quic;
mod relay;
mod round_trip;
mod settings;
mod swarm;
#[cfg(test)]
mod tests;

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{Handler, Lane, Network, Role, Standing, Unreachable};
use netx_schemas::{Contact, Identity, NodeId, WIRE_VERSION, decode};
use netx_storage::Folder;
use netx_store::{Batch, Store, StoreError, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    runtime::Handle,
    sync::{mpsc, watch},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    address_book::AddressBook, credentials::Credentials, gossip::FetchQueue, membership::Membership,
    muxer::Traffic, peers::Peers, settings::Settings, swarm::Command,
};
pub use self::{
    admin::RevocationOutcome,
    credentials::{OVERLAY_KEY_FILE, stored_id},
    error::{NetError, Refusal},
    grants::TermsChange,
    label::Label,
    membership_log::Entry,
    settings::NetConfig,
};

const SETTINGS_ROW: &str = "network settings";

/// A member that is connected now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerInfo {
    /// Its public key.
    pub id: NodeId,
    /// It cannot be dialled.
    pub outbound_only: bool,
    /// The far end of the connection: the relay's address, if there is one.
    pub address: SocketAddr,
    /// The member that the connection runs through.
    pub relay: Option<NodeId>,
    /// The release of netx that it runs.
    pub release: [u16; 3],
}

fn release() -> [u16; 3] {
    [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")]
        .map(|number| number.parse().unwrap_or(u16::MAX))
}

fn load<T: DeserializeOwned>(store: &dyn Store, row: &str) -> Result<Option<T>, StoreError> {
    Ok(store.get(Table::Node, row.as_bytes())?.map(|bytes| decode(&bytes)).transpose()?)
}

async fn save(store: &dyn Store, row: &str, value: impl Serialize) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    batch.put(Table::Node, row, &value);
    store.write(batch)?;
    store.sync().await
}

/// What the transport's tasks have in common.
struct State {
    credentials: Arc<Credentials>,
    membership: Membership,
    fetch_queue: FetchQueue,
    advertise: Option<String>,
    outbound_only: bool,
    boot: u64,
    wire_version: u32,
    message_bytes_max: u32,
    /// One address for each interface that the socket is bound to.
    listening: Mutex<Vec<SocketAddr>>,
    traffic: Arc<Traffic>,
    address_book: AddressBook,
    peers: Peers,
    handler: watch::Sender<Option<Arc<dyn Handler>>>,
    /// The last member that was dialled in vain for a reason worth telling, since one last connected.
    refusal: Mutex<Option<(NodeId, Refusal)>>,
    /// Why the last node that dialled in vain was turned away.
    last_refused_inbound: Mutex<Option<Refusal>>,
    joined: watch::Sender<Option<Result<(), (NodeId, Refusal)>>>,
    /// Unbounded, but a caller waits for the outcome of each command.
    commands: mpsc::UnboundedSender<Command>,
    /// The node's runtime, as opposed to the swarm's.
    runtime: Handle,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl State {
    /// Runs a task until the transport stops.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.stopping.clone().run_until_cancelled_owned(task), &self.runtime);
    }

    /// Where others should dial this node.
    fn addresses(&self) -> Vec<String> {
        match &self.advertise {
            _ if self.outbound_only => Vec::new(),
            Some(advertised) => vec![advertised.clone()],
            None => address::worth_telling(&self.listening.lock()),
        }
    }

    fn is_refused_for_good(&self) -> bool {
        self.refusal.lock().is_some_and(|(_, refusal)| refusal.is_final())
    }

    /// The address book without the departed. They stay in the address book, since a revocation can be undone.
    fn contacts(&self) -> Vec<Contact> {
        let mut contacts = self.address_book.contacts();
        contacts.retain(|contact| !self.membership.has_departed(contact.id));
        contacts
    }
}

/// A node's connections to its overlay. Dropping it closes the connections too, but does not wait.
pub struct Transport {
    state: Arc<State>,
    address: SocketAddr,
}

impl Transport {
    /// Listens, and begins to join the overlay of the folder or the ticket, or else founds one.
    pub async fn start(folder: &Folder, config: NetConfig) -> Result<Arc<Self>, NetError> {
        Self::start_speaking(WIRE_VERSION, folder, config).await
    }

    async fn start_speaking(version: u32, folder: &Folder, config: NetConfig) -> Result<Arc<Self>, NetError> {
        let store = folder.store();
        let last: Option<Settings> = load(&*store, SETTINGS_ROW)?;
        let (credentials, unsaved) = Credentials::obtain(folder, config.join.as_ref(), last.is_some())?;
        let mut settings = Settings::merge(last, &config)?;
        if settings.outbound_only && unsaved.overlay_key.is_some() {
            return Err(NetError::OutboundOnly(
                "cannot found an overlay, since nobody could join: give it a ticket",
            ));
        }
        let address_book = AddressBook::load(&*store, &credentials, config.join.as_ref())?;
        // It dials from this socket, and takes no connection on it.
        let is_confined = settings.listen.ip().is_loopback() && address_book.all_are_elsewhere();
        if settings.outbound_only && config.listen.is_none() && is_confined {
            settings.listen = (address_book.any_interface(), 0).into();
        }
        let (saves, save_requests) = mpsc::unbounded_channel();
        let membership = Membership::load(&*store, &credentials, &settings, saves)?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let own = credentials.identity.id();
        let state = Arc::new(State {
            credentials,
            membership,
            fetch_queue: FetchQueue::default(),
            advertise: settings.advertise.clone(),
            outbound_only: settings.outbound_only,
            boot: rand::random(),
            wire_version: version,
            message_bytes_max: config.message_bytes_max.try_into().unwrap_or(u32::MAX),
            listening: Mutex::default(),
            traffic: Arc::default(),
            address_book,
            peers: Peers::new(own, config.connections_max),
            handler: watch::Sender::new(None),
            refusal: Mutex::default(),
            last_refused_inbound: Mutex::default(),
            joined: watch::Sender::new(None),
            commands,
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        let mut transport = Self { state: state.clone(), address: settings.listen };
        let listening = swarm::start(state.clone(), settings.listen, inbox).await;
        transport.address =
            listening.map_err(|cause| NetError::Listen { address: settings.listen, cause })?;

        // Only now, so that a start that could not listen ties the folder to no overlay.
        state.credentials.save(unsaved)?;
        save(&*store, SETTINGS_ROW, Settings { listen: transport.address, ..settings }).await?;
        if transport.loopback_only() && state.address_book.all_are_elsewhere() {
            tracing::warn!("this node listens on loopback only, from where it cannot reach other machines");
        }
        state.tasks.spawn(address_book::keep_saved(state.clone(), store.clone()));
        state.tasks.spawn(membership::keep_saved(state.clone(), store, save_requests));
        state.spawn(gossip::run_fetches(state.clone()));
        state.spawn(gossip::spread(state.clone()));
        state.spawn(dialer::stay_joined(state.clone()));
        Ok(Arc::new(transport))
    }

    /// Names who answers requests. Until then they wait, in both directions.
    pub fn serve(&self, handler: Arc<dyn Handler>) {
        self.state.handler.send_replace(Some(handler));
        self.state.report_standings();
    }

    /// This node's key pair.
    pub fn identity(&self) -> Identity {
        self.state.credentials.identity.clone()
    }

    /// The overlay's public key.
    pub fn overlay_id(&self) -> NodeId {
        self.state.credentials.overlay
    }

    /// The address that the socket is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether other machines cannot reach it.
    pub fn loopback_only(&self) -> bool {
        self.address.ip().is_loopback()
    }

    /// The name that it gives itself.
    pub fn label(&self) -> Option<String> {
        self.state.membership.note.content.label.clone()
    }

    /// Whether others reach it only through relays.
    pub fn outbound_only(&self) -> bool {
        self.state.outbound_only
    }

    /// Why this node has no peer, if a member has refused it.
    pub fn refusal(&self) -> Option<NetError> {
        let refusal = *self.state.refusal.lock();
        let (peer, refusal) = refusal.filter(|_| self.state.peers.ids().is_empty())?;
        Some(NetError::Refused { peer, refusal })
    }

    /// The last refusal in either direction, if it was for the wire version.
    pub fn version_conflict(&self) -> Option<Refusal> {
        let dialled = self.state.refusal.lock().map(|(_, refusal)| refusal);
        let inbound = *self.state.last_refused_inbound.lock();
        dialled.into_iter().chain(inbound).find(|refusal| matches!(refusal, Refusal::Version { .. }))
    }

    /// The members connected now, in order of id.
    pub fn peers(&self) -> Vec<PeerInfo> {
        self.state.peers.connected()
    }

    /// Bytes written to any stream, Kademlia's included. QUIC's own packets and headers are not counted.
    pub fn bytes_sent(&self) -> u64 {
        self.state.traffic.sent.load(Ordering::Relaxed)
    }

    /// Bytes read from any stream.
    pub fn bytes_received(&self) -> u64 {
        self.state.traffic.received.load(Ordering::Relaxed)
    }

    /// Ends once a member has admitted this node and it has looked up its neighbours, or at once if it
    /// knows of no member. While they are all away it waits; if those that answer refuse, it says why.
    pub async fn joined(&self) -> Result<(), NetError> {
        let mut joined = self.state.joined.subscribe();
        let outcome = self.state.stopping.run_until_cancelled(joined.wait_for(Option::is_some)).await;
        let outcome = outcome.and_then(|outcome| *outcome.ok()?).ok_or(NetError::Stopped)?;
        outcome.map_err(|(peer, refusal)| NetError::Refused { peer, refusal })
    }

    /// Tells the peers, frees the port, and lets go of the handler and the store.
    pub async fn stop(&self) {
        self.state.stopping.cancel();
        self.state.tasks.close();
        self.state.tasks.wait().await;
        self.state.handler.send_replace(None);
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.state.stopping.cancel();
    }
}

impl Network for Transport {
    /// The request takes its place in the lane at this call, not when the future is first polled.
    fn request(
        &self,
        to: NodeId,
        lane: Lane,
        message: Bytes,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
        dialer::link_to(&self.state, to).request(lane, message).boxed()
    }

    fn reply_timeout(&self, peer: NodeId) -> Duration {
        self.state.reply_timeout(peer)
    }

    fn is_port_closed(&self, peer: NodeId) -> BoxFuture<'static, bool> {
        let state = self.state.clone();
        async move { probe::is_port_closed(&state, peer).await }.boxed()
    }

    fn look_up(&self, routing_key: Vec<u8>, count: usize) -> BoxFuture<'static, Vec<NodeId>> {
        let state = self.state.clone();
        async move { swarm::look_up(&state, routing_key, count).await }.boxed()
    }

    fn remembered(&self) -> Vec<NodeId> {
        self.state.contacts().into_iter().map(|contact| contact.id).collect()
    }

    fn standings(&self) -> Vec<(NodeId, Standing)> {
        let own = &self.state.credentials;
        // Until it is admitted, it goes by what its ticket offers.
        let offered =
            own.application().map(|it| (it.member(), Standing { role: Role::Holder, terms: it.terms() }));
        offered.into_iter().chain(self.state.membership.log.lock().standings()).collect()
    }

    fn catch_up(&self, peer: NodeId) -> BoxFuture<'static, Result<(), Unreachable>> {
        let state = self.state.clone();
        async move {
            let fetched = gossip::fetch(&state, peer).await;
            state.report_standings();
            fetched.ok_or(Unreachable)
        }
        .boxed()
    }
}
