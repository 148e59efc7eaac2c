//! Stored documents, as they are sealed, merged, indexed, announced and deleted.

use std::time::Duration;

use futures::future::{join, join_all};
use netx_dissemination::PublishOptions;
use netx_schemas::{
    DocumentId,
    pull::Select,
    shard::Put,
    words::{Lead, Watch},
};
use netx_search::{Matches, Question};
use netx_store::Table;
use netx_tests::{Node, Setup, World};

use crate::{member::*, wait};

pub(crate) fn small_segments() -> Setup {
    let mut setup = Setup::default();
    setup.sealing.bytes = 16 << 10;
    setup
}

fn lasting(seconds: u64) -> PublishOptions {
    PublishOptions { ttl: Some(Duration::from_secs(seconds)), ..PublishOptions::default() }
}

async fn search(world: &World, node: Node, query: &str, after: Option<Matches>, limit: usize) -> Matches {
    let after = after.and_then(|page| page.next);
    at(world, node).search.search(&Question::with_words(query), after, limit, false).await.unwrap()
}

async fn send_all(
    world: &World,
    documents: impl Iterator<Item = String>,
    options: PublishOptions,
) -> Vec<DocumentId> {
    let sending = documents.map(async |xml| try_send(world, 0, &xml, options.clone()).await.unwrap());
    join_all(sending).await
}

#[test]
fn a_query_asks_only_the_nodes_whose_segments_it_divides() {
    unchecked_story(6, Setup::default(), async |world| {
        let flood = send(world, 0, "<alert><kind>flood</kind><level>3</level></alert>").await;
        send(world, 1, "<alert><kind>fire</kind><level>8</level></alert>").await;
        send(world, 2, "<order><kind>flood</kind></order>").await;
        wait(10).await;
        let selects = [0, 1, 2].map(|node| overhear::<Select>(world, [node]));
        for xpath in ["/alert[kind = 'flood']", "/alert[level < 5]"] {
            let (hits, lacks) = world.query(3, xpath).await.unwrap();
            assert_eq!((Vec::from_iter(hits.iter().map(|hit| hit.id)), lacks), (vec![flood], [].into()));
        }
        assert_eq!(selects.map(|heard| heard.lock().len()), [2, 0, 0]);

        world.stop(1).await;
        wait(10).await;
        assert!(world.query(3, "//kind = 'flood'").await.unwrap().1.is_empty());
        assert!(!world.query(3, "//kind = 'fire'").await.unwrap().1.is_empty());
    });
}

#[test]
fn the_index_takes_no_room_for_a_document_and_expired_ones_take_none_at_all() {
    let mut setup = small_segments();
    setup.settings.quotas.index_bytes_max = 150_000;
    setup.settings.retention = Duration::from_secs(20);
    unchecked_story(4, setup, async |world| {
        let puts = overhear::<Put>(world, 1..4);
        let mut sizes = Vec::new();
        for round in 0..120 {
            send_all(world, (0..8).map(|n| format!("<alert>{round} {n}</alert>")), lasting(5)).await;
            sizes.push(world.disk_bytes(0));
            wait(1).await;
        }
        let [early, late] = [&sizes[30..60], &sizes[90..]].map(|sizes| *sizes.iter().max().unwrap());
        assert!(late < early * 5 / 4, "{early} bytes, and later {late}");
        let records: usize = puts.lock().iter().map(|put| put.records.len()).sum();
        assert!((1..120 * 8).contains(&records), "{records}");
        wait(90).await;
        assert_eq!(at(world, 0).overlay.store.raw_rows(Table::Files, &[], &[]).count(), 0);
    });
}

#[test]
fn a_publisher_whose_documents_have_expired_is_not_waited_for() {
    unchecked_story(6, Setup::default(), async |world| {
        try_send(world, 0, "<alert>ash</alert>", lasting(40)).await.unwrap();
        let lasts = send(world, 1, "<alert>ash</alert>").await;
        wait(10).await;
        assert_eq!(search(world, 2, "ash", None, 9).await.hits[0].hit.publishers.len(), 2);
        world.crash(0).await;
        wait(10).await;
        assert!(!search(world, 2, "ash", None, 9).await.lacks.is_empty());
        wait(30).await;
        assert_eq!(pulled(world, 2, "/alert", "ash").await, [lasts]);

        world.start(0);
        let again = send(world, 0, "<alert>ash bay</alert>").await;
        wait(10).await;
        assert_eq!(pulled(world, 2, "/alert", "ash").await, sorted([lasts, again]));
    });
}

#[test]
fn words_are_indexed_only_once_somebody_searches_and_that_search_waits() {
    unchecked_story(4, small_segments(), async |world| {
        for group in 0..3 {
            let documents = (0..40).map(|n| format!("<alert>ash w{group} {n}</alert>"));
            send_all(world, documents, lasting(10_000 << (2 * group))).await;
        }
        wait(60).await;
        let documents = at(world, 0).dissemination.documents.clone();
        assert_eq!((world.query(1, "/alert").await.unwrap().0.len(), documents.unindexed()), (120, 120));

        let progress = async {
            wait(3).await;
            at(world, 1).search.unindexed()
        };
        let (found, left) = join(search(world, 1, "ash", None, 200), progress).await;
        assert!(found.lacks.is_empty() && found.hits.len() == 120 && (1..=120).contains(&left), "{left}");
        assert_eq!((documents.unindexed(), at(world, 1).search.unindexed()), (0, 0));
        assert!(!at(world, 2).dissemination.documents.indexes_words());
    });
}

#[test]
fn later_pages_of_a_long_ranking_combine_no_lists_again() {
    unchecked_story(3, Setup::default(), async |world| {
        let documents = (0..5000).map(|n| format!("<a n='{n}'>ash{}</a>", " bay".repeat(n % 4)));
        let mut published = send_all(world, documents, PublishOptions::default()).await;
        wait(10).await;
        let mut page = search(world, 1, "ash", None, 900).await;
        let heard = (overhear::<Lead>(world, 0..3), overhear::<Watch>(world, 0..3));
        let mut found = page.hits.clone();
        while page.next.is_some() {
            page = search(world, 1, "ash", Some(page), 900).await;
            assert!(page.lacks.is_empty());
            found.extend(page.hits.clone());
        }
        assert!(heard.0.lock().is_empty() && heard.1.lock().is_empty());
        assert!(found.is_sorted_by(|a, b| (b.score, a.hit.id) < (a.score, b.hit.id)));
        published.sort_unstable();
        found.sort_by_key(|found| found.hit.id);
        assert!(found.iter().map(|found| found.hit.id).eq(published));
    });
}

#[test]
fn a_withdrawn_document_is_gone_at_once_and_its_bytes_soon() {
    unchecked_story(3, Setup::default(), async |world| {
        let secret = send(world, 0, &netx_tests::noise("alert", 50_000, 1)).await;
        let other = send(world, 0, "<alert>ash</alert>").await;
        wait(10).await;
        let before = world.disk_bytes(0);
        at(world, 0).dissemination.withdraw(secret).await.unwrap();
        assert_eq!(pulled(world, 1, "/alert", "ash").await, [other]);
        assert!(at(world, 1).search.get(secret).await.is_err());
        wait(30).await;
        assert!(world.disk_bytes(0) < before - 20_000);
        assert_eq!(pulled(world, 1, "/alert", "ash").await, [other]);
    });
}
