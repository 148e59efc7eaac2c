//! Users who do random things, several at once, and who try again when their node has crashed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};
use tokio::time::sleep;

use crate::{
    Failure, Publish, Subscribe, World, corpus,
    history::{Act, Doc, Node, Question},
};

const NAMES: [&str; 2] = ["a", "b"];

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Users {
    world: Arc<World>,
    /// Only nodes whose number is a multiple of this publish, so that each has a stream worth ordering.
    publisher_stride: usize,
    /// The subscriptions that a request is under way for.
    busy: Mutex<BTreeSet<(Node, &'static str)>>,
}

impl Users {
    pub(crate) fn new(world: &Arc<World>, publisher_stride: usize) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), publisher_stride, busy: Mutex::default() })
    }

    pub(crate) fn is_busy(&self, node: Node) -> bool {
        NAMES.iter().any(|&name| self.busy.lock().contains(&(node, name)))
    }

    /// The subscriptions that a request is still under way for.
    pub(crate) fn unanswered(&self) -> BTreeSet<(Node, &'static str)> {
        self.busy.lock().clone()
    }

    /// Does one random thing.
    pub(crate) async fn act(self: Arc<Self>, mut random: StdRng) {
        let random = &mut random;
        match random.random_range(0..23) {
            0..5 => self.manage_subscription(random).await,
            5..16 => self.publish(random).await,
            16..20 => self.correct(random).await,
            _ => self.ask(random).await,
        }
    }

    async fn ask(&self, random: &mut StdRng) {
        let Some(&node) = self.world.up().choose(random) else { return };
        let written = self.world.history.lock().documents.len();
        let question = match random.random_range(0..3) {
            0 if written > 0 => Question::Get(random.random_range(0..written)),
            1 => Question::Query(corpus::filter(random)),
            _ => Question::Query("/*".into()),
        };
        // A node that crashes gives no answer to check.
        self.world.probe(node, question).await.ok();
    }

    /// Subscribes, replaces a filter or unsubscribes, and then often publishes without a moment's pause.
    pub(crate) async fn manage_subscription(&self, random: &mut StdRng) {
        let world = &self.world;
        let Some(&node) = world.up().choose(random) else { return };
        let name = NAMES[random.random_range(0..NAMES.len())];
        if !self.busy.lock().insert((node, name)) {
            return;
        }
        let existing = {
            let history = world.history.lock();
            let open = history.open(node, name).map(|index| &history.subscriptions[index]);
            open.map(|it| Subscribe { since: None, distinct: it.distinct, keep: it.keep })
        };
        if existing.is_some() && random.random_bool(0.3) {
            let exists = || world.running(node).is_none_or(|it| it.dissemination.subscription(name).is_ok());
            self.persist(node, || async {
                world
                    .unsubscribe(node, name)
                    .await
                    .or_else(|failure| if exists() { Err(failure) } else { Ok(()) })
            })
            .await;
        } else {
            let since = [Duration::MAX, Duration::from_secs(random.random_range(5..40))];
            let how = existing.unwrap_or(Subscribe {
                since: since.get(random.random_range(0..8)).copied(),
                distinct: random.random_bool(0.15),
                keep: random.random_bool(0.15),
            });
            let xpath = corpus::filter(random);
            self.persist(node, || world.subscribe(node, name, &xpath, how)).await;
        }
        self.busy.lock().remove(&(node, name));
        if random.random() {
            self.publish(random).await;
        }
    }

    fn publisher(&self, random: &mut StdRng) -> Option<Node> {
        self.world.up().into_iter().filter(|node| node % self.publisher_stride == 0).choose(random)
    }

    /// Publishes a few documents at once: mostly new ones, and some that have been published before.
    async fn publish(&self, random: &mut StdRng) {
        let Some(node) = self.publisher(random) else { return };
        let written = self.world.history.lock().documents.len();
        let burst = (0..if random.random_bool(0.2) { 4 } else { 1 }).map(|_| {
            let document = match written > 0 && random.random_bool(0.1) {
                true => random.random_range(0..written),
                false => self.world.document(&corpus::document(random)),
            };
            let ttl = random.random_bool(0.12).then(|| Duration::from_secs(random.random_range(2..90)));
            self.deliver(node, document, Publish { ttl, replaces: Vec::new() }, random.random_range(0..3))
        });
        futures::future::join_all(burst.collect::<Vec<_>>()).await;
    }

    /// Replaces or withdraws a document that the node has published.
    async fn correct(&self, random: &mut StdRng) {
        let Some(node) = self.publisher(random) else { return };
        let original = {
            let history = self.world.history.lock();
            let own = history.statements.iter().filter(|it| it.publisher == node);
            own.filter(|it| matches!(it.act, Act::Publish { .. })).map(|it| it.document).choose(random)
        };
        let Some(original) = original else { return };
        if random.random() {
            // It is refused if the document is gone already, which the checker allows for.
            self.world.withdraw(node, original).await.ok();
        } else {
            let document = self.world.document(&corpus::document(random));
            let how = Publish { ttl: None, replaces: vec![original] };
            self.deliver(node, document, how, random.random_range(0..3)).await;
        }
    }

    /// Publishes without an idempotency key, or with one until it has been answered `receipts` times.
    async fn deliver(&self, node: Node, document: Doc, Publish { ttl, replaces }: Publish, receipts: u32) {
        let serial = self.world.intend(node, document, Act::Publish { ttl, replaces });
        if receipts == 0 {
            // Its fate is in the history either way.
            self.world.send(serial, false).await.ok();
        }
        for _ in 0..receipts {
            // A restored backup has forgotten the key.
            if self.world.history.lock().statements[serial].rolled_back.is_none() {
                self.persist(node, || self.world.send(serial, true)).await;
                sleep(5 * RETRY).await;
            }
        }
    }

    /// Repeats a request until it succeeds, or its node has lost its disk.
    async fn persist<T, F: Future<Output = Result<T, Failure>>>(&self, node: Node, request: impl Fn() -> F) {
        let world = &self.world;
        let disk = || {
            let life = &world.history.lock().nodes[node];
            (!life.has_departed).then_some(life.forgotten.len())
        };
        let Some(first) = disk() else { return };
        loop {
            world.changed.until(|| disk() != Some(first) || world.running(node).is_some()).await;
            if disk() != Some(first) || request().await.is_ok() {
                return;
            }
            sleep(RETRY).await;
        }
    }
}
