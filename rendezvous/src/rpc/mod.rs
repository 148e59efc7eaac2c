//! Typed requests between nodes.

mod entitlements;
mod liveness;
mod members;
mod network;
mod quota;
mod uplink;
mod vivaldi;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use dashmap::DashMap;
use futures::{FutureExt, future::BoxFuture};
use netx_schemas::{
    NodeId, Point,
    call::{Answer, Call, Echo, Lane, Ping, Refusal},
    hints::Hints,
    pack, unpack,
};
use netx_store::{Clock, micros};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::quota::{MAILBOX_NOTE_BYTES_MAX, RECORD_OVERHEAD_BYTES};
pub use self::{
    entitlements::{Denied, Entitlement, Entitlements},
    network::{Handler, Network, Role, Standing, Unreachable},
    quota::{Accounts, QuotaError, Quotas, Usage},
    uplink::Uplink,
};
use self::{members::Members, vivaldi::Vivaldi};
use crate::{Settings, Signal, Tasks};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(30);

/// Ends a request to a peer that answers pings and nothing else.
const CALL_DEADLINE: Duration = Duration::from_secs(120);

/// A request came to nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// No reply came.
    #[error("the peer did not answer")]
    Unanswered,
    /// The peer said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

type Service = Arc<dyn Fn(NodeId, Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

/// Makes and answers requests, and so knows which members are up.
pub struct Rpc {
    /// Raised when a member is found, lost or back.
    pub membership: Signal,
    /// What each member may do.
    pub entitlements: Arc<Entitlements>,
    pub(crate) members: Mutex<Members>,
    id: NodeId,
    network: Arc<dyn Network>,
    accounts: Arc<Accounts>,
    settings: Settings,
    tasks: Tasks,
    uplink: Option<Uplink>,
    vivaldi: Mutex<Vivaldi>,
    services: DashMap<u8, Service>,
}

impl Rpc {
    pub(crate) fn new(
        id: NodeId,
        network: Arc<dyn Network>,
        accounts: Arc<Accounts>,
        settings: Settings,
        tasks: Tasks,
    ) -> Self {
        let mut members = Members::new(id, settings.outbound_only);
        network.remembered().into_iter().for_each(|peer| members.learn(peer));
        let rpc = Self {
            membership: Signal::default(),
            entitlements: Arc::default(),
            members: Mutex::new(members),
            id,
            network,
            accounts,
            settings,
            tasks,
            uplink: settings.upload_limit.map(Uplink::new),
            vivaldi: Mutex::new(Vivaldi::new(id)),
            services: DashMap::new(),
        };
        rpc.network.standings().into_iter().for_each(|(node, standing)| rpc.assign(node, standing));
        rpc
    }

    fn assign(&self, node: NodeId, Standing { role, terms }: Standing) {
        self.entitlements.set(node, terms);
        let reads_all = self.entitlements.of(node).reads_all();
        self.update_members(|members| members.assign(node, role, reads_all));
        self.entitlements.changed.raise();
    }

    /// What this node may do.
    pub fn own_entitlement(&self) -> Arc<Entitlement> {
        self.entitlements.of(self.id)
    }

    /// Learns what a peer has heard of members and their rights. Call it before acting on a member's lack of them.
    pub async fn catch_up(&self, peer: NodeId) -> Result<(), Unreachable> {
        if peer == self.id { Ok(()) } else { self.network.catch_up(peer).await }
    }

    pub(crate) fn start(self: &Arc<Self>, clock: Clock) {
        self.serve(&Arc::new(clock), |clock, _, Ping| async move { Ok(clock.now_us()) });
        self.tasks.spawn(self.clone().probe_the_absent());
    }

    /// Asks Kademlia for the nodes closest to a key, and counts them as members.
    pub(crate) async fn look_up(&self, routing_key: Vec<u8>, count: usize) -> Vec<NodeId> {
        self.update_members(|members| members.learn_holders_near(Point::of(&routing_key), count));
        let found =
            timeout(LOOKUP_DEADLINE, self.network.look_up(routing_key, count)).await.unwrap_or_default();
        self.update_members(|members| found.iter().for_each(|&node| members.learn(node)));
        found
    }

    pub(crate) async fn stop(&self) {
        self.tasks.stop().await;
        // Services hold the layers above, which hold this.
        self.services.clear();
    }

    /// Answers every request of one type.
    pub fn serve<S, C, F>(self: &Arc<Self>, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        let state = state.clone();
        let rpc = self.clone();
        let service = move |from, message: Bytes| {
            let state = state.clone();
            let rpc = rpc.clone();
            let asked = Instant::now();
            async move {
                let outcome = match unpack(&message, rpc.settings.message_bytes_max) {
                    Ok(_) if C::IS_FOR_FULL_READERS && !rpc.entitlements.of(from).reads_all() => {
                        Err(Refusal::NotPermitted)
                    }
                    Ok(call) => answer(state, from, call).await,
                    Err(error) => Err(Refusal::Invalid(error.to_string())),
                };
                let echo = (C::LANE == Lane::Control).then(|| Echo {
                    coordinates: rpc.vivaldi.lock().coordinates(),
                    held_us: micros(asked.elapsed()),
                });
                let reply = pack(C::KIND, &Answer { echo, outcome });
                rpc.pace(from, C::LANE, &reply).await;
                reply
            }
            .boxed()
        };
        self.services.insert(C::KIND, Arc::new(service));
    }

    fn dispatch(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes> {
        let kind = message.first().copied().unwrap_or_default();
        let refuse = move |refusal| pack(kind, &Answer::<()> { echo: None, outcome: Err(refusal) });
        let service = self.services.get(&kind).map(|service| service.clone());
        let wait = match self.role(from) {
            _ if from == self.id => Ok(Duration::ZERO),
            Role::Revoked => Err(Refusal::Invalid("its sender has been revoked".into())),
            _ => self.accounts.pace(from, kind == Ping::KIND),
        };
        let answer = self.tasks.until_stopped(async move {
            match (service, wait) {
                (_, Err(refusal)) => refuse(refusal),
                (None, _) => refuse(Refusal::UnknownKind(kind)),
                (Some(service), Ok(wait)) => {
                    if !wait.is_zero() {
                        sleep(wait).await;
                    }
                    service(from, message).await
                }
            }
        });
        answer.map(move |reply| reply.unwrap_or_else(|| refuse(Refusal::Unable("stopping".into())))).boxed()
    }

    /// Makes a request of a peer, or of this node itself.
    pub async fn call<C: Call>(&self, peer: NodeId, call: &C) -> Result<C::Reply, CallError> {
        self.call_patiently(peer, call, Duration::ZERO).await
    }

    /// Makes a request that the peer may rightly sit on for `patience`.
    pub(crate) async fn call_patiently<C: Call>(
        &self,
        peer: NodeId,
        call: &C,
        patience: Duration,
    ) -> Result<C::Reply, CallError> {
        let message = pack(C::KIND, call);
        if peer == self.id {
            return self.read::<C>(&self.dispatch(peer, message).await).outcome.map_err(Into::into);
        }
        if self.role(peer).is_gone() {
            return Err(CallError::Unanswered);
        }
        self.pace(peer, C::LANE, &message).await;
        let outcome = tokio::select! {
            biased;
            outcome = self.exchange::<C>(peer, message) => outcome,
            _ = timeout(CALL_DEADLINE, self.until_absent(peer, patience)) => return Err(CallError::Unanswered),
        };
        let Ok(outcome) = outcome else {
            // One lost connection does not make a peer absent.
            self.check_on(peer).await;
            return Err(CallError::Unanswered);
        };
        Ok(outcome?)
    }

    async fn exchange<C: Call>(
        &self,
        peer: NodeId,
        message: Bytes,
    ) -> Result<Result<C::Reply, Refusal>, Unreachable> {
        let asked = Instant::now();
        let Answer { echo, outcome } = self.read::<C>(&self.network.request(peer, C::LANE, message).await?);
        self.update_members(|members| members.replied(peer));
        if let Some(Echo { coordinates, held_us }) = echo {
            let round_trip = asked.elapsed().saturating_sub(Duration::from_micros(held_us));
            self.vivaldi.lock().sample(peer, coordinates, round_trip);
        }
        Ok(outcome)
    }

    fn read<C: Call>(&self, reply: &[u8]) -> Answer<C::Reply> {
        unpack(reply, self.settings.message_bytes_max).unwrap_or_else(|error| Answer {
            echo: None,
            outcome: Err(Refusal::Unable(format!("its reply is unreadable: {error}"))),
        })
    }

    /// Keeps to the upload limit. Pings are exempt, or a busy node would seem absent.
    async fn pace(&self, peer: NodeId, lane: Lane, message: &[u8]) {
        if let Some(uplink) = self.uplink.as_ref().filter(|_| lane != Lane::Control && peer != self.id) {
            uplink.admit(peer, lane, message.len()).await;
        }
    }

    /// What publishers should know of this node, which forwards to so many.
    pub fn hints(&self, fanout: u16) -> Hints {
        Hints {
            coordinates: self.vivaldi.lock().coordinates(),
            upload_limit: self.settings.upload_limit,
            fanout,
        }
    }

    pub(crate) fn update_members(&self, update: impl FnOnce(&mut Members)) {
        let mut members = self.members.lock();
        let epoch = members.epoch;
        update(&mut members);
        if members.epoch != epoch {
            drop(members);
            self.membership.raise();
        }
    }

    /// Whether a member has failed to answer, and has not answered since.
    pub fn is_absent(&self, peer: NodeId) -> bool {
        self.members.lock().is_absent(peer)
    }

    /// What a node is to the overlay. A stranger is taken for a holder.
    pub fn role(&self, node: NodeId) -> Role {
        self.members.lock().role(node)
    }

    /// The other members, chosen by whether they are absent.
    pub fn members_where(&self, wanted: fn(bool) -> bool) -> Vec<NodeId> {
        self.members.lock().select(wanted)
    }

    /// Every other member that the network knows to have joined and not to have gone, whether or not it was ever met.
    pub fn certified(&self) -> Vec<(NodeId, Role)> {
        self.members.lock().certified()
    }

    /// Whether a peer's machine says that the peer is not running.
    pub async fn is_port_closed(&self, peer: NodeId) -> bool {
        self.network.is_port_closed(peer).await
    }

    /// How often an absent member has come back.
    pub fn returns(&self) -> u64 {
        self.members.lock().returns
    }

    /// Whether this node knows of other members and can reach none.
    pub fn is_cut_off(&self) -> bool {
        self.members.lock().is_cut_off()
    }

    /// What the network should call with requests.
    pub fn handler(self: &Arc<Self>) -> Arc<dyn Handler> {
        Arc::new(RpcHandler(self.clone()))
    }
}

struct RpcHandler(Arc<Rpc>);

impl Handler for RpcHandler {
    fn handle(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes> {
        self.met(from);
        self.0.dispatch(from, message)
    }

    fn met(&self, peer: NodeId) {
        self.0.update_members(|members| members.learn(peer));
        if self.0.is_absent(peer) {
            let rpc = self.0.clone();
            self.0.tasks.spawn(async move { rpc.check_on(peer).await });
        }
    }

    fn assign(&self, node: NodeId, standing: Standing) {
        self.0.assign(node, standing);
    }
}
