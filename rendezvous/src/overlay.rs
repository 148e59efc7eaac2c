//! Typed requests between nodes.

mod liveness;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_schemas::{
    Identity, NodeId, PairKey, Verifier,
    call::{Answer, Call, Echo, Ping, Refusal},
    hints::Hints,
    pack, unpack,
};
use parking_lot::{Mutex, RwLock};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Accounts, Aside, Clock, Handler, Host, Lane, Network, Role, Settings, Signal, Store, Tasks, Unreachable,
    Uplink, members::Members, micros, placement::Lookups, vivaldi::Vivaldi,
};

/// Ends a request to a peer that answers pings and nothing else.
const CALL_DEADLINE: Duration = Duration::from_secs(120);

const PAIR_KEYS_MAX: usize = 16_384;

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

/// A node's place among its peers, and the means that every protocol layer shares.
pub struct Overlay {
    /// This node's key.
    pub identity: Identity,
    /// This node.
    pub id: NodeId,
    /// Names this run of the node. Later runs have higher ones, if the clock can be trusted.
    pub incarnation: u64,
    /// The wall clock.
    pub clock: Clock,
    /// The disk.
    pub store: Arc<dyn Store>,
    /// The settings.
    pub settings: Settings,
    /// The background tasks.
    pub tasks: Tasks,
    /// Checks what others signed.
    pub verifier: Verifier,
    /// Raised when a member is found, lost or back.
    pub membership: Signal,
    /// For work that takes long.
    pub aside: Aside,
    /// What each member has used of its quotas.
    pub accounts: Accounts,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Mutex<Members>,
    pub(crate) lookups: Lookups,
    uplink: Option<Uplink>,
    vivaldi: Mutex<Vivaldi>,
    services: RwLock<BTreeMap<u8, Service>>,
    pair_keys: Mutex<BTreeMap<NodeId, PairKey>>,
    random: Mutex<StdRng>,
}

impl Overlay {
    pub(crate) fn new(host: Host, settings: Settings) -> Arc<Self> {
        let Host { identity, network, store, clock, seed, run_aside } = host;
        let mut random = StdRng::from_seed(seed);
        let mut members = Members::new(identity.id(), settings.outbound_only);
        network.remembered().into_iter().for_each(|peer| members.learn(peer));
        Arc::new(Self {
            id: identity.id(),
            incarnation: clock.now_us() << 12 | random.random_range(0..1 << 12),
            uplink: settings.upload_limit.map(Uplink::new),
            vivaldi: Mutex::new(Vivaldi::new(identity.id())),
            identity,
            clock,
            store,
            settings,
            tasks: Tasks::default(),
            verifier: Verifier::default(),
            membership: Signal::default(),
            aside: Aside::new(run_aside),
            accounts: Accounts::new(settings.quotas),
            network,
            members: Mutex::new(members),
            lookups: Lookups::default(),
            services: RwLock::default(),
            pair_keys: Mutex::default(),
            random: Mutex::new(random),
        })
    }

    pub(crate) fn start(self: &Arc<Self>) {
        self.serve(self, |overlay, _, Ping| async move { Ok(overlay.clock.now_us()) });
        self.tasks.spawn(self.clone().probe_the_absent());
        self.tasks.spawn(self.clone().greet_neighbours());
    }

    pub(crate) async fn stop(&self) {
        self.tasks.stop().await;
        // Services hold the layers above, which hold this.
        self.services.write().clear();
    }

    /// Answers every request of one type.
    pub fn serve<S, C, F>(self: &Arc<Self>, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        let (state, overlay) = (state.clone(), self.clone());
        let service = move |from, message: Bytes| {
            let (state, overlay, asked) = (state.clone(), overlay.clone(), Instant::now());
            async move {
                let outcome = match unpack(&message, overlay.settings.message_bytes_max) {
                    Ok(call) => answer(state, from, call).await,
                    Err(error) => Err(Refusal::Invalid(error.to_string())),
                };
                let echo = (C::LANE == Lane::Control).then(|| Echo {
                    coordinates: overlay.vivaldi.lock().coordinates(),
                    held_us: micros(asked.elapsed()),
                });
                let reply = pack(C::KIND, &Answer { echo, outcome });
                overlay.pace(from, C::LANE, &reply).await;
                reply
            }
            .boxed()
        };
        self.services.write().insert(C::KIND, Arc::new(service));
    }

    fn dispatch(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes> {
        let kind = message.first().copied().unwrap_or_default();
        let refuse = move |refusal| pack(kind, &Answer::<()> { echo: None, outcome: Err(refusal) });
        let service = self.services.read().get(&kind).cloned();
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

    /// How often an absent member has come back.
    pub fn returns(&self) -> u64 {
        self.members.lock().returns
    }

    /// Whether this node knows of other members and can reach none.
    pub fn is_cut_off(&self) -> bool {
        self.members.lock().is_cut_off()
    }

    /// The secret shared with a peer. None if its id is no usable key.
    pub fn pair_key(&self, peer: NodeId) -> Option<PairKey> {
        let mut keys = self.pair_keys.lock();
        if let Some(&key) = keys.get(&peer) {
            return Some(key);
        }
        if keys.len() == PAIR_KEYS_MAX {
            keys.pop_first();
        }
        Some(*keys.entry(peer).or_insert(self.identity.pair_with(peer)?))
    }

    /// Unpredictable bytes, from the node's seeded generator.
    pub fn random<const N: usize>(&self) -> [u8; N] {
        self.random.lock().random()
    }
}

/// The overlay as the network calls it.
pub(crate) struct Door(pub(crate) Arc<Overlay>);

impl Handler for Door {
    fn handle(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes> {
        self.met(from);
        self.0.dispatch(from, message)
    }

    fn met(&self, peer: NodeId) {
        self.0.update_members(|members| members.learn(peer));
        if self.0.is_absent(peer) {
            let overlay = self.0.clone();
            self.0.tasks.spawn(async move { overlay.check_on(peer).await });
        }
    }

    fn assign(&self, node: NodeId, role: Role) {
        self.0.update_members(|members| members.assign(node, role));
    }
}
