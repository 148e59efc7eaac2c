//! A member as its own user sees it, for stories that the checker's model has no words for.

use std::sync::Arc;

use netx_dissemination::{EventKind, PublishError, PublishOptions, SubscribeOptions};
use netx_schemas::{
    DocumentId,
    call::Call,
    delivery::Readers,
    membership::{Right, Rights, Terms},
};
use netx_search::Question;
use netx_tests::{Node, Running, Setup, World, simulate};
use parking_lot::Mutex;

pub(crate) fn unchecked_story(nodes: usize, setup: Setup, script: impl AsyncFn(&Arc<World>)) {
    for seed in 0..2 {
        println!("seed {seed}");
        simulate(seed, setup.clone(), async |world| {
            world.populate(nodes).await;
            script(world).await;
        });
    }
}

pub(crate) fn at(world: &World, node: Node) -> Running {
    world.running(node).unwrap()
}

pub(crate) fn only_to(world: &World, readers: &[Node]) -> PublishOptions {
    PublishOptions { to: Readers(readers.iter().map(|&node| world.id(node)).collect()), ..Default::default() }
}

pub(crate) async fn try_send(
    world: &World,
    node: Node,
    xml: &str,
    options: PublishOptions,
) -> Result<DocumentId, PublishError> {
    let draft = at(world, node).dissemination.drafter().draft(xml.to_owned().into(), options)?;
    Ok(at(world, node).dissemination.publish(draft).await?.id)
}

pub(crate) async fn send(world: &World, node: Node, xml: &str) -> DocumentId {
    try_send(world, node, xml, PublishOptions::default()).await.unwrap()
}

/// Subscribes under the name that [`events`] reads.
pub(crate) async fn listen(world: &World, node: Node, options: impl Into<SubscribeOptions>) {
    at(world, node).dissemination.subscribe("s", options.into()).await.unwrap();
}

pub(crate) fn events(world: &World, node: Node, name: &str) -> Vec<EventKind> {
    at(world, node).dissemination.events(name, 0, usize::MAX).unwrap().into_iter().map(|it| it.kind).collect()
}

pub(crate) fn got(world: &World, node: Node) -> Vec<DocumentId> {
    let id = |event| if let EventKind::Document { id, .. } = event { Some(id) } else { None };
    events(world, node, "s").into_iter().filter_map(id).collect()
}

/// What a query finds, one hit a page. A search for a word must find the same.
pub(crate) async fn pulled(world: &World, node: Node, xpath: &str, word: &str) -> Vec<DocumentId> {
    let search = at(world, node).search;
    let mut queried = Vec::new();
    let mut searched = Vec::new();
    let mut query_after = None;
    let mut search_after = None;
    loop {
        let page = search.query(&Question::matching(xpath), query_after, 1).await.unwrap();
        let matches = search.search(&Question::with_words(word), search_after, 1, false).await.unwrap();
        let counts = search.count(&Question::matching(xpath), &[]).await.unwrap();
        assert!(page.lacks.is_empty() && matches.lacks.is_empty());
        queried.extend(page.hits.iter().map(|hit| hit.id));
        searched.extend(matches.hits.iter().map(|found| found.hit.id));
        query_after = page.next;
        search_after = matches.next;
        if query_after.is_none() && search_after.is_none() {
            searched.sort_unstable();
            assert_eq!(queried, searched);
            assert_eq!((counts.tally.documents, counts.lacks), (queried.len() as u64, [].into()));
            return queried;
        }
    }
}

pub(crate) fn sorted<const N: usize>(mut ids: [DocumentId; N]) -> [DocumentId; N] {
    ids.sort_unstable();
    ids
}

/// The requests of one type that some nodes get from now on.
pub(crate) fn overhear<C: Call>(world: &World, nodes: impl IntoIterator<Item = Node>) -> Arc<Mutex<Vec<C>>> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    for node in nodes {
        let heard = heard.clone();
        world.tamper(node, move |call: C, _| heard.lock().push(call));
    }
    heard
}

/// An empty XPath is no filter.
pub(crate) fn limited(may: &[Right], publishes: &str, reads: &str) -> Terms {
    let filters = |xpath: &str| Vec::from_iter((!xpath.is_empty()).then(|| Arc::new(xpath.into())));
    let rights =
        Rights { may: may.iter().copied().collect(), publishes: filters(publishes), reads: filters(reads) };
    Terms { rights, label: None }
}

pub(crate) fn withdrawn(world: &World, node: Node) -> Vec<DocumentId> {
    let id = |event| if let EventKind::Withdrawn { id, .. } = event { Some(id) } else { None };
    events(world, node, "s").into_iter().filter_map(id).collect()
}

pub(crate) fn replacing(original: DocumentId) -> PublishOptions {
    PublishOptions { replaces: vec![original], ..PublishOptions::default() }
}
