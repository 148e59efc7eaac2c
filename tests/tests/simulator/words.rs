//! Keyword search, against a model that reads every document.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use netx_schemas::words::{Method, Step, Word};
use netx_search::{Cursor, Matches, Question};
use netx_tests::{Doc, NetworkFault, Node, Publish, Setup, Subscribe, World, simulate};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::{publish, story, wait};

const VOCABULARY: [&str; 8] = ["ash", "bay", "cape", "dune", "elm", "fen", "glen", "hill"];

async fn page(world: &World, node: Node, query: &str, after: Option<Cursor>, limit: usize) -> Matches {
    world
        .running(node)
        .unwrap()
        .search
        .search(&Question::with_words(query), after, limit, true)
        .await
        .unwrap()
}

fn documents(world: &World, page: &Matches) -> Vec<Doc> {
    let document = |id| (0..).find(|&document| world.document_id(document) == id).unwrap();
    page.hits.iter().map(|found| document(found.hit.id)).collect()
}

/// Every hit in the order of writing, and whether all pages were complete.
async fn search(world: &World, node: Node, query: &str) -> (Vec<Doc>, bool) {
    let mut hits = Vec::new();
    let mut complete = true;
    let mut after = None;
    loop {
        let page = page(world, node, query, after, 9).await;
        hits.extend(documents(world, &page));
        complete = complete && page.lacks.is_empty();
        after = page.next;
        if after.is_none() {
            hits.sort_unstable();
            return (hits, complete);
        }
    }
}

type Holds = Box<dyn Fn(&str) -> bool>;

/// A query, and the same as a test of a text with a space around each word.
fn random_query(random: &mut StdRng, depth: usize) -> (String, Holds) {
    if depth == 0 || random.random_bool(0.2) {
        let length = 1 + usize::from(random.random_bool(0.2));
        let phrase = VOCABULARY.sample(random, length).copied().collect::<Vec<_>>().join(" ");
        return (format!("\"{phrase}\""), Box::new(move |text| text.contains(&format!(" {phrase} "))));
    }
    let (left, first) = random_query(random, depth - 1);
    let (right, second) = random_query(random, depth - 1);
    match random.random_range(0..3) {
        0 => (format!("({left} {right})"), Box::new(move |text| first(text) && second(text))),
        1 => (format!("({left} OR {right})"), Box::new(move |text| first(text) || second(text))),
        _ => (format!("({left} -{right})"), Box::new(move |text| first(text) && !second(text))),
    }
}

/// Publishes, corrects and withdraws through crashes and partitions, and searches 2 s after each change.
fn random_story(seed: u64, nodes: usize, rounds: usize) {
    simulate(seed, Setup::default(), async |world| {
        world.populate(nodes).await;
        let mut random = world.random();
        let mut listed = BTreeMap::<Doc, (Node, String)>::new();
        let mut down = None;
        let mut cut = None;
        let mut is_calm = true;
        for round in 0..rounds {
            for turn in 0..if round == 0 { 2 * nodes } else { 6 } {
                // The last node publishes nothing until the lists exist.
                let node =
                    if round == 0 { turn % (nodes - 1) } else { *world.up().choose(&mut random).unwrap() };
                let own = listed.iter().find(|(_, (owner, _))| *owner == node).map(|(&document, _)| document);
                let old = own.filter(|_| round > 0 && random.random()).inspect(|old| _ = listed.remove(old));
                if let Some(old) = old.filter(|_| random.random()) {
                    world.withdraw(node, old).await.unwrap();
                    continue;
                }
                let words: Vec<_> = (0..4).map(|_| *VOCABULARY.choose(&mut random).unwrap()).collect();
                let text = format!(" {} ", words.join(" "));
                let document = world.document(&format!("<note>{text}</note>"));
                world
                    .publish(node, document, Publish { replaces: Vec::from_iter(old), ttl: None })
                    .await
                    .unwrap();
                listed.insert(document, (node, text));
            }
            wait(2).await;
            for _ in 0..4 {
                let (query, holds) = random_query(&mut random, 2);
                let node = *world.up().choose(&mut random).unwrap();
                let due: Vec<_> =
                    listed.iter().filter(|(_, (_, text))| holds(text)).map(|(&it, _)| it).collect();
                let (hits, complete) = search(world, node, &query).await;
                let place = format!("seed {seed}, round {round}, {query} at {node}");
                assert!(
                    hits.is_sorted_by(|a, b| a < b) && hits.iter().all(|hit| due.contains(hit)),
                    "{place}"
                );
                assert!(complete || !is_calm, "{place}");
                // A large overlay is not audited for each search, so it can take a while to notice a fault.
                if complete && (is_calm || nodes <= 16) {
                    assert_eq!(hits, due, "{place}");
                }
            }
            down.take().into_iter().for_each(|node| world.start(node));
            if let Some(fault) = cut.take() {
                world.mend(fault);
            }
            let victim = random.random_range(0..nodes);
            is_calm = round % 3 != 1;
            match random.random_range(0..3) {
                _ if is_calm => wait(if round % 3 == 2 { 20 } else { 0 }).await,
                0 => cut = Some(world.inject(NetworkFault::Partition(BTreeSet::from([victim])))),
                1 => cut = Some(world.inject(NetworkFault::Mute(BTreeSet::from([victim])))),
                _ => world.crash(*down.insert(victim)).await,
            }
        }
    });
}

#[test]
fn searches_are_exact_or_say_that_they_are_incomplete() {
    let seeds = std::env::var("NETX_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(|seed| random_story(seed, 7, 10));
}

#[test]
fn posts_and_greetings_alone_keep_the_lists_of_a_large_overlay_whole() {
    let seeds = std::env::var("NETX_SEEDS").map_or(1, |seeds| seeds.parse::<u64>().unwrap() / 8);
    (0..seeds).for_each(|seed| random_story(seed, 48, 8));
}

#[test]
fn hits_are_ranked_by_bm25_over_the_whole_overlay_and_pages_hold_as_it_grows() {
    story(5, Setup::default(), async |world| {
        let texts = ["ash bay bay", "ash", "ash ash cape dune", "bay cape cape cape cape", "ash elm", "fen"];
        for (node, text) in texts.iter().enumerate() {
            publish(world, node % 4, &format!("<a>{text}</a>")).await;
        }
        wait(2).await;
        let bm25 = |text: &str, word: &str| {
            let having = texts.iter().filter(|text| text.contains(word)).count() as f64;
            let count = text.matches(word).count() as f64;
            let length = text.split(' ').count() as f64;
            (1.0 + (6.5 - having) / (having + 0.5)).ln() * count * 2.2
                / (count + 1.2 * (0.25 + 0.75 * length / 3.0))
        };
        let all = page(world, 4, "ash OR bay", None, 10).await;
        assert_eq!(documents(world, &all), [0, 3, 1, 2, 4]);
        for (found, document) in all.hits.iter().zip(documents(world, &all)) {
            assert!((found.score - bm25(texts[document], "ash") - bm25(texts[document], "bay")).abs() < 1e-3);
            assert_eq!(found.hit.excerpt.snippet, texts[document]);
        }

        let first = page(world, 4, "ash OR bay", None, 2).await;
        for _ in 0..20 {
            publish(world, 0, "<a>glen</a>").await;
        }
        wait(2).await;
        let rest = page(world, 3, "ash OR bay", first.next, 10).await;
        assert_eq!(rest.hits, all.hits[2..]);
    });
}

#[test]
fn the_planner_orders_by_gossip_and_picks_each_method_where_it_is_cheapest() {
    simulate(1, Setup::default(), async |world| {
        world.populate(24).await;
        for number in 0..600 {
            let words =
                [("most", number < 400), ("near", (20..420).contains(&number)), ("few", number % 15 == 0)];
            let text: Vec<_> = words.iter().filter(|word| word.1).map(|word| word.0).collect();
            publish(
                world,
                number % 4,
                &format!("<a>each {} {}</a>", text.join(" "), ["even", "odd"][number % 2]),
            )
            .await;
        }
        page(world, 5, "odd", None, 1).await;
        wait(90).await;
        let run = async |query: &str| -> (usize, Vec<(String, Step)>) {
            let page = page(world, 5, query, None, 1000).await;
            assert!(page.lacks.is_empty());
            (page.hits.len(), page.steps)
        };

        let (hits, steps) = run("odd few").await;
        assert_eq!((hits, &*steps[0].0, steps[1].1.method), (20, "few", Method::BloomAnd));
        assert!(steps[0].1.entered && !steps[1].1.entered && (1..300 * 35 / 10).contains(&steps[1].1.bytes));
        run("each few").await;
        let (hits, steps) = run("each few").await;
        assert_eq!((hits, steps[1].1.method), (40, Method::Forward));
        let (hits, steps) = run("most OR near").await;
        assert_eq!((hits, steps[1].1.method), (420, Method::BloomOr));
        assert!(steps[1].1.bytes < steps[0].1.bytes / 2);
        let (hits, steps) = run("odd OR even").await;
        assert_eq!((hits, steps[1].1.method), (600, Method::Whole));
        let many: String = (0..1000).map(|number| format!("w{number} OR ")).collect();
        let (hits, steps) = run(&format!("{many}(few -odd)")).await;
        assert_eq!((hits, steps[0].1.method), (20, Method::Everyone));
    });
}

#[test]
fn a_word_leaves_the_index_when_its_upkeep_outruns_its_use() {
    story(5, Setup::default(), async |world| {
        let held = || -> usize {
            world.up().iter().map(|&it| world.running(it).unwrap().search.words.lists_held()).sum()
        };
        let mut busy = vec![publish(world, 0, "<a>busy quiet</a>").await];
        wait(2).await;
        assert_eq!(held(), 0);
        search(world, 1, "busy OR quiet").await;
        assert_eq!(held(), 2);
        for _ in 0..20 {
            busy.push(publish(world, 0, "<a>busy</a>").await);
            wait(1).await;
        }
        assert_eq!(held(), 1);
        assert_eq!(search(world, 1, "busy").await, (busy, true));
    });
}

#[test]
fn a_kept_copy_is_one_hit_and_outlives_its_publisher_whose_absence_is_reported() {
    story(6, Setup::default(), async |world| {
        world.subscribe(1, "s", "/a", Subscribe { keep: true, ..Subscribe::default() }).await.unwrap();
        let [kept, alone] = [publish(world, 0, "<a>ash</a>").await, publish(world, 0, "<b>ash</b>").await];
        wait(2).await;
        assert_eq!(search(world, 2, "ash").await, (vec![kept, alone], true));
        world.crash(0).await;
        assert_eq!(search(world, 2, "ash").await, (vec![kept], false));
        world.start(0);
        wait(5).await;
        assert_eq!(search(world, 2, "ash").await, (vec![kept, alone], true));
    });
}

#[test]
fn gossip_counts_across_nodes_and_forgets_the_departed() {
    simulate(1, Setup::default(), async |world| {
        world.populate(4).await;
        for number in 0..60 {
            publish(world, number % 3, if number % 3 == 0 { "<a>ash bay</a>" } else { "<a>ash</a>" }).await;
        }
        search(world, 3, "ash").await;
        wait(60).await;
        let popularity = |word| world.running(3).unwrap().search.words.popularity(Word::of(word));
        assert!((35..100).contains(&popularity("ash").unwrap()) && popularity("bay").is_some());
        world.depart(0).await;
        tokio::time::sleep(Duration::from_secs(32 * 60)).await;
        assert!(popularity("ash").is_some() && popularity("bay").is_none());
    });
}
