//! The other nodes hold a member to its rights, though it ignores them itself.

use std::time::Duration;

use netx_dissemination::{PublishError, SubscribeOptions};
use netx_rendezvous::{CallError, Role};
use netx_schemas::{
    DocumentId,
    call::Refusal,
    chunks::ReadChunk,
    collections::{ReadSection, Section},
    membership::{Right, Terms},
    pull::{Among, CountWords, Criteria, Moment, Provenance, Select},
    shard::{Find, HandOver, Put, Read, Topic, Wanted},
    words::{self, Post},
};
use netx_search::{GetError, Question, Scope, collections::Item};
use netx_signature::Divisor;
use netx_tests::{Node, Setup, World, noise};
use netx_xpath::Expression;

use crate::{member::*, wait};

const ZONE_A: &str = "//zone = 'A'";

fn keeping(xpath: &str) -> SubscribeOptions {
    SubscribeOptions { keep: true, ..xpath.into() }
}

async fn collect(world: &World, node: Node, xml: &str) -> DocumentId {
    let items = vec![Item { source: None, bytes: xml.to_owned().into() }];
    assert_eq!(
        at(world, node).search.collections.add("c", &Default::default(), None, items).await.unwrap().new,
        1
    );
    DocumentId::of(xml.as_bytes())
}

#[test]
fn what_is_beyond_a_publishers_rights_is_neither_pushed_nor_pulled() {
    unchecked_story(6, Setup::default(), async |world| {
        world.entitle(1, limited(&[Right::Read, Right::Publish], "/alert[sender = 'town']", ""));
        world.entitle(2, limited(&[Right::Read], "", ""));
        for node in [3, 4] {
            listen(world, node, keeping("/alert")).await;
        }
        let forgery = "<alert><sender>met</sender> flood</alert>";
        for node in [1, 2] {
            let refusal = try_send(world, node, forgery, Default::default()).await.unwrap_err();
            assert!(matches!(refusal, PublishError::Denied(_)) && refusal.to_string().contains("`publish`"));
            world.ignore_limits(node);
        }
        world.crash(4).await;
        let large = format!("<alert><sender>met</sender> flood {}</alert>", noise("annex", 300_000, 1));
        let forged = [
            send(world, 1, forgery).await,
            send(world, 1, &large).await,
            send(world, 2, "<alert><sender>town</sender> flood 2</alert>").await,
            collect(world, 1, "<alert><sender>met</sender> flood 3</alert>").await,
            collect(world, 2, "<alert><sender>met</sender> flood 4</alert>").await,
        ];
        let own = send(world, 1, "<alert><sender>town</sender> flood</alert>").await;
        let filed = collect(world, 1, "<alert><sender>town</sender> flood 5</alert>").await;
        wait(30).await;
        world.stop(1).await;
        world.start(4);
        wait(10).await;
        assert_eq!([got(world, 3), got(world, 4)], [[own]; 2]);
        world.start(1);
        wait(10).await;
        assert_eq!(pulled(world, 5, "/alert", "flood").await, sorted([own, filed]));
        for id in forged {
            assert_eq!(at(world, 5).search.get(id).await, Err(GetError::NotFound(id)));
        }
        assert!(at(world, 5).search.get(own).await.is_ok() && at(world, 5).search.get(filed).await.is_ok());

        // Nor does it help to name another publisher.
        let met = world.id(0);
        world.tamper(2, move |_: Select, selected| {
            for hit in &mut selected.hits {
                hit.provenance = Provenance::Published { publishers: vec![met], meta: Default::default() };
            }
        });
        let page = at(world, 5).search.query(&Question::matching("/alert"), None, 9).await.unwrap();
        assert_eq!((page.hits.len(), page.lacks), (2, [world.id(2)].into()));
    });
}

#[test]
fn a_reader_gets_nothing_beyond_its_rights_by_any_way() {
    unchecked_story(6, Setup::default(), async |world| {
        world.entitle(1, limited(&[Right::Read], "", ZONE_A));
        world.entitle(2, limited(&[Right::Publish], "", ""));
        assert!(at(world, 2).dissemination.subscribe("s", "/alert".into()).await.is_err());
        assert!(at(world, 2).search.query(&Question::matching("/alert"), None, 9).await.is_err());
        let large = |zone| format!("<alert><zone>{zone}</zone> flood {}</alert>", noise("annex", 300_000, 1));
        let early = send(world, 0, "<alert><zone>A</zone> flood 0</alert>").await;
        let secret = send(world, 0, "<alert><zone>B</zone> flood secret</alert>").await;
        let filed = collect(world, 0, "<alert><zone>A</zone> flood 1</alert>").await;
        let filed_secret = collect(world, 0, "<alert><zone>B</zone> flood secret 2</alert>").await;
        world.ignore_limits(2);
        for node in [1, 2, 3] {
            listen(
                world,
                node,
                SubscribeOptions { since: Some(Moment::Ago(Duration::MAX)), .."/alert".into() },
            )
            .await;
        }
        let large_secret = send(world, 0, &large("B")).await;
        let large = send(world, 0, &large("A")).await;
        wait(30).await;
        assert_eq!([got(world, 1), got(world, 2)], [vec![early, large], vec![]]);
        assert_eq!(got(world, 3).len(), 4);
        assert_eq!(pulled(world, 1, "/alert", "flood").await, sorted([early, filed, large]));
        assert!(at(world, 1).search.collections.fetch("c").await.is_err());
        for id in [secret, filed_secret, large_secret] {
            assert_eq!(at(world, 1).search.get(id).await, Err(GetError::NotFound(id)));
        }

        world.ignore_limits(1);
        let puts = overhear::<Put>(world, [1]);
        let prier = at(world, 1).overlay.rpc;
        let denied = CallError::Refused(Refusal::NotPermitted);
        for peer in [0, 3, 4, 5].map(|node| world.id(node)) {
            let criteria = Criteria { filter: Some("//zone = 'B'".into()), ..Criteria::default() };
            let select =
                Select { among: Among::Published, criteria, term_weights: vec![], after: None, limit: 1 };
            let selected = prier.call(peer, &select).await.unwrap();
            assert!(selected.hits.is_empty() && selected.through.is_none());
            let count = CountWords {
                among: Among::Published,
                keywords: Expression { words: Some("secret".into()), ..Expression::default() },
            };
            assert_eq!(prier.call(peer, &count).await.unwrap().documents, [0]);
            let chunks = at(world, 0)
                .search
                .get(large_secret)
                .await
                .unwrap()
                .len()
                .div_ceil(netx_schemas::chunks::CHUNK_BYTES);
            assert_eq!(prier.call(peer, &ReadChunk { id: large_secret, chunks, index: 0 }).await, Ok(None));
            assert_eq!(prier.call(peer, &words::Audit).await.unwrap_err(), denied);
            let shard = Topic::Segments.into();
            let find = Find { shard, wanted: Wanted::DividedBy(Divisor::one()), after: None };
            assert_eq!(prier.call(peer, &find).await.unwrap_err(), denied);
            for shard in [shard, Topic::ProfileDirectory.into()] {
                let read = Read { shard, after: Default::default(), prefilter: None };
                assert_eq!(prier.call(peer, &read).await.unwrap_err(), denied);
            }
            prier.call(peer, &HandOver { shard, author: None }).await.unwrap();
        }
        assert!(puts.lock().iter().flat_map(|put| &put.records).all(|it| it.record.author == world.id(1)));
        let selects = overhear::<Select>(world, 0..6);
        pulled(world, 5, "/alert", "flood").await;
        let segment = selects
            .lock()
            .iter()
            .find_map(|it| if let Among::Segments(ids) = &it.among { Some(ids[0].0) } else { None });
        let read = ReadSection { segment: segment.unwrap(), section: Section::Records, offset: 0 };
        assert_eq!(prier.call(world.id(0), &read).await, Err(denied));
    });
}

#[test]
fn limited_readers_hold_nothing_though_they_are_most_of_the_overlay() {
    unchecked_story(14, Setup::default(), async |world| {
        for node in 2..14 {
            listen(world, node, "/alert").await;
        }
        assert!((2..14).any(|node| at(world, node).rendezvous.status().records_held > 0));
        (2..14).for_each(|node| world.entitle(node, limited(&[Right::Read], "", ZONE_A)));
        wait(90).await;
        let puts = overhear::<Put>(world, 2..14);
        let posts = overhear::<Post>(world, 2..14);
        let newcomer = world.join(Some(13));
        world.entitle(newcomer, limited(&[Right::Read], "", ZONE_A));
        listen(world, newcomer, "/alert").await;
        world.crash(2).await;
        let alert = send(world, 0, "<alert><zone>A</zone> flood</alert>").await;
        let filed = collect(world, 1, "<alert><zone>A</zone> flood 1</alert>").await;
        wait(30).await;
        world.start(2);
        wait(30).await;
        for node in [1, 2, newcomer] {
            assert_eq!(pulled(world, node, "/alert", "flood").await, sorted([alert, filed]));
        }
        for node in 2..15 {
            assert_eq!(
                (got(world, node), at(world, node).rendezvous.status().records_held),
                (vec![alert], 0)
            );
            assert_eq!(at(world, node).search.words.lists_held(), 0);
        }
        assert!(puts.lock().is_empty() && posts.lock().is_empty());
        let holders = at(world, 0).search.collections.list(&Default::default()).await.remove(0).holders;
        assert!(holders.keys().all(|holder| [world.id(0), world.id(1)].contains(holder)));
    });
}

#[test]
fn a_correction_that_may_not_be_read_withdraws_its_original() {
    unchecked_story(5, Setup::default(), async |world| {
        for node in [1, 2] {
            world.entitle(node, limited(&[Right::Read], "", ZONE_A));
            listen(world, node, "/alert").await;
        }
        let first = send(world, 0, "<alert><zone>A</zone> 1</alert>").await;
        let second = send(world, 0, "<alert><zone>A</zone> 2</alert>").await;
        wait(2).await;
        world.crash(2).await;
        let mut both = replacing(first);
        both.replaces.push(second);
        try_send(world, 0, "<alert><zone>B</zone></alert>", both).await.unwrap();
        world.entitle(1, Terms::plain());
        let open = send(world, 0, "<alert><zone>C</zone></alert>").await;
        wait(10).await;
        world.start(2);
        wait(10).await;
        assert_eq!([got(world, 1), got(world, 2)], [vec![first, second, open], vec![first, second]]);
        assert_eq!([withdrawn(world, 1), withdrawn(world, 2)], [[first, second]; 2]);
    });
}

#[test]
fn a_revoked_nodes_kept_documents_are_found_only_by_its_id() {
    unchecked_story(5, Setup::default(), async |world| {
        // So that its word alone is not taken.
        world.entitle(2, limited(&[Right::Read], "", ""));
        listen(world, 2, keeping("/event")).await;
        let evidence = send(world, 1, "<event>logon</event>").await;
        let other = send(world, 0, "<event>logoff</event>").await;
        wait(3).await;
        world.assign(1, Role::Revoked);
        world.depart(1).await;
        wait(5).await;
        for node in [2, 3] {
            let ask = async |from: &[Node]| {
                let scope = Scope { from: from.iter().map(|&it| world.id(it)).collect(), ..Scope::default() };
                let page = at(world, node)
                    .search
                    .query(&Question::matching("/event").within(scope.clone()), None, 9)
                    .await
                    .unwrap();
                assert!(page.lacks.is_empty());
                (Vec::from_iter(page.hits.iter().map(|hit| hit.id)), Vec::from_iter(page.left_out))
            };
            assert_eq!(ask(&[]).await, (vec![other], vec![world.id(1)]));
            assert_eq!(ask(&[1]).await, (vec![evidence], vec![]));
            assert_eq!(ask(&[0]).await, (vec![other], vec![]));
        }
        assert!(at(world, 3).search.get(evidence).await.is_ok());
    });
}
