//! A member that forges, replays, lies or withholds, against nodes that keep to the protocol.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use netx_dissemination::{Conduct, PublishOptions};
use netx_rendezvous::{CallError, Role};
use netx_schemas::{
    DocumentId, NodeId, Signed,
    call::{Call, Ping, Refusal},
    deliver::{Deliver, Route, RoutedMessage, WirePayload},
    delivery::{Addressees, DeliveryHeader, Payload, Position, Publication, SubscriptionId},
    shard::{Age, Find, Put, Read, ShardKey, Topic, Watch, WireRecord},
};
use netx_signature::FilterSignature;
use netx_tests::{NetworkFault, Node, Setup, World};
use netx_xpath::{Filter, Limits};
use rand::RngExt;

use crate::{member::*, wait};

const NODES: usize = 8;

/// Where subscriptions to `/alert` are held, and the nodes by whether they hold them.
fn cast(world: &World) -> (Topic, Vec<Node>, Vec<Node>) {
    let filter = Filter::compile(&"/alert".into(), &Limits::default()).unwrap();
    let topic = Topic::Profiles(FilterSignature::of(&filter).by_anchor_name()[0].0);
    let holders = world.holders(topic);
    let others = (0..NODES).filter(|node| !holders.contains(node)).collect();
    (topic, holders, others)
}

async fn call<C: Call>(world: &World, from: Node, to: Node, call: &C) -> Result<C::Reply, CallError> {
    at(world, from).overlay.rpc.call(world.id(to), call).await
}

fn is_invalid<T>(outcome: Result<T, CallError>) -> bool {
    matches!(outcome, Err(CallError::Refused(Refusal::Invalid(_))))
}

async fn records(world: &World, holder: Node, shard: ShardKey) -> Vec<WireRecord> {
    call(world, holder, holder, &Read { shard, after: Default::default(), prefilter: None })
        .await
        .unwrap()
        .records
}

#[test]
fn nobody_can_alter_remove_or_replay_the_record_of_another() {
    unchecked_story(NODES, Setup::default(), async |world| {
        let (topic, holders, others) = cast(world);
        let shard = topic.into();
        let subscriber = others[0];
        let publisher = others[1];
        let forger = others[2];
        listen(world, subscriber, "/alert").await;
        wait(1).await;
        let genuine = records(world, holders[0], shard).await.remove(0);
        let put =
            |shard, record: &WireRecord| Put { shard, left_after_us: None, records: vec![record.clone()] };

        let mut buried = genuine.clone();
        buried.record.content.body = None;
        buried.record.content.version = u64::MAX;
        let mut resigned = buried.clone();
        resigned.record =
            Signed::new(&at(world, forger).overlay.keys.identity, buried.record.content.clone());
        let mut garbled = resigned.clone();
        garbled.record.content.body = Some(Bytes::from_static(&[0xff; 40]));
        garbled.record.content.slot.0[0] ^= 1;
        garbled.record = Signed::new(&at(world, forger).overlay.keys.identity, garbled.record.content);
        for &holder in &holders {
            assert!(is_invalid(call(world, forger, holder, &put(shard, &buried)).await));
            assert!(is_invalid(call(world, forger, holder, &put(Topic::Segments.into(), &genuine)).await));
            for harmless in [&resigned, &garbled, &WireRecord { lease_us: 1, ..genuine.clone() }] {
                call(world, forger, holder, &put(shard, harmless)).await.unwrap();
            }
        }
        wait(10).await;
        let first = send(world, publisher, "<alert n='1'/>").await;
        wait(2).await;
        assert_eq!(got(world, subscriber), [first]);

        at(world, subscriber).dissemination.unsubscribe("s").await.unwrap();
        for &holder in &holders {
            call(world, forger, holder, &put(shard, &genuine)).await.unwrap();
        }
        send(world, others[3], "<alert n='2'/>").await;
        wait(2).await;
        assert_eq!(at(world, subscriber).dissemination.status().documents_received, 1);
    });
}

#[test]
fn one_holder_that_withholds_or_lies_cannot_hide_a_subscription() {
    let lies: [fn(&Arc<World>, Node); 4] = [
        |world, liar| world.tamper(liar, |_: Read, page| page.records.clear()),
        |world, liar| {
            let newborn = Age { at_least_us: 0, at_most_us: 0 };
            world.tamper(liar, move |_: Read, page| page.records.iter_mut().for_each(|it| it.age = newborn));
        },
        |world, liar| {
            world.tamper(liar, |_: Read, page| page.records.iter_mut().for_each(|it| it.lease_us = 0))
        },
        |world, liar| {
            let random = parking_lot::Mutex::new(world.random());
            world.tamper(liar, |_: Read, page| page.records.clear());
            world.tamper(liar, move |_: Watch, watched| {
                watched.holders = (0..6).map(|_| NodeId(random.lock().random())).collect();
            });
        },
    ];
    for lie in lies {
        unchecked_story(NODES, Setup::default(), async |world| {
            let (_, holders, others) = cast(world);
            let subscriber = others[0];
            let publisher = others[1];
            lie(world, holders[0]);
            send(world, publisher, "<alert n='0'/>").await;
            listen(world, others[2], "/alert").await;
            wait(5).await;

            // The publisher hears of the subscription late, and from the liar first.
            let cuts =
                holders.iter().map(|&holder| world.inject(NetworkFault::BrokenLink(publisher, holder)));
            let cuts: Vec<_> = cuts.collect();
            listen(world, subscriber, "/alert").await;
            let meanwhile = send(world, publisher, "<alert n='1'/>").await;
            for cut in cuts {
                wait(1).await;
                world.mend(cut);
            }
            wait(100).await;
            let later = send(world, publisher, "<alert n='2'/>").await;
            wait(3).await;
            assert_eq!(got(world, subscriber), [meanwhile, later]);
        });
    }
}

#[test]
fn one_holder_cannot_make_mail_expire_or_a_stored_document_vanish() {
    unchecked_story(NODES, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        world.crash(1).await;
        let options = PublishOptions { ttl: Some(Duration::from_secs(3600)), ..Default::default() };
        let id = try_send(world, 0, "<alert>flood</alert>", options).await.unwrap();
        wait(12).await;
        let mailbox = world.holders(Topic::Mailbox(world.id(1)));
        let liar = 2;
        world.tamper(liar, |_: Find, found| found.slots.clear());
        assert_eq!(pulled(world, 3, "/alert", "flood").await, [id]);

        world.stop(0).await;
        let nearest =
            mailbox.into_iter().filter(|&it| it != 0).min_by_key(|&it| world.distance(1, it)).unwrap();
        let aged = Age { at_least_us: 7_200_000_000, at_most_us: 7_200_000_000 };
        world.tamper(nearest, move |_: Read, page| page.records.iter_mut().for_each(|it| it.age = aged));
        world.start(1);
        wait(15).await;
        assert_eq!(got(world, 1), [id]);
    });
}

#[test]
fn a_forwarder_can_neither_alter_nor_repeat_a_delivery() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        let carries = overhear::<Deliver>(world, [1]);
        let id = send(world, 0, "<alert/>").await;
        wait(2).await;
        let genuine = carries.lock().remove(0);
        let alterations: [fn(&mut RoutedMessage); 5] = [
            |routed| routed.wire_payload.payload.body = Some("<alert>false</alert>".into()),
            |routed| routed.wire_payload.payload.body = None,
            |routed| routed.wire_payload.prepared_us = u64::MAX,
            |routed| routed.wire_payload.payload.publication.as_mut().unwrap().content.act.withdraws = true,
            |routed| routed.headers[0].0.position.count += 1,
        ];
        for alter in alterations {
            let mut deliver = genuine.clone();
            alter(&mut deliver.routed[0]);
            assert!(is_invalid(call(world, 2, 1, &deliver).await));
        }
        assert!(is_invalid(call(world, 2, 1, &Deliver { publisher: world.id(2), ..genuine.clone() }).await));
        call(world, 2, 1, &genuine).await.unwrap();
        assert_eq!((got(world, 1), events(world, 1, "s").len()), (vec![id], 1));
    });
}

#[test]
fn garbage_and_decompression_bombs_are_refused_for_every_kind_of_request() {
    unchecked_story(3, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        let handler = at(world, 1).overlay.rpc.handler();
        let mut random = world.random();
        for kind in 0..64 {
            let bomb = [kind, 1, 0xff, 0xff, 0xff, 0xff, 0x1f, 0, 1, 0];
            let noise = (0..40)
                .map(|length| [kind, 0].into_iter().chain((0..length).map(|_| random.random())).collect());
            for message in noise.chain([vec![], vec![kind]]) {
                handler.handle(world.id(2), Bytes::from(message)).await;
            }
            let reply = handler.handle(world.id(2), bomb.to_vec().into()).await;
            let answer: netx_schemas::call::Answer<()> = netx_schemas::unpack(&reply, 1000).unwrap();
            assert!(matches!(answer.outcome, Err(Refusal::Invalid(_) | Refusal::UnknownKind(_))));
        }
        let id = send(world, 0, "<alert/>").await;
        wait(2).await;
        assert_eq!(got(world, 1), [id]);
    });
}

/// A message of documents for a subscription that did not ask for them.
fn spam(
    world: &World,
    (from, to): (Node, Node),
    subscription: SubscriptionId,
    counts: std::ops::Range<u64>,
) -> Deliver {
    let overlay = at(world, from).overlay.clone();
    let body = Bytes::from("<advertisement/>");
    let routed = |count| {
        let id = DocumentId::of(&body);
        let publication = Publication {
            number: count,
            id,
            act: Default::default(),
            meta: Default::default(),
            source: Default::default(),
            expires_us: Default::default(),
            replaces: Default::default(),
            tree: Default::default(),
            to: Default::default(),
        };
        let payload = Payload {
            publication: Some(Signed::new(&overlay.keys.identity, publication)),
            body: Some(body.clone()),
        };
        let addressees = Addressees { matched: vec![subscription], overrun: Vec::new() };
        let header = DeliveryHeader { position: Position { count, incarnation: 0 }, follows: 0, addressees };
        let wire_payload = WirePayload { payload, ..WirePayload::default() };
        let tag = wire_payload.tag(&overlay.keys.pair_key(world.id(to)).unwrap(), overlay.id, &header);
        RoutedMessage { wire_payload, route: Route::Spelled(Vec::new()), headers: vec![(header, tag)] }
    };
    Deliver {
        sent_us: 0,
        publisher: overlay.id,
        reset: None,
        forwarders: Vec::new(),
        is_adoption: false,
        routed: counts.map(routed).collect(),
    }
}

#[test]
fn unwanted_documents_are_counted_and_their_publisher_is_throttled_for_a_while() {
    unchecked_story(NODES, Setup::default(), async |world| {
        let (topic, holders, _) = cast(world);
        listen(world, 1, "/alert").await;
        wait(1).await;
        let id =
            SubscriptionId(records(world, holders[0], topic.into()).await[0].record.content.slot.pair().0);
        let conduct =
            |unwanted, is_throttled| [Conduct { id: world.id(2), unwanted, is_throttled, is_blocked: false }];
        call(world, 2, 1, &spam(world, (2, 1), id, 1..11)).await.unwrap();
        assert_eq!(at(world, 1).dissemination.suspect_senders(), conduct(10, false));
        call(world, 2, 1, &spam(world, (2, 1), id, 11..301)).await.unwrap();
        assert!(call(world, 2, 1, &spam(world, (2, 1), id, 301..302)).await.is_err());
        assert_eq!(at(world, 1).dissemination.suspect_senders(), conduct(300, true));

        let wanted = send(world, 0, "<alert/>").await;
        wait(11).await;
        assert_eq!(got(world, 1), [wanted]);
        assert_eq!(at(world, 1).dissemination.suspect_senders(), conduct(300, false));

        // An honest publisher may have a backlog for a subscription that has just ended.
        at(world, 1).dissemination.unsubscribe("s").await.unwrap();
        call(world, 3, 1, &spam(world, (3, 1), id, 1..301)).await.unwrap();
        assert_eq!(at(world, 1).dissemination.suspect_senders(), conduct(300, false));
    });
}

#[test]
fn a_blocked_publisher_is_neither_delivered_nor_found_until_it_is_unblocked() {
    unchecked_story(5, Setup { fanout: 1, ..Setup::default() }, async |world| {
        for node in 1..4 {
            listen(world, node, "/alert").await;
        }
        at(world, 1).dissemination.set_blocked(world.id(0), true).await.unwrap();
        world.crash(1).await;
        world.start(1);
        let [dropped, other] =
            [send(world, 0, "<alert>flood 1</alert>").await, send(world, 4, "<alert>flood 2</alert>").await];
        wait(5).await;
        assert_eq!((got(world, 1), got(world, 2).len(), got(world, 3).len()), (vec![other], 2, 2));
        assert_eq!(pulled(world, 1, "/alert", "flood").await, [other]);
        assert_eq!(at(world, 0).dissemination.status().backlog, 0);

        at(world, 1).dissemination.set_blocked(world.id(0), false).await.unwrap();
        let later = send(world, 0, "<alert>flood 3</alert>").await;
        wait(3).await;
        assert_eq!(got(world, 1), [other, later]);
        assert_eq!(pulled(world, 1, "/alert", "flood").await, sorted([dropped, other, later]));
    });
}

#[test]
fn a_revoked_member_gets_nothing_and_nobody_waits_for_it() {
    unchecked_story(6, Setup::default(), async |world| {
        for node in [1, 2] {
            listen(world, node, "/alert").await;
        }
        let [ours, theirs] =
            [send(world, 0, "<alert>flood 1</alert>").await, send(world, 1, "<alert>flood 2</alert>").await];
        wait(2).await;
        assert_eq!(pulled(world, 3, "/alert", "flood").await, sorted([ours, theirs]));
        world.assign(1, Role::Revoked);
        let later = send(world, 0, "<alert>flood 3</alert>").await;
        send(world, 1, "<alert>flood 4</alert>").await;
        wait(20).await;
        assert!(!got(world, 1).contains(&later));
        assert_eq!(got(world, 2)[2..], [later]);
        assert_eq!(pulled(world, 3, "/alert", "flood").await, sorted([ours, later]));
        assert_eq!(at(world, 0).dissemination.status().backlog, 0);
        assert!(is_invalid(call(world, 1, 0, &Ping).await));
    });
}

#[test]
fn the_mail_of_a_member_that_has_left_still_arrives() {
    unchecked_story(6, Setup::default(), async |world| {
        listen(world, 1, "/alert").await;
        world.crash(1).await;
        let id = send(world, 0, "<alert>flood</alert>").await;
        world.stop(0).await;
        world.start(1);
        world.assign(0, Role::Left);
        wait(15).await;
        assert_eq!((got(world, 1), pulled(world, 2, "/alert", "flood").await), (vec![id], vec![]));
    });
}
