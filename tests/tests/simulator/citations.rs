//! Documents that say what they correct, and what is in force.

use std::time::Duration;

use netx_dissemination::{EventKind, SubscribeOptions};
use netx_schemas::{DocumentId, membership::Terms, pull::Moment};
use netx_search::Question;
use netx_tests::{Node, Setup, World};

use crate::{member::*, wait};

const SEVERE: &str = "/alert[info/severity = 'Severe']";
const PAST: &str = "<info><severity>Severe</severity><expires>1970-01-02T00:00:00Z</expires></info>";

fn cap(sender: &str, identifier: &str, kind: &str, cited: &str, rest: &str) -> String {
    let references =
        if cited.is_empty() { String::new() } else { format!("{sender},{cited},2026-01-01T00:00:00Z") };
    format!(
        "<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'><identifier>{identifier}</identifier><sender>{sender}</sender>\
         <msgType>{kind}</msgType><references>{references}</references>{rest}</alert>"
    )
}

fn alert(identifier: &str) -> String {
    cap("met", identifier, "Alert", "", "<info><severity>Severe</severity></info>")
}

/// Each document that a node's subscription has had, with those that it replaces.
fn corrections(world: &World, node: Node) -> Vec<(DocumentId, Vec<DocumentId>)> {
    let pair = |event| {
        if let EventKind::Document { id, replaces, .. } = event { Some((id, replaces)) } else { None }
    };
    events(world, node, "s").into_iter().filter_map(pair).collect()
}

async fn found(world: &World, node: Node, current: bool) -> Vec<DocumentId> {
    let mut question = Question::matching("/*");
    question.scope.current = current;
    let page = at(world, node).search.query(&question, None, 100).await.unwrap();
    assert!(page.lacks.is_empty());
    page.hits.iter().map(|hit| hit.id).collect()
}

fn current(xpath: &str) -> SubscribeOptions {
    SubscribeOptions { current: true, ..xpath.into() }
}

#[test]
fn a_chain_reaches_whoever_got_its_start_across_restarts_and_hides_nothing() {
    unchecked_story(5, Setup::default(), async |world| {
        listen(world, 1, SEVERE).await;
        listen(world, 2, "/alert[info/severity = 'Extreme']").await;
        let first = send(world, 0, &alert("1")).await;
        wait(30).await;
        world.crash(0).await;
        world.start(0);
        let update = send(world, 0, &cap("met", "2", "Update", "1", "")).await;
        wait(5).await;
        assert_eq!(found(world, 3, true).await, [update]);
        world.stop(0).await;
        world.start(0);
        let cancel = send(world, 0, &cap("met", "3", "Cancel", "2", "")).await;
        wait(10).await;
        assert_eq!(corrections(world, 1), [(first, vec![]), (update, vec![first]), (cancel, vec![update])]);
        assert_eq!(got(world, 2), []);
        assert_eq!(found(world, 3, false).await, sorted([first, update, cancel]));
        assert!(found(world, 3, true).await.iter().all(|&id| id == cancel));
    });
}

#[test]
fn only_the_same_publisher_and_the_same_sender_can_cancel() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, SEVERE).await;
        let first = send(world, 0, &alert("1")).await;
        wait(2).await;
        send(world, 2, &cap("met", "2", "Cancel", "1", "")).await;
        send(world, 0, &cap("town", "3", "Cancel", "1", "").replace("town,1", "met,1")).await;
        wait(5).await;
        assert_eq!(got(world, 1), [first]);
        assert!(found(world, 3, true).await.contains(&first));
    });
}

#[test]
fn a_cancellation_that_is_published_first_follows_its_alert() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, SEVERE).await;
        listen(world, 2, current(SEVERE)).await;
        let cancel = send(world, 0, &cap("met", "2", "Cancel", "1", "")).await;
        wait(2).await;
        world.crash(0).await;
        world.start(0);
        let first = send(world, 0, &alert("1")).await;
        wait(10).await;
        assert_eq!(corrections(world, 1), [(first, vec![]), (cancel, vec![first])]);
        assert_eq!(got(world, 2), []);
        assert!(!found(world, 3, true).await.contains(&first));
    });
}

#[test]
fn a_standby_cancels_by_citing() {
    unchecked_story(5, Setup::default(), async |world| {
        for node in [0, 1] {
            world.entitle(node, Terms { label: Some("met".into()), ..Terms::plain() });
        }
        listen(world, 1, SubscribeOptions { keep: true, .."/*".into() }).await;
        listen(world, 2, SEVERE).await;
        let first = send(world, 0, &alert("1")).await;
        wait(3).await;
        world.crash(0).await;
        let cancel = send(world, 1, &cap("met", "2", "Cancel", "1", "")).await;
        wait(20).await;
        assert_eq!(corrections(world, 2), [(first, vec![]), (cancel, vec![first])]);
        world.start(0);
        wait(20).await;
        assert!(!found(world, 3, true).await.contains(&first));
    });
}

#[test]
fn a_town_that_returns_hears_no_old_siren_but_the_end_of_what_it_heard() {
    unchecked_story(5, Setup::default(), async |world| {
        listen(world, 1, current(SEVERE)).await;
        let heard = send(world, 0, &alert("1")).await;
        wait(10).await;
        assert_eq!(got(world, 1), [heard]);
        world.crash(1).await;
        send(world, 0, &alert("2")).await;
        send(world, 0, &cap("met", "3", "Alert", "", PAST)).await;
        let standing = send(world, 0, &alert("4")).await;
        wait(30).await;
        send(world, 0, &cap("met", "5", "Cancel", "2", "")).await;
        let cancel = send(world, 0, &cap("met", "6", "Cancel", "1", "")).await;
        wait(30).await;
        world.start(1);
        wait(30).await;
        assert_eq!(corrections(world, 1), [(standing, vec![]), (cancel, vec![heard])]);

        listen(world, 2, SubscribeOptions { since: Some(Moment::Ago(Duration::MAX)), ..current(SEVERE) })
            .await;
        wait(15).await;
        assert_eq!(got(world, 2), [standing]);
    });
}

#[test]
fn a_replay_leaves_out_what_was_replaced() {
    unchecked_story(3, Setup::default(), async |world| {
        let wrong = send(world, 0, "<quake>7</quake>").await;
        let right = try_send(world, 0, "<quake>5</quake>", replacing(wrong)).await.unwrap();
        wait(2).await;
        listen(world, 1, SubscribeOptions { since: Some(Moment::Ago(Duration::MAX)), .."/quake".into() })
            .await;
        wait(10).await;
        assert_eq!(got(world, 1), [right]);
    });
}

#[test]
fn what_came_after_subscribing_is_no_replay_though_the_filter_is_announced_anew() {
    unchecked_story(4, Setup::default(), async |world| {
        listen(world, 1, SubscribeOptions { since: Some(Moment::Ago(Duration::MAX)), .."/quake".into() })
            .await;
        let backup = world.back_up(1);
        listen(world, 1, "/other").await;
        wait(20).await;
        let wrong = send(world, 0, "<quake>7</quake>").await;
        let right = try_send(world, 0, "<quake>5</quake>", replacing(wrong)).await.unwrap();
        wait(20).await;
        world.restore(backup).await;
        wait(40).await;
        assert_eq!(got(world, 1), [wrong, right]);
    });
}

#[test]
fn a_voevent_is_corrected_by_a_retraction_and_not_by_a_follow_up() {
    unchecked_story(3, Setup::default(), async |world| {
        listen(world, 1, "/VOEvent[What]").await;
        let citing = |name, cite| {
            format!(
                "<VOEvent ivorn='{name}'><Citations><EventIVORN cite='{cite}'> a </EventIVORN></Citations></VOEvent>"
            )
        };
        let burst = send(world, 0, "<VOEvent ivorn='a'><What/></VOEvent>").await;
        send(world, 0, &citing("b", "followup")).await;
        let retraction = send(world, 0, &citing("c", "retraction")).await;
        wait(5).await;
        assert_eq!(corrections(world, 1), [(burst, vec![]), (retraction, vec![burst])]);
    });
}
