//! An answer is complete only if nothing can be missing, and otherwise names the members that it lacks.

use std::{collections::BTreeSet, time::Duration};

use netx_schemas::{DocumentId, NodeId, shard::Topic};
use netx_search::{GetError, Question, Scope, SearchError, collections::Item};
use netx_tests::{NetworkFault, Node, Setup, World};

use crate::{
    member::{at, only_to, send, try_send, unchecked_story},
    wait,
};

fn ids(world: &World, nodes: impl IntoIterator<Item = Node>) -> BTreeSet<NodeId> {
    nodes.into_iter().map(|node| world.id(node)).collect()
}

/// Whom a query, a search, a `get` and a backfill each lack. None of them may find the document.
async fn lacks(world: &World, node: Node, id: DocumentId) -> [BTreeSet<NodeId>; 4] {
    let search = at(world, node).search;
    let filter = "/alert".into();
    let page = search.query(&Question::matching("/alert"), None, 9).await.unwrap();
    let matches = search.search(&Question::with_words("ash"), None, 9, false).await.unwrap();
    assert!(page.hits.is_empty() && matches.hits.is_empty());
    let for_get = match search.get(id).await.unwrap_err() {
        GetError::Unreachable(_, lacks) => lacks,
        GetError::NotFound(_) => BTreeSet::new(),
        error => panic!("{error}"),
    };
    [page.lacks, matches.lacks, for_get, search.out_of_reach(&filter, &BTreeSet::new()).await.unwrap()]
}

fn all_are(lacks: BTreeSet<NodeId>) -> [BTreeSet<NodeId>; 4] {
    std::array::from_fn(|_| lacks.clone())
}

#[test]
fn two_nodes_that_are_cut_off_together_lack_all_the_rest() {
    unchecked_story(10, Setup::default(), async |world| {
        let id = send(world, 0, "<alert>ash</alert>").await;
        for pair in [[1, 2], [3, 4], [5, 6], [7, 8]] {
            let fault = world.inject(NetworkFault::Partition(pair.into()));
            wait(15).await;
            let rest = ids(world, (0..10).filter(|node| !pair.contains(node)));
            assert_eq!(lacks(world, pair[0], id).await, all_are(rest));
            world.mend(fault);
            wait(15).await;
            let (hits, lacks) = world.query(pair[0], "/alert").await.unwrap();
            assert_eq!((hits.len(), lacks), (1, [].into()));
        }
    });
}

#[test]
fn the_majority_lacks_a_node_that_first_publishes_while_it_is_cut_off() {
    unchecked_story(10, Setup::default(), async |world| {
        world.inject(NetworkFault::Partition([1, 2].into()));
        wait(15).await;
        let id = send(world, 1, "<alert>ash</alert>").await;
        assert_eq!(lacks(world, 5, id).await, all_are(ids(world, [1, 2])));
    });
}

#[test]
fn a_node_that_is_not_running_is_lacked_only_if_it_may_have_a_hit() {
    unchecked_story(12, Setup::default(), async |world| {
        send(world, 2, "<other/>").await;
        world.crash(1).await;
        world.stop(2).await;
        // A machine that is switched off refuses nothing, and so only its last word counts.
        world.inject(NetworkFault::Partition([2].into()));
        assert_eq!(world.query(5, "/alert").await.unwrap().1, [].into());
        assert_eq!(world.query(5, "/other").await.unwrap().1, ids(world, [2]));

        send(world, 3, "<other/>").await;
        send(world, 3, "<alert>not announced yet</alert>").await;
        world.crash(3).await;
        try_send(world, 4, "<alert/>", only_to(world, &[5])).await.unwrap();
        world.crash(4).await;
        wait(1).await;
        assert_eq!(world.query(5, "/alert").await.unwrap().1, ids(world, [3, 4]));
    });
}

#[test]
fn a_publisher_is_found_at_once_when_all_holders_of_its_records_have_died() {
    unchecked_story(16, Setup::default(), async |world| {
        let holders = world.holders(Topic::Segments);
        let mut others = world.up().into_iter().filter(|node| !holders.contains(node));
        let [publisher, asker] = [(); 2].map(|()| others.next().unwrap());
        let id = send(world, publisher, "<alert>ash</alert>").await;
        wait(10).await;
        for holder in holders {
            world.crash(holder).await;
        }
        assert!(world.query(asker, "/alert").await.unwrap().0.iter().map(|hit| hit.id).eq([id]));
    });
}

#[test]
fn a_collection_is_unknown_only_if_no_member_can_have_it() {
    unchecked_story(8, Setup::default(), async |world| {
        let scope = Scope { collection: Some("c".into()), ..Scope::default() };
        let ask = async || {
            at(world, 5).search.query(&Question::matching("/r").within(scope.clone()), None, 9).await
        };
        assert_eq!(ask().await, Err(SearchError::UnknownCollection("c".into())));
        world.inject(NetworkFault::Partition([1].into()));
        let item = Item { source: None, bytes: "<r/>".into() };
        at(world, 1).search.collections.add("c", &Default::default(), None, vec![item]).await.unwrap();
        assert_eq!(ask().await.unwrap().lacks, ids(world, [1]));
    });
}

#[test]
fn a_node_that_stopped_is_excused_for_longer_than_the_retention_period() {
    let mut setup = Setup::default();
    setup.settings.retention = Duration::from_secs(60);
    unchecked_story(5, setup, async |world| {
        world.stop(1).await;
        wait(200).await;
        assert_eq!(world.query(2, "/alert").await.unwrap().1, [].into());
    });
}
