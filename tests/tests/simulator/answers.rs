//! Sorted, counted and grouped answers, beside the same worked out from a list of what was stored.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::TryStreamExt;
use netx_dissemination::PublishOptions;
use netx_schemas::{
    DocumentId,
    pull::{Moment, Order},
    tally::Measure,
};
use netx_search::{Hit, Question, Scope, collections::Item};
use netx_tests::{Node, Setup, World};
use netx_xpath::Scalar;
use rand::RngExt;

use crate::{member::*, segments::small_segments, wait};

fn record(n: u64) -> String {
    format!("<r n='{n}'><g>g{}</g><v>{}.1</v><t>flood{} of rivers</t></r>", n % 5, n % 7, n % 3)
}

fn id(n: u64) -> DocumentId {
    DocumentId::of(record(n).as_bytes())
}

async fn all(world: &World, node: Node, question: &Question) -> Vec<Hit> {
    let mut hits = Vec::new();
    let mut after = None;
    loop {
        let page = at(world, node).search.query(question, after, 7).await.unwrap();
        assert!(page.lacks.is_empty() && (page.hits.len() == 7 || page.next.is_none()));
        hits.extend(page.hits);
        after = page.next;
        if after.is_none() {
            return hits;
        }
    }
}

async fn ids(world: &World, node: Node, question: &Question) -> Vec<DocumentId> {
    all(world, node, question).await.iter().map(|hit| hit.id).collect()
}

async fn add(
    world: &World,
    node: Node,
    key: Option<&str>,
    records: impl IntoIterator<Item = String>,
) -> (u64, u64) {
    let items = records.into_iter().map(|xml| Item { source: None, bytes: xml.into() }).collect();
    let collections = at(world, node).search.collections.clone();
    let added = collections.add("c", &Default::default(), key.map(Into::into).as_ref(), items).await.unwrap();
    (added.new, added.replaced)
}

/// `stored` has each record's number, with its place in the order of storing.
async fn compare(world: &World, stored: &BTreeMap<u64, usize>, scope: &Scope) {
    for (question, wanted) in [
        (Question::matching("/r"), (|_| true) as fn(u64) -> bool),
        (Question::matching("contains(//t, 'flood1')"), |n| n % 3 == 1),
        (Question::with_words("flo* -flood2"), |n| n % 3 != 2),
    ] {
        let question = question.within(scope.clone());
        let mut hits = Vec::from_iter(stored.keys().copied().filter(|&n| wanted(n)));
        let mut ordered = async |order, key: &dyn Fn(u64) -> i64| {
            hits.sort_by_key(|&n| (key(n), id(n)));
            let question = Question { order, ..question.clone() };
            assert_eq!(
                ids(world, 4, &question).await,
                Vec::from_iter(hits.iter().map(|&n| id(n))),
                "{question:?}"
            );
        };
        ordered(Order::Id, &|_| 0).await;
        ordered(Order::Newest, &|n| -(stored[&n] as i64)).await;
        ordered(Order::Value { of: "number(/r/@n)".into(), descending: true }, &|n| -(n as i64)).await;
        ordered(Order::Value { of: "//g".into(), descending: false }, &|n| n as i64 % 5).await;

        let columns = vec!["//g".into(), "//v".into(), "//@n".into()];
        let grouped = Question { columns, ..question };
        let counts = at(world, 4).search.count(&grouped, &[Measure::Sum, Measure::Max]).await.unwrap();
        assert_eq!((counts.tally.documents, counts.lacks), (hits.len() as u64, [].into()));
        assert_eq!(counts.tally.groups.len(), BTreeSet::from_iter(hits.iter().map(|n| n % 5)).len());
        for (values, group) in counts.tally.groups {
            let own = hits.iter().filter(|&n| values == [Some(Scalar::Text(format!("g{}", n % 5)))]);
            let sum = own.clone().map(|n| n % 7 * 10 + 1).sum::<u64>() as f64 / 10.0;
            let figures = Vec::from_iter(group.figures.into_iter().flat_map(|figure| figure.value()));
            assert_eq!(figures, [sum, *own.clone().max().unwrap() as f64].map(Scalar::Number));
            assert_eq!(group.documents, own.count() as u64);
        }
    }
}

#[test]
fn the_same_bytes_are_one_row_in_every_order_and_count_wherever_they_are() {
    unchecked_story(5, Setup { skew_max: Duration::from_secs(5), ..small_segments() }, async |world| {
        let mut stored = BTreeMap::new();
        let mut later = BTreeMap::new();
        let mut middle_us = 0;
        for turn in 0..150 {
            let n = world.random().random_range(0..90);
            if turn == 75 {
                middle_us = at(world, 4).overlay.clock.now_us();
                later.clear();
                wait(20).await;
            }
            match turn % 10 {
                // A collection takes the same bytes only once.
                0 if !stored.contains_key(&n) => _ = add(world, 3, None, [record(n)]).await,
                node => _ = send(world, node % 3, &record(n)).await,
            }
            stored.insert(n, turn);
            later.insert(n, turn);
            // Longer than any two clocks differ.
            wait(20).await;
        }
        compare(world, &stored, &Scope::default()).await;
        compare(world, &later, &Scope { since: Some(Moment::At(middle_us)), ..Scope::default() }).await;

        // Scans that are kept must not bring these back.
        for n in Vec::from_iter(stored.extract_if(.., |n, _| n % 4 == 0).map(|(n, _)| n)) {
            for node in 0..3 {
                at(world, node).dissemination.withdraw(id(n)).await.ok();
            }
            at(world, 3).search.collections.remove_document(id(n)).await.unwrap();
        }
        wait(3).await;
        compare(world, &stored, &Scope::default()).await;

        world.crash(1).await;
        let counts = at(world, 4).search.count(&Question::matching("/r"), &[]).await.unwrap();
        assert_eq!(counts.lacks, [world.id(1)].into());
    });
}

#[test]
fn a_republished_document_is_not_lost_between_two_pages_of_the_newest() {
    unchecked_story(3, small_segments(), async |world| {
        for n in 0..3 {
            send(world, 0, &record(n)).await;
        }
        wait(30).await;
        let newest = Question { order: Order::Newest, ..Question::matching("/r") };
        let first = at(world, 2).search.query(&newest, None, 1).await.unwrap();
        send(world, 1, &record(0)).await;
        wait(5).await;
        let rest = at(world, 2).search.query(&newest, first.next, 9).await.unwrap();
        assert_eq!(Vec::from_iter(first.hits.iter().chain(&rest.hits).map(|hit| hit.id)), [2, 1, 0].map(id));
    });
}

#[test]
fn a_replaced_record_is_gone_from_every_holder_and_later_from_every_disk() {
    unchecked_story(4, Default::default(), async |world| {
        assert_eq!(add(world, 0, Some("/r/@n"), (0..20).map(record)).await, (20, 0));
        wait(60).await;
        let changed = ["<r n='3'>a</r>", "<r n='3'>b</r>", "<r n='99'/>"].map(String::from);
        assert_eq!(add(world, 0, Some("/r/@n"), changed.iter().cloned().chain([record(4)])).await, (2, 1));
        assert!(at(world, 0).search.collections.remove_document(id(5)).await.unwrap());
        let mut kept = Vec::from_iter((0..20).filter(|n| ![3, 5].contains(n)).map(record));
        kept.extend_from_slice(&changed[1..]);
        let agrees = async |node| {
            let mut hits = all(world, node, &Question::matching("/r")).await;
            hits.sort_by_key(|hit| Reverse(hit.published_us));
            assert!(
                hits.iter().rev().map(|hit| hit.id).eq(kept.iter().map(|xml| DocumentId::of(xml.as_bytes())))
            );
            assert!(at(world, node).search.get(id(5)).await.is_err());
            let search = at(world, node).search;
            let exported = search.collections.export("c").await.unwrap().try_concat().await.unwrap();
            assert!(exported.iter().map(|item| &item.bytes[..]).eq(kept.iter().map(String::as_bytes)));
        };
        wait(60).await;
        world.stop(0).await;
        wait(5).await;
        for node in 1..4 {
            agrees(node).await;
        }
        world.start(0);
        let bytes = async || at(world, 1).search.collections.list(&Default::default()).await[0].bytes;
        let kept_bytes = kept.iter().map(|xml| xml.len() as u64).sum();
        assert!(bytes().await > kept_bytes);
        wait(700).await;
        assert_eq!(bytes().await, kept_bytes);
        agrees(2).await;
        assert_eq!(add(world, 0, None, [record(5)]).await, (1, 0));
    });
}

#[test]
fn bytes_that_were_published_under_two_labels_are_found_by_either() {
    unchecked_story(3, Setup::default(), async |world| {
        let labels = |tenant: &str| BTreeMap::from([("tenant".to_owned(), tenant.to_owned())]);
        for tenant in ["a", "b"] {
            let options = PublishOptions { meta: labels(tenant), ..Default::default() };
            try_send(world, 0, &record(1), options).await.unwrap();
        }
        wait(3).await;
        for (tenant, hits) in [("a", 1), ("b", 1), ("c", 0)] {
            let scope = Scope { labels: labels(tenant), ..Scope::default() };
            assert_eq!(ids(world, 1, &Question { scope, ..Question::matching("/r") }).await.len(), hits);
        }
    });
}

#[test]
fn a_document_that_cannot_be_judged_spoils_a_count_only_while_it_counts() {
    unchecked_story(3, Setup::default(), async |world| {
        let question = Question::matching("/r[xs:integer(@n) > 0]");
        let is_undecided = async || at(world, 1).search.count(&question, &[]).await.unwrap().is_undecided;
        let bad = send(world, 0, "<r n='many'/>").await;
        wait(3).await;
        assert!(is_undecided().await);
        let options = PublishOptions { replaces: vec![bad], ..Default::default() };
        try_send(world, 0, &record(1), options).await.unwrap();
        wait(3).await;
        assert!(!is_undecided().await);
    });
}
