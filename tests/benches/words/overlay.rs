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
use netx_rendezvous::{BlockingPool, CallError, HOLDERS, JobLength, Signal};
use netx_schemas::{
    DocumentId, NodeId,
    call::{Call, Refusal},
    pack,
    pull::{Among, Criteria, Provenance, Select, Selected, Verified},
    shard::{Find, Found, Slot, Topic, Wanted},
    unpack,
    words::{PageRequest, Prefilter, Ranking, Scored, Sift, Sifted, TermWeight, Word},
};
use netx_search::keywords::{Peers, Policy, Role, Roster, TextIndex, Words};
use netx_signature::Divisor;
use netx_store::{
    Clock, DocumentStore, PageCache,
    documents::{Mark, Retraction, Sealing},
    segment::{Entry, IndexedDocument, Metadata},
};
use netx_tests::memory_store;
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
    /// Raised when a node publishes.
    published: Vec<Signal>,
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

    async fn appeared(&self, seen: u64) -> u64 {
        let is_publisher = || self.0.rosters.lock().entry(Role::Publisher).or_default().contains(&self.1);
        self.0.published[place(self.1)].until(|| seen == 0 && is_publisher()).await;
        1
    }

    async fn enrol(&self, role: Role) -> bool {
        self.0.rosters.lock().entry(role).or_default().insert(self.1);
        true
    }

    async fn roster(&self, role: Role) -> Roster {
        let nodes = self.0.rosters.lock().entry(role).or_default().clone();
        let find =
            Find { shard: Topic::Segments.into(), wanted: Wanted::DividedBy(Divisor::one()), after: None };
        let slots = match role {
            Role::Publisher => nodes.iter().map(|&node| (Slot(node.0), vec![node])).collect(),
            Role::Holder => vec![(Slot([0; 32]), nodes.iter().copied().collect())],
        };
        let holders = self.0.ids[..HOLDERS].to_vec();
        let found = Ok::<_, Refusal>(Found {
            slots,
            digests: nodes.iter().map(|&node| (node, u64::from_le_bytes(node.0.as_chunks().0[0]))).collect(),
            more: false,
            ready: true,
            is_split: false,
            holders,
        });
        for message in [pack(Find::KIND, &find), pack(Find::KIND, &found)] {
            (0..HOLDERS).for_each(|_| self.0.count(&message));
        }
        Roster { nodes, expired: BTreeSet::new(), complete: true }
    }
}

pub(crate) struct Overlay {
    pub(crate) network: Arc<Network>,
    pub(crate) nodes: Vec<Arc<Words<Port>>>,
    stores: Vec<Arc<DocumentStore>>,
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
            published: (0..NODES).map(|_| Signal::default()).collect(),
            random: Mutex::new(random),
            bytes: std::array::from_fn(|_| AtomicU64::new(0)),
            largest_message: AtomicU64::new(0),
            gossips: AtomicBool::new(true),
        });
        let cache = PageCache::default();
        let open = |&id| {
            let documents = DocumentStore::open(
                id,
                memory_store(),
                Clock::new(|| 1),
                cache.clone(),
                Sealing::default(),
                0,
            );
            let documents = documents.expect("the store is empty");
            documents.index_words().expect("memory has room");
            Arc::new(documents)
        };
        let stores = Vec::from_iter(network.ids.iter().map(open));
        let start = |(&id, documents): (_, &Arc<DocumentStore>)| {
            let readers = BlockingPool::new(Arc::new(|_, job| job()), JobLength::Short, 1);
            Words::start(
                Port(network.clone(), id),
                TextIndex::new(documents.clone(), id),
                readers,
                Limits::default(),
                policy,
            )
        };
        let nodes = network.ids.iter().zip(&stores).map(start).collect();
        Self { network, nodes, stores }
    }

    /// The document stays in its node's tail, since nothing here seals segments.
    pub(crate) fn publish(&self, node: usize, body: Bytes) -> DocumentId {
        let id = DocumentId::of(&body);
        let added = self.stores[node].change(|change| {
            let entry = Entry { serial: change.next_serial(), metadata: Metadata::default(), body };
            IndexedDocument::of_stored(id, entry, true).map(|document| change.add(document))
        });
        added.expect("the document is well-formed");
        self.network.rosters.lock().entry(Role::Publisher).or_default().insert(self.network.ids[node]);
        self.network.published[node].raise();
        id
    }

    pub(crate) fn withdraw(&self, node: usize, id: DocumentId) {
        let retraction =
            Retraction { id, publisher: self.network.ids[node], before: u64::MAX, mark: Mark::Withdrawn };
        self.stores[node].change(|change| change.retract(retraction)).expect("memory has room");
    }

    /// Lets the nodes greet each other, and has them join the gossip at moments spread over one round.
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
        let ranking = self.nodes[node].rank(page_request, false).await.expect("each word has a list");
        assert!(ranking.complete);
        ranking
    }

    /// The bytes of asking every node, given how many hits each has. Snippets are left out, as they are from lists.
    pub(crate) fn ask_everyone(&self, words: &[usize], hits: impl Fn(usize) -> usize, limit: usize) -> u64 {
        let keywords = words.iter().map(|&rank| spell(rank)).collect::<Vec<_>>().join(" ");
        let criteria = Criteria {
            keywords: netx_search::Question::with_words(&keywords).keywords,
            ..Criteria::default()
        };
        let term_weights = vec![TermWeight { weight: 1 << 18, mean_length: 150 }; words.len()];
        let request =
            pack(Select::KIND, &Select { among: Among::Public, criteria, term_weights, after: None, limit });
        let exchange = |(node, &id): (usize, &NodeId)| {
            let hit = |number| Verified {
                published_us: 0,
                evidence: None,
                position: Scored { id: DocumentId::of(&[number as u8]), score: 1 << 18 }.into(),
                provenance: Provenance::Published { publishers: vec![id], meta: BTreeMap::new() },
                source: None,
                excerpt: Default::default(),
            };
            let selected =
                Selected { hits: (0..hits(node).min(limit)).map(hit).collect(), ..Selected::default() };
            (request.len() + pack(Select::KIND, &Ok::<_, Refusal>(selected)).len()) as u64
        };
        self.network.ids.iter().enumerate().skip(1).map(exchange).sum()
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
