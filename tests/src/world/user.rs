//! What a user can ask of a node. Each request, and its answer if one comes, goes into the history.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use netx_dissemination::{PublishOptions, Receipt, SubscribeOptions, Subscribed};
use netx_schemas::{DocumentId, NodeId};
use netx_search::{GetError, Hit};
use tokio::time::timeout;

use super::{Running, World, tap};
use crate::history::{
    Act, Attempt, Doc, Document, NEVER, Node, Probe, Question, SERIAL, Statement, Subscription, Term,
};

/// Small, so that queries need several pages.
const PAGE_HITS: usize = 7;

/// As long as a real node gives itself.
const HAND_OVER_WAIT: Duration = Duration::from_secs(10);
const CLOSING_WAIT: Duration = Duration::from_secs(2);

/// A request came to no good end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The node was down, or crashed before it answered.
    #[error("the node is down")]
    Down,
    /// The node said no.
    #[error("{0}")]
    Refused(String),
}

/// How to publish.
#[derive(Clone, Debug, Default)]
pub struct Publish {
    /// How long the document lives.
    pub ttl: Option<Duration>,
    /// The documents that it corrects.
    pub replaces: Vec<Doc>,
}

/// How to subscribe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subscribe {
    /// How far back to replay.
    pub since: Option<Duration>,
    /// Whether to drop bytes already seen.
    pub distinct: bool,
    /// Whether to become a source of what is received.
    pub keep: bool,
}

impl World {
    /// Writes a document. It differs from every other by a closing comment.
    pub fn document(&self, xml: &str) -> Doc {
        let documents = &mut self.history.lock().documents;
        let bytes = Bytes::from(format!("{xml}{}", tap::mark(documents.len())));
        documents.push(Document { id: DocumentId::of(&bytes), bytes });
        documents.len() - 1
    }

    /// A document's id.
    pub fn document_id(&self, document: Doc) -> DocumentId {
        self.history.lock().documents[document].id
    }

    /// Puts a request to a node, and gives it up if the node crashes.
    async fn ask<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        node: Node,
        request: impl FnOnce(Running) -> F,
    ) -> Result<T, Failure> {
        let running = self.running(node).ok_or(Failure::Down)?;
        let overlay = running.overlay.clone();
        let answer = overlay.tasks.until_stopped(request(running)).await.ok_or(Failure::Down)?;
        answer.map_err(|error| Failure::Refused(error.to_string()))
    }

    /// Opens an entry for a publication or a withdrawal, and returns its serial number.
    pub(crate) fn intend(&self, publisher: Node, document: Doc, act: Act) -> usize {
        let attempt = Attempt::at(self.now());
        let statements = &mut self.history.lock().statements;
        statements.push(Statement { publisher, document, act, attempt, rolled_back: None });
        statements.len() - 1
    }

    fn conclude<T>(&self, serial: usize, outcome: Result<T, Failure>) -> Result<T, Failure> {
        tracing::info!(serial, failure = ?outcome.as_ref().err(), "answered");
        let now = self.now();
        let attempt = &mut self.history.lock().statements[serial].attempt;
        if attempt.answered.is_none() {
            attempt.answered = outcome.is_ok().then_some(now);
            attempt.settled = now;
        }
        outcome
    }

    /// Sends an intended publication. With an idempotency key, this may be done again and again.
    pub(crate) async fn send(&self, serial: usize, with_key: bool) -> Result<Receipt, Failure> {
        let Statement { publisher, document, act, .. } = self.history.lock().statements[serial].clone();
        tracing::info!(serial, publisher, document, ?act, "publishes");
        let Act::Publish { ttl, replaces } = act else { panic!("{serial} is a withdrawal") };
        let options = PublishOptions {
            meta: BTreeMap::from([(SERIAL.into(), serial.to_string())]),
            ttl,
            replaces: replaces.into_iter().map(|original| self.document_id(original)).collect(),
            idempotency_key: with_key.then(|| serial.to_string()),
            ..PublishOptions::default()
        };
        let bytes = self.history.lock().documents[document].bytes.clone();
        // A real node refuses its callers once it has begun to stop.
        if self.history.lock().nodes[publisher].is_stopping() {
            return self.conclude(serial, Err(Failure::Down));
        }
        let publish = |node: Running| {
            let draft = node.dissemination.drafter().draft(bytes, options);
            node.dissemination.publish(draft.expect("the document is well-formed"))
        };
        self.conclude(serial, self.ask(publisher, publish).await)
    }

    /// Publishes a document.
    pub async fn publish(&self, node: Node, document: Doc, how: Publish) -> Result<Receipt, Failure> {
        self.send(self.intend(node, document, Act::Publish { ttl: how.ttl, replaces: how.replaces }), false)
            .await
    }

    /// Withdraws a node's publication of a document.
    pub async fn withdraw(&self, node: Node, document: Doc) -> Result<(), Failure> {
        let serial = self.intend(node, document, Act::Withdraw);
        let id = self.document_id(document);
        tracing::info!(serial, node, document, "withdraws");
        let outcome = self.ask(node, |node| async move { node.dissemination.withdraw(id).await }).await;
        self.conclude(serial, outcome.map(drop))
    }

    /// Makes a subscription or replaces its filter. After a failure, only the same request may follow.
    pub async fn subscribe(
        self: &Arc<Self>,
        node: Node,
        name: &str,
        xpath: &str,
        Subscribe { since, distinct, keep }: Subscribe,
    ) -> Result<Subscribed, Failure> {
        let term = Term { xpath: xpath.into(), since, attempt: Attempt::at(self.now()) };
        let index = {
            let history = &mut *self.history.lock();
            let index = history.open(node, name).unwrap_or(history.subscriptions.len());
            if index == history.subscriptions.len() {
                history.subscriptions.push(Subscription {
                    node,
                    name: name.into(),
                    distinct,
                    keep,
                    terms: Vec::new(),
                    ended: NEVER,
                    restored: None,
                    inbox: Vec::new(),
                    acknowledged: 0,
                });
            }
            let terms = &mut history.subscriptions[index].terms;
            if terms.last().is_none_or(|last| last.xpath != xpath) {
                terms.push(term);
            }
            index
        };
        tracing::info!(subscription = index, node, name, xpath, ?since, distinct, keep, "subscribes");
        let options = SubscribeOptions {
            since: since.map(netx_schemas::pull::Moment::Ago),
            distinct,
            keep,
            ..xpath.into()
        };
        let subscribe = |node: Running| async move { node.dissemination.subscribe(name, options).await };
        let outcome = self.ask(node, subscribe).await;
        tracing::info!(subscription = index, ?outcome, "answered");
        let subscribed = outcome?;
        let is_first = {
            let now = self.now();
            let terms = &mut self.history.lock().subscriptions[index].terms;
            let is_first = terms[0].attempt.answered.is_none();
            let attempt = &mut terms.last_mut().expect("it has a term").attempt;
            attempt.settled = *attempt.answered.get_or_insert(now);
            is_first
        };
        if is_first {
            self.start_reader(index);
        }
        Ok(subscribed)
    }

    /// Ends a subscription.
    pub async fn unsubscribe(&self, node: Node, name: &str) -> Result<(), Failure> {
        let now = self.now();
        let open = self.history.lock().open(node, name);
        tracing::info!(subscription = open, node, name, "unsubscribes");
        open.into_iter().for_each(|index| self.history.lock().subscriptions[index].ended = now);
        self.ask(node, |node| async move { node.dissemination.unsubscribe(name).await.map(drop) }).await
    }

    /// Every hit of a query, page after page, and the members that any page lacked.
    pub async fn query(&self, node: Node, xpath: &str) -> Result<(Vec<Hit>, BTreeSet<NodeId>), Failure> {
        let mut hits = Vec::new();
        let mut lacks = BTreeSet::new();
        let mut after = None;
        loop {
            let query = |node: Running| async move {
                node.search.query(&netx_search::Question::matching(xpath), after, PAGE_HITS).await
            };
            let page = self.ask(node, query).await?;
            hits.extend(page.hits);
            lacks.extend(page.lacks);
            after = page.next;
            if after.is_none() {
                return Ok((hits, lacks));
            }
        }
    }

    /// A document's bytes, from wherever they are.
    pub async fn get(&self, node: Node, document: Doc) -> Result<Bytes, Failure> {
        self.history.lock().fetched.insert((node, document));
        let id = self.document_id(document);
        self.ask(node, |node| async move { node.search.get(id).await }).await
    }

    /// Asks a question, for the checker to see whether the answer owned up to what it missed.
    pub(crate) async fn probe(&self, node: Node, question: Question) -> Result<(), Failure> {
        let asked = self.now();
        let (found, lacks) = match question {
            Question::Query(ref xpath) => {
                let (hits, lacks) = self.query(node, xpath).await?;
                (hits.iter().map(|hit| hit.id).collect(), lacks)
            }
            Question::Get(document) => {
                self.history.lock().fetched.insert((node, document));
                let id = self.document_id(document);
                let get = async |node: Running| match node.search.get(id).await {
                    Ok(_) => Ok(([id].into(), BTreeSet::new())),
                    Err(GetError::NotFound(_)) => Ok(Default::default()),
                    Err(GetError::Unreachable(_, lacks)) => Ok((BTreeSet::new(), lacks)),
                    Err(error) => Err(error),
                };
                self.ask(node, get).await?
            }
        };
        let during = asked..self.now();
        self.history.lock().probes.push(Probe { node, question, during, found, lacks });
        Ok(())
    }

    /// Stops a node the way that an operator does: it hands over first, and says that it is stopping.
    pub async fn stop(&self, node: Node) {
        if let Some(Running { overlay, dissemination, .. }) = self.running(node) {
            let now = self.now();
            self.history.lock().nodes[node].stops.push(now);
            timeout(HAND_OVER_WAIT, overlay.tasks.until_stopped(dissemination.hand_over())).await.ok();
            timeout(CLOSING_WAIT, overlay.tasks.until_stopped(dissemination.close())).await.ok();
        }
        self.crash(node).await;
    }
}
