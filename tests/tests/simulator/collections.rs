//! Collections, against a single index of the same documents.

use std::{sync::Arc, time::Duration};

use netx_schemas::{
    DocumentId,
    collections::{Claim, Labels, ReadSection},
};
use netx_search::{
    Question, Scope,
    collections::{Item, Summary},
};
use netx_tests::{Node, Setup, World};

use crate::{
    member::{at, got, listen, overhear, pulled, send, sorted, unchecked_story},
    wait,
};

const JOB: Duration = Duration::from_secs(2);

fn year(value: &str) -> Labels {
    [("year".into(), value.into())].into()
}

fn record(n: usize) -> String {
    format!(
        "<paper><n>{n}</n><title>{} {}bay</title></paper>",
        ["elm", "fen", "glen"][n % 3],
        "ash ".repeat(n % 5)
    )
}

async fn add(
    world: &World,
    node: Node,
    (name, meta): (&str, Labels),
    numbers: impl Iterator<Item = usize>,
) -> u64 {
    let items = numbers.map(|n| Item { source: None, bytes: record(n).into() }).collect();
    at(world, node).search.collections.add(name, &meta, None, items).await.unwrap().new
}

async fn summary(world: &World, node: Node, name: &str) -> Option<Summary> {
    at(world, node).search.collections.list(&Labels::new()).await.into_iter().find(|it| it.name == name)
}

/// Every hit with its score, in pages of seven.
async fn ranking(world: &World, node: Node, name: &str, query: &str) -> Vec<(DocumentId, f64)> {
    let mut hits = Vec::new();
    let mut after = None;
    loop {
        let scope = Scope { collection: Some(name.into()), ..Scope::default() };
        let page = at(world, node)
            .search
            .search(&Question::with_words(query).within(scope), after, 7, false)
            .await
            .unwrap();
        assert!(page.lacks.is_empty());
        hits.extend(page.hits.iter().map(|found| (found.hit.id, found.score)));
        after = page.next;
        if after.is_none() {
            return hits;
        }
    }
}

async fn hire(world: &Arc<World>, node: Node, labels: Labels, job: Duration) {
    world.equip(node, Some(labels), job).await;
    wait(5).await;
}

#[test]
fn a_segment_is_taken_over_from_a_worker_that_dies_with_it() {
    unchecked_story(5, Setup::default(), async |world| {
        add(world, 4, ("single", Labels::new()), 0..90).await;
        wait(10).await;
        hire(world, 1, Labels::new(), 100 * JOB).await;
        let reads = overhear::<ReadSection>(world, [0]);
        for part in 0..3 {
            add(world, 0, ("cut", Labels::new()), 30 * part..30 * (part + 1)).await;
        }
        hire(world, 2, Labels::new(), JOB).await;
        wait(10).await;
        assert_eq!(summary(world, 3, "cut").await.unwrap().documents_indexed, 60);
        let stuck = reads.lock()[0].segment;
        world.crash(1).await;
        wait(20).await;
        assert!(reads.lock()[1..].iter().any(|read| read.segment == stuck));

        // It comes back, and adds nothing twice.
        world.equip(1, Some(Labels::new()), JOB).await;
        wait(10).await;
        let holders = [(world.id(0), 3), (world.id(2), 3)].into();
        assert_eq!(summary(world, 3, "cut").await.unwrap().holders, holders);
        for (query, count) in [("bay", 90), ("ash elm", 24), ("(elm OR fen) -ash", 12), ("\"glen bay\"", 6)] {
            let hits = ranking(world, 3, "cut", query).await;
            assert_eq!((hits.len(), &hits), (count, &ranking(world, 3, "single", query).await), "{query}");
        }
    });
}

#[test]
fn workers_take_segments_by_label_and_the_owner_the_rest() {
    unchecked_story(4, Setup::default(), async |world| {
        hire(world, 1, year("2005"), JOB).await;
        let claims = overhear::<Claim>(world, [0]);
        add(world, 0, ("old", year("1999")), 0..5).await;
        wait(10).await;
        assert_eq!(summary(world, 2, "old").await.unwrap().documents_indexed, 5);
        assert!(claims.lock().is_empty());
        add(world, 0, ("new", year("2005")), 5..9).await;
        wait(10).await;
        assert!(!claims.lock().is_empty());
        let listed = at(world, 2).search.collections.list(&year("2005")).await;
        assert_eq!(
            Vec::from_iter(listed.iter().map(|it| (&it.name[..], it.documents_indexed))),
            [("new", 4)]
        );
    });
}

#[test]
fn a_finished_segment_outlives_one_holder_after_another() {
    unchecked_story(6, Setup::default(), async |world| {
        add(world, 0, ("c", Labels::new()), 0..9).await;
        wait(15).await;
        for _ in 0..2 {
            let up = world.up();
            let asker = *world.up().last().unwrap();
            let holders = summary(world, asker, "c").await.unwrap().holders;
            let mut alive =
                Vec::from_iter(up.into_iter().filter(|&node| holders.contains_key(&world.id(node))));
            assert_eq!(alive.len(), 2);
            world.depart(alive.remove(0)).await;
            assert_eq!(ranking(world, *world.up().last().unwrap(), "c", "bay").await.len(), 9);
            wait(100).await;
        }
    });
}

#[test]
fn collected_and_published_documents_are_found_together_and_nobody_is_notified() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, "/paper").await;
        assert_eq!(add(world, 0, ("c", Labels::new()), [0, 3, 3, 4].into_iter()).await, 3);
        assert_eq!(add(world, 0, ("c", Labels::new()), [3, 4].into_iter()).await, 0);
        wait(10).await;
        assert_eq!(got(world, 1), []);
        let published = sorted([send(world, 2, &record(3)).await, send(world, 2, &record(6)).await]);
        wait(3).await;
        let id = |n| DocumentId::of(record(n).as_bytes());
        assert_eq!(pulled(world, 3, "//n mod 3 = 0", "elm").await, sorted([0, 3, 6].map(id)));
        assert_eq!(at(world, 3).search.get(id(4)).await.unwrap(), record(4));

        at(world, 3).search.collections.fetch("c").await.unwrap();
        at(world, 0).search.collections.remove("c").await.unwrap();
        wait(10).await;
        assert_eq!(pulled(world, 3, "/paper", "bay").await, published);
        assert_eq!(summary(world, 3, "c").await, None);
    });
}

#[test]
fn a_fetched_collection_is_searched_with_every_other_node_down() {
    unchecked_story(4, Setup::default(), async |world| {
        add(world, 0, ("c", Labels::new()), 0..9).await;
        wait(10).await;
        at(world, 3).search.collections.fetch("c").await.unwrap();
        for node in 0..4 {
            world.crash(node).await;
        }
        world.start(3);
        let scope = Scope { collection: Some("c".into()), ..Scope::default() };
        let page = at(world, 3)
            .search
            .search(&Question::with_words("bay").within(scope), None, 99, false)
            .await
            .unwrap();
        assert_eq!((page.hits.len(), page.lacks.contains(&world.id(0))), (9, true));
    });
}
