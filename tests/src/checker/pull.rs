//! Queries and `get` after healing: each stored document that matches, once, and no other.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::future::join_all;
use netx_dissemination::EventKind;
use netx_schemas::NodeId;
use netx_search::Hit;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::{
    Report,
    model::{Model, UNCERTAINTY},
    serial,
};
use crate::{
    Failure, World, corpus,
    history::{Act, Doc, Life, NEVER, Node, Statement, Subscription, Time},
};

const QUERIES: usize = 4;
const FETCHES: usize = 8;

struct Query {
    node: Node,
    xpath: String,
    answer: Result<(Vec<Hit>, BTreeSet<NodeId>), Failure>,
}

struct Fetch {
    node: Node,
    document: Doc,
    answer: Result<Bytes, Failure>,
}

pub(super) struct Answers {
    asked: Time,
    queries: Vec<Query>,
    fetches: Vec<Fetch>,
}

/// Has random nodes ask for everything, for what some filters match, and for some documents.
pub(super) async fn ask(world: &World) -> Answers {
    let mut random = world.random();
    let up = world.up();
    let asked = world.now();
    let filters: Vec<_> = (1..QUERIES).map(|_| corpus::filter(&mut random)).chain(["/*".into()]).collect();
    let documents = (0..world.history.lock().documents.len()).sample(&mut random, FETCHES);
    let mut anyone = || *up.choose(&mut random).expect("some node is up");
    let query = async |node, xpath: String| Query { node, answer: world.query(node, &xpath).await, xpath };
    let fetch = async |node, document| Fetch { node, document, answer: world.get(node, document).await };
    let queries = join_all(filters.into_iter().map(|xpath| query(anyone(), xpath))).await;
    let fetches = join_all(documents.into_iter().map(|document| fetch(anyone(), document))).await;
    Answers { asked, queries, fetches }
}

impl Answers {
    pub(super) fn check(&self, model: &Model<'_>, report: &mut Report) {
        let history = model.history;
        let mut certain = BTreeSet::new();
        let mut possible = BTreeSet::new();
        let keepers: Vec<_> =
            history.subscriptions.iter().filter(|it| it.keep).map(|it| (it, model.allowed(it))).collect();
        for (serial, publication) in history.statements.iter().enumerate() {
            if matches!(publication.act, Act::Publish { .. }) {
                let keepers =
                    keepers.iter().filter(|(_, allowed)| allowed[serial]).map(|&(keeper, _)| keeper);
                certain.extend(is_stored(model, serial, keepers.clone()).then_some(publication.document));
                possible.extend(self.may_be_stored(model, serial, keepers).then_some(publication.document));
            }
        }
        let is_up = |life: &Life| life.runs.last().is_some_and(|run| run.end == NEVER);
        for Query { node, xpath, answer } in &self.queries {
            let mut complain =
                |what: String| report.violations.push(format!("query {xpath} on node {node}: {what}"));
            let Ok((hits, lacks)) = answer else {
                complain(format!("{answer:?}"));
                continue;
            };
            for life in history.nodes.iter().filter(|life| lacks.contains(&life.id) && is_up(life)) {
                complain(format!("it lacks {:.8}, which is up", life.id));
            }
            for (document, matches) in model.evaluate(xpath).into_iter().enumerate() {
                let count = hits.iter().filter(|hit| hit.id == history.documents[document].id).count();
                let [least, most] =
                    [&certain, &possible].map(|it| usize::from(matches && it.contains(&document)));
                report.tally.hits += least;
                if !(least..=most).contains(&count) {
                    complain(format!("document {document} is found {count} times"));
                }
            }
        }
        for Fetch { node, document, answer } in &self.fetches {
            let is_right = match answer {
                Ok(bytes) => *bytes == history.documents[*document].bytes,
                Err(_) => !certain.contains(document),
            };
            if !is_right {
                report.violations.push(format!("get of document {document} on node {node}: {answer:?}"));
            }
        }
    }

    fn may_be_stored<'a>(
        &self,
        model: &Model<'_>,
        number: usize,
        mut keepers: impl Iterator<Item = &'a Subscription>,
    ) -> bool {
        let history = model.history;
        let publication = &history.statements[number];
        let has_ended_it = |it: &Statement| {
            it.corrects(publication)
                && it.attempt.answered.is_some()
                && it.rolled_back.is_none()
                && publication.attempt.settled < it.attempt.asked
        };
        // One that was under way during a backup may be in it.
        let publisher = &history.nodes[publication.publisher];
        let at_publisher = !publisher.has_departed
            && !publisher.forgotten.iter().any(|span| span.contains(&publication.attempt.asked))
            && !history.statements.iter().any(has_ended_it);
        // Corrections no longer reach a keeper whose subscription has ended.
        let at_keeper = keepers.any(|it| {
            !history.nodes[it.node].has_departed && (it.ended != NEVER || is_kept(model, it, number))
        });
        self.asked < publication.expiry().1 + UNCERTAINTY && (at_publisher || at_keeper)
    }
}

fn is_stored<'a>(
    model: &Model<'_>,
    number: usize,
    mut keepers: impl Iterator<Item = &'a Subscription>,
) -> bool {
    let history = model.history;
    let publication = &history.statements[number];
    let is_up = |node: Node| history.nodes[node].runs.last().is_some_and(|run| run.end == NEVER);
    // Publishing the same bytes again sets their lifetime anew.
    let may_end_it = |it: &Statement| {
        let has_expired = it.publishes(publication.publisher, publication.document)
            && publication.attempt.asked < it.attempt.settled
            && it.expiry().0 < history.latest;
        has_expired || it.corrects(publication)
    };
    let at_publisher = is_up(publication.publisher)
        && publication.attempt.answered.is_some()
        && publication.rolled_back.is_none();
    let at_keeper = keepers.any(|it| is_up(it.node) && it.ended == NEVER && is_kept(model, it, number));
    (at_publisher || at_keeper) && !history.statements.iter().any(may_end_it)
}

/// Whether a publication is in an inbox, with no correction after it.
fn is_kept(model: &Model<'_>, keeper: &Subscription, number: usize) -> bool {
    let history = model.history;
    let publication = &history.statements[number];
    let publisher = history.nodes[publication.publisher].id;
    let id = history.documents[publication.document].id;
    let events = keeper.inbox.iter().map(|reading| &reading.event);
    let mut from_it = events.skip_while(|event| serial(event) != Some(number));
    from_it.next().is_some()
        && !from_it.any(|event| {
            event.kind == EventKind::Withdrawn { id, publisher }
                || serial(event).is_some_and(|it| history.statements[it].corrects(publication))
        })
}
