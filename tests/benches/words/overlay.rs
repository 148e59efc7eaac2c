//! Nodes that run keyword search and nothing else, on a network that counts every encoded byte.
//!
//! The fault simulator's nodes also look after shards, every second, which rules out weeks among a thousand.
//! Here nothing fails, each word's holder is known, and a roster costs what reading it from a shard would.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{CallError, HOLDERS};
use netx_schemas::{
    DocumentId, NodeId,
    call::{Call, Refusal},
    pack,
    shard::{Find, Found, Topic, Wanted},
    unpack,
    words::{PageRequest, Prefilter, Ranking, Sift, Sifted, Word},
};
use netx_search::words::{Documents, Peers, Policy, Role, Words};
use netx_store::StoreError;
use netx_tests::MemoryIndex;
use netx_xpath::Limits;
use parking_lot::{Mutex, RwLock};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::sleep;

use crate::corpus::spell;

pub(crate) const NODES: usize = 1000;

type Service = Box<dyn Fn(NodeId, Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

pub(crate) struct Network {
    ids: Vec<NodeId>,
    services: Vec<RwLock<BTreeMap<u8, Service>>>,
    rosters: Mutex<BTreeMap<Role, BTreeSet<NodeId>>>,
    random: Mutex<StdRng>,
    /// By kind of request, with the replies.
    bytes: [AtomicU64; 256],
    pub(crate) largest_message: AtomicU64,
    /// Off, each node's gossip stops at its next round, and its estimates stay as they are.
    pub(crate) gossips: AtomicBool,
}

impl Network {
    fn count(&self, message: &[u8]) {
        self.bytes[usize::from(message[0])].fetch_add(message.len() as u64, Relaxed);
        self.largest_message.fetch_max(message.len() as u64, Relaxed);
    }

    /// The bytes so far of one kind of request.
    pub(crate) fn bytes<C: Call>(&self) -> u64 {
        self.bytes[usize::from(C::KIND)].load(Relaxed)
    }

    pub(crate) fn all_bytes(&self) -> u64 {
        self.bytes.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }

    fn holder(&self, word: Word) -> NodeId {
        self.ids[word.0 as usize % NODES]
    }
}

/// A node's number is in its id.
fn place(id: NodeId) -> usize {
    u16::from_le_bytes([id.0[30], id.0[31]]).into()
}

pub(crate) struct Port(Arc<Network>, NodeId);

impl Peers for Port {
    fn id(&self) -> NodeId {
        self.1
    }

    fn random(&self) -> u64 {
        self.0.random.lock().random()
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(task);
    }

    fn serve<S, C, F>(&self, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        let state = Arc::downgrade(state);
        let service = move |from, message: Bytes| {
            let call = unpack(&message, usize::MAX).expect("a request is readable");
            answer(state.upgrade().expect("nodes last"), from, call)
                .map(|reply| pack(C::KIND, &reply))
                .boxed()
        };
        self.0.services[place(self.1)].write().insert(C::KIND, Box::new(service));
    }

    async fn call<C: Call>(&self, to: NodeId, call: &C) -> Result<C::Reply, CallError> {
        let request = pack(C::KIND, call);
        let answer = self.0.services[place(to)].read()[&C::KIND](self.1, request.clone());
        let reply = answer.await;
        if to != self.1 {
            self.0.count(&request);
            self.0.count(&reply);
        }
        Ok(unpack::<Result<_, Refusal>>(&reply, usize::MAX).expect("a reply is readable")?)
    }

    async fn holder(&self, word: Word) -> NodeId {
        self.0.holder(word)
    }

    async fn partner(&self) -> NodeId {
        if !self.0.gossips.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        self.0.ids[(place(self.1) + 1 + self.random() as usize % (NODES - 1)) % NODES]
    }

    fn is_absent(&self, _: NodeId) -> bool {
        false
    }

    fn absent(&self) -> Vec<NodeId> {
        Vec::new()
    }

    fn returns(&self) -> u64 {
        0
    }

    async fn returned(&self, _: u64) {
        std::future::pending().await
    }

    async fn enrol(&self, role: Role, is_on: bool) -> bool {
        let mut rosters = self.0.rosters.lock();
        let roster = rosters.entry(role).or_default();
        _ = if is_on { roster.insert(self.1) } else { roster.remove(&self.1) };
        true
    }

    async fn roster(&self, role: Role) -> (Vec<NodeId>, bool) {
        let nodes: Vec<_> = self.0.rosters.lock().entry(role).or_default().iter().copied().collect();
        let find =
            Find { shard: Topic::Rosters.into(), wanted: Wanted::Slot(role.slot()), after: None, limit: 1 };
        let slots = vec![(role.slot(), nodes.clone())];
        let holders = self.0.ids[..HOLDERS].to_vec();
        let found = Ok::<_, Refusal>(Found { slots, more: false, ready: true, is_split: false, holders });
        for message in [pack(Find::KIND, &find), pack(Find::KIND, &found)] {
            (0..HOLDERS).for_each(|_| self.0.count(&message));
        }
        (nodes, true)
    }
}

#[derive(Default)]
struct Shelf(RwLock<BTreeMap<DocumentId, Bytes>>);

impl Documents for Shelf {
    fn ids(&self) -> Result<Vec<DocumentId>, StoreError> {
        Ok(self.0.read().keys().copied().collect())
    }

    fn is_listed(&self, id: DocumentId) -> Result<bool, StoreError> {
        Ok(self.0.read().contains_key(&id))
    }

    fn listed_bytes(&self, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.read().get(&id).cloned())
    }
}

pub(crate) struct Overlay {
    pub(crate) network: Arc<Network>,
    pub(crate) nodes: Vec<Arc<Words<Port>>>,
    shelves: Vec<Arc<Shelf>>,
}

pub(crate) fn word(rank: usize) -> Word {
    Word::of(&spell(rank))
}

impl Overlay {
    pub(crate) fn new(policy: Policy) -> Self {
        let mut random = StdRng::seed_from_u64(1);
        let id = |place: usize| {
            let mut id = NodeId(random.random());
            id.0[30..].copy_from_slice(&(place as u16).to_le_bytes());
            id
        };
        let network = Arc::new(Network {
            ids: (0..NODES).map(id).collect(),
            services: (0..NODES).map(|_| RwLock::default()).collect(),
            rosters: Mutex::default(),
            random: Mutex::new(random),
            bytes: std::array::from_fn(|_| AtomicU64::new(0)),
            largest_message: AtomicU64::new(0),
            gossips: AtomicBool::new(true),
        });
        let shelves: Vec<Arc<Shelf>> = (0..NODES).map(|_| Arc::default()).collect();
        let node = |(&id, shelf): (_, &Arc<Shelf>)| {
            let index = Arc::new(MemoryIndex::default());
            Words::new(Port(network.clone(), id), index, shelf.clone(), Limits::default(), policy)
        };
        let nodes: Vec<_> = network.ids.iter().zip(&shelves).map(node).collect();
        nodes.iter().for_each(Words::start);
        Self { network, nodes, shelves }
    }

    pub(crate) fn publish(&self, node: usize, xml: Bytes) -> DocumentId {
        let id = DocumentId::of(&xml);
        self.shelves[node].0.write().insert(id, xml);
        self.nodes[node].listener()(&[id]);
        id
    }

    pub(crate) fn withdraw(&self, node: usize, id: DocumentId) {
        self.shelves[node].0.write().remove(&id);
        self.nodes[node].listener()(&[id]);
    }

    /// Lets the nodes index, and has them join the gossip at moments spread over one round.
    pub(crate) async fn begin_gossip(&self) {
        sleep(Duration::from_secs(10)).await;
        for node in &self.nodes {
            node.join_gossip();
            sleep(crate::popularity::ROUND / NODES as u32).await;
        }
    }

    /// The best `count` candidates, as a search at some node gets them.
    pub(crate) async fn rank(&self, node: usize, words: &[usize], joiner: &str, count: u32) -> Ranking {
        let query = words.iter().map(|&rank| spell(rank)).collect::<Vec<_>>().join(joiner);
        let page_request = PageRequest { query, term_weights: Vec::new(), after: None, count };
        let ranking = self.nodes[node].rank(page_request, false).await.expect("the query is well-formed");
        assert!(ranking.complete);
        ranking
    }

    /// Asks a word's holder directly, as a baseline does. Returns its answer, and the bytes both ways.
    pub(crate) async fn sift(&self, rank: usize, prefilter: Prefilter) -> (Sifted, u64) {
        let holder = self.network.holder(word(rank));
        let before = self.network.bytes::<Sift>();
        let asker = Port(self.network.clone(), self.network.ids[(place(holder) + 1) % NODES]);
        let sifted = asker
            .call(holder, &Sift { word: word(rank), term_weight: None, size_max: None, prefilter })
            .await;
        (sifted.ok().flatten().expect("the word has a list"), self.network.bytes::<Sift>() - before)
    }
}
