//! Subscriptions that are sealed to their publishers, and documents that are for a few.

use netx_dissemination::{PublishOptions, SubscribeOptions};
use netx_schemas::{
    DocumentId,
    chunks::{CHUNK_BYTES, ReadChunk},
    pull::{Among, Check, CountWords, Criteria, Fetch, Moment, Select},
    shard::{Put, Read, Topic},
    tally::Count,
    words::{Post, Scored, Word},
};
use netx_search::GetError;
use netx_tests::{Setup, World, noise};
use netx_xpath::Expression;

use crate::{member::*, wait};

fn only_from(world: &World, publisher: usize, xpath: &str) -> SubscribeOptions {
    SubscribeOptions { from: [world.id(publisher)].into(), ..xpath.into() }
}

#[test]
fn a_sealed_filter_is_read_and_served_only_by_its_publishers() {
    unchecked_story(6, Setup::default(), async |world| {
        let puts = overhear::<Put>(world, 0..6);
        let is_shown = |text: &str| {
            let bodies = puts
                .lock()
                .iter()
                .flat_map(|put| &put.records)
                .filter_map(|it| it.record.content.body.clone())
                .collect::<Vec<_>>();
            bodies.iter().any(|body| body.windows(text.len()).any(|window| window == text.as_bytes()))
        };
        listen(world, 2, only_from(world, 0, "/alert[not(merger)]")).await;
        listen(world, 3, "/alert[not(weather)]").await;
        assert!(is_shown("weather") && !is_shown("merger"));

        let [first, other] = [send(world, 0, "<alert n='1'/>").await, send(world, 1, "<alert n='2'/>").await];
        wait(2).await;
        assert_eq!((got(world, 2), got(world, 3).len()), (vec![first], 2));
        assert_eq!(at(world, 2).dissemination.status().documents_received, 1);

        listen(world, 2, only_from(world, 1, "/alert[not(merger)]")).await;
        let [_, second] = [send(world, 0, "<alert n='3'/>").await, send(world, 1, "<alert n='4'/>").await];
        wait(2).await;
        assert_eq!(got(world, 2), [first, second], "and not {other}");
    });
}

#[test]
fn a_private_document_is_pushed_found_and_fetched_by_its_readers_alone() {
    unchecked_story(6, Setup::default(), async |world| {
        for node in [1, 3] {
            listen(world, node, "/memo").await;
        }
        let public = send(world, 0, "<memo>merger talks denied</memo>").await;
        let small = try_send(world, 0, "<memo>merger</memo>", only_to(world, &[1, 2])).await.unwrap();
        let large = format!("<memo>merger {}</memo>", noise("annex", 300_000, 1));
        let large = try_send(world, 0, &large, only_to(world, &[1])).await.unwrap();
        wait(3).await;
        assert_eq!((got(world, 1), got(world, 3)), (vec![public, small, large], vec![public]));

        let all = sorted([public, small, large]).to_vec();
        for (node, expected) in
            [(0, all.clone()), (1, all), (2, sorted([public, small]).into()), (3, vec![public])]
        {
            assert_eq!(pulled(world, node, "/memo", "merger").await, expected);
            for id in [small, large] {
                let fetched = at(world, node).search.get(id).await.map(|bytes| DocumentId::of(&bytes));
                assert_eq!(
                    fetched,
                    if expected.contains(&id) { Ok(id) } else { Err(GetError::NotFound(id)) }
                );
            }
        }

        // Nor does it help to know an id, and to ask its publisher or a reader directly.
        let chunks = at(world, 1).search.get(large).await.unwrap().len().div_ceil(CHUNK_BYTES);
        let prier = at(world, 3).overlay.rpc;
        let criteria = Criteria { filter: Some("/memo".into()), ..Criteria::default() };
        for source in [0, 1].map(|node| world.id(node)) {
            assert!(prier.call(source, &Fetch { among: Among::Private, id: small }).await.unwrap().is_none());
            assert_eq!(prier.call(source, &ReadChunk { id: large, chunks, index: 0 }).await, Ok(None));
            let candidates = [small, large].map(|id| Scored { id, score: 0 }).into();
            let check = Check { among: Among::Published, criteria: criteria.clone(), candidates };
            assert!(prier.call(source, &check).await.unwrap().hits.is_empty());
            let select = Select {
                among: Among::Private,
                criteria: criteria.clone(),
                term_weights: Vec::new(),
                after: None,
                limit: 1,
            };
            let selected = prier.call(source, &select).await.unwrap();
            assert!(selected.hits.is_empty() && selected.through.is_none());
            let count = Count {
                among: Among::Private,
                criteria: criteria.clone(),
                measures: Vec::new(),
                of_unjudged: false,
            };
            assert_eq!(prier.call(source, &count).await.unwrap().tally.unwrap().documents, 0);
            let count = CountWords {
                among: Among::Private,
                keywords: Expression { words: Some("merger".into()), ..Expression::default() },
            };
            assert_eq!(prier.call(source, &count).await.unwrap().documents, [0]);
        }

        at(world, 0).dissemination.withdraw(small).await.unwrap();
        wait(2).await;
        assert_eq!(pulled(world, 2, "/memo", "merger").await, [public]);
    });
}

#[test]
fn a_private_document_leaves_no_value_or_word_in_the_index() {
    unchecked_story(6, Setup::default(), async |world| {
        listen(world, 1, "/memo[subject = 'merger']").await;
        send(world, 0, "<note>weather</note>").await;
        wait(15).await;
        assert_eq!(pulled(world, 3, "/memo", "merger").await, []);
        let puts = overhear::<Put>(world, 0..6);
        let reads = overhear::<Read>(world, 0..6);
        let posts = overhear::<Post>(world, 0..6);
        let leaks = || {
            let is_listing =
                |put: &Put| matches!(put.shard.topic, Topic::Segments | Topic::DocumentDirectory);
            [
                puts.lock().iter().any(is_listing),
                reads.lock().iter().any(|read| read.prefilter.is_some()),
                !posts.lock().is_empty(),
            ]
        };
        let xml = "<memo><subject>merger</subject></memo>";
        let id = try_send(world, 0, xml, only_to(world, &[1])).await.unwrap();
        wait(1000).await;
        assert_eq!((got(world, 1), leaks()), (vec![id], [false; 3]));
        assert_eq!(at(world, 3).search.words.popularity(Word::of("merger")), None);

        // Each of those is how a public one does show.
        let public = send(world, 4, xml).await;
        wait(2).await;
        assert_eq!(pulled(world, 3, "/memo", "merger").await, [public]);
        wait(1000).await;
        assert_eq!(leaks(), [true; 3]);
        assert!(at(world, 3).search.words.popularity(Word::of("merger")).is_some());
    });
}

#[test]
fn privacy_outlasts_replay_correction_and_the_publisher() {
    unchecked_story(6, Setup::default(), async |world| {
        listen(world, 1, SubscribeOptions { keep: true, .."/memo".into() }).await;
        listen(world, 3, "/memo").await;
        let original = send(world, 0, "<memo>draft</memo>").await;
        let options = PublishOptions { replaces: vec![original], ..only_to(world, &[1, 2]) };
        let secret = try_send(world, 0, "<memo>merger</memo>", options).await.unwrap();
        listen(
            world,
            4,
            SubscribeOptions { since: Some(Moment::Ago(std::time::Duration::MAX)), .."/memo".into() },
        )
        .await;
        wait(3).await;
        assert_eq!([1, 3, 4].map(|node| got(world, node)), [vec![original, secret], vec![original], vec![]]);

        world.crash(0).await;
        wait(5).await;
        assert!(at(world, 2).search.get(secret).await.is_ok());
        assert!(at(world, 3).search.get(secret).await.is_err());
    });
}
