//! Nodes with the same vouched label are one organisation.

use netx_dissemination::{EventKind, PublishError, PublishOptions, SubscribeOptions};
use netx_rendezvous::Role;
use netx_schemas::{
    NodeId,
    delivery::{Conditions, Readers},
    membership::Terms,
};
use netx_tests::{Node, Setup, World};

use crate::{member::*, wait};

fn vouch(world: &World, node: Node) {
    world.entitle(node, Terms { label: Some("met".into()), ..Terms::plain() });
}

fn from_met(xpath: &str) -> SubscribeOptions {
    SubscribeOptions { from: [NodeId::of_organisation("met")].into(), ..xpath.into() }
}

/// 0 publishes, and 1 keeps what it does.
async fn pair(world: &World) {
    vouch(world, 0);
    vouch(world, 1);
    listen(world, 1, SubscribeOptions { keep: true, ..from_met("/*") }).await;
}

#[test]
fn from_and_to_cover_a_node_that_joins_the_organisation_later() {
    unchecked_story(6, Setup::default(), async |world| {
        vouch(world, 0);
        for node in [2, 3] {
            listen(world, node, from_met("/alert")).await;
        }
        let to_met =
            PublishOptions { to: Readers([NodeId::of_organisation("met")].into()), ..Default::default() };
        let memo = try_send(world, 4, "<memo>budget</memo>", to_met).await.unwrap();
        send(world, 5, "<alert>fake</alert>").await;
        world.crash(3).await;
        let standby = world.join(Some(0));
        vouch(world, standby);
        let alert = send(world, standby, "<alert>real</alert>").await;
        wait(10).await;
        world.start(3);
        wait(15).await;
        assert_eq!([got(world, 2), got(world, 3)], [[alert]; 2]);
        assert_eq!(pulled(world, standby, "/memo", "budget").await, [memo]);
        assert_eq!(pulled(world, 5, "/memo", "budget").await, []);

        let are_gone = || at(world, 2).dissemination.subscription("s").unwrap().are_publishers_gone;
        world.assign(0, Role::Revoked);
        assert!(!are_gone());
        world.assign(standby, Role::Left);
        assert!(are_gone());
    });
}

#[test]
fn a_standby_corrects_and_withdraws_for_a_dead_colleague() {
    unchecked_story(8, Setup::default(), async |world| {
        pair(world).await;
        listen(world, 2, from_met("/alert[severity = 'Severe']")).await;
        listen(world, 3, SubscribeOptions { keep: true, .."/alert[zone = 'A']".into() }).await;
        listen(world, 4, "/alert[zone = 'A']").await;
        listen(world, 5, "/alert[zone = 'B']").await;
        let alert = send(world, 0, "<alert><severity>Severe</severity><zone>A</zone> storm</alert>").await;
        let update = try_send(world, 0, "<update>storm</update>", replacing(alert)).await.unwrap();
        let mistake = send(world, 0, "<alert><zone>A</zone> storm</alert>").await;
        wait(3).await;
        world.crash(0).await;
        listen(world, 4, "/other").await;
        wait(20).await;
        listen(world, 6, "/alert").await;

        let outsider = try_send(world, 3, "<cancel/>", replacing(update)).await;
        assert!(matches!(outsider, Err(PublishError::NotCorrectable(_))));
        assert!(at(world, 3).dissemination.withdraw(mistake).await.is_err());
        let cancel = try_send(world, 1, "<cancel>storm</cancel>", replacing(update)).await.unwrap();
        at(world, 1).dissemination.withdraw(mistake).await.unwrap();
        wait(15).await;
        assert_eq!((got(world, 2), withdrawn(world, 2)), (vec![alert, update, cancel], vec![]));
        for node in [3, 4] {
            assert_eq!(
                (got(world, node), withdrawn(world, node)),
                (vec![alert, update, mistake, cancel], vec![mistake])
            );
        }
        assert_eq!([events(world, 5, "s"), events(world, 6, "s")], [[], []]);

        world.crash(1).await;
        world.start(0);
        let (hits, _) = world.query(0, "/*").await.unwrap();
        assert!(hits.iter().all(|hit| hit.id == cancel), "{hits:?}");
        world.start(1);
        wait(15).await;
        assert_eq!(pulled(world, 7, "/*", "storm").await, [cancel]);
        assert!(at(world, 7).search.get(mistake).await.is_err());
    });
}

#[test]
fn an_original_that_comes_after_its_correction_is_late_and_stays_hidden() {
    unchecked_story(6, Setup::default(), async |world| {
        pair(world).await;
        listen(world, 2, SubscribeOptions { keep: true, .."/alert".into() }).await;
        world.crash(2).await;
        let alert = send(world, 0, "<alert>storm</alert>").await;
        let mistake = send(world, 0, "<alert>storm?</alert>").await;
        while got(world, 1).len() < 2 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        world.crash(0).await;
        world.start(2);
        let cancel = try_send(world, 1, "<cancel>storm</cancel>", replacing(alert)).await.unwrap();
        at(world, 1).dissemination.withdraw(mistake).await.unwrap();
        wait(15).await;
        world.start(0);
        wait(15).await;
        assert_eq!(got(world, 2), [cancel, alert]);
        assert!(matches!(events(world, 2, "s").last(), Some(EventKind::Document { late: true, .. })));
        assert_eq!(pulled(world, 3, "/*", "storm").await, [cancel]);
    });
}

#[test]
fn only_documents_with_a_subscriptions_labels_travel() {
    unchecked_story(4, Setup::default(), async |world| {
        let tenant = |name: &str| [("tenant".to_owned(), name.to_owned())].into();
        listen(
            world,
            1,
            SubscribeOptions {
                conditions: Conditions { labels: tenant("a"), ..Conditions::default() },
                .."/event".into()
            },
        )
        .await;
        let mut sent = Vec::new();
        for name in ["a", "b", "a"] {
            let options = PublishOptions { meta: tenant(name), ..PublishOptions::default() };
            sent.push(try_send(world, 0, &format!("<event>{}</event>", sent.len()), options).await.unwrap());
            send(world, 0, "<event/>").await;
            wait(1).await;
            world.crash(0).await;
            world.start(0);
        }
        wait(5).await;
        assert_eq!(got(world, 1), [sent[0], sent[2]]);
        assert_eq!(at(world, 1).dissemination.status().documents_received, 2);
    });
}
