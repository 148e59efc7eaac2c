//! Workers that share a subscription.

use std::{num::NonZeroU32, time::Duration};

use futures::FutureExt;
use netx::{ErrorCode, Event, Fetch, Publication, Worker};
use serde_json::json;

use crate::support::{Site, eventually, folder_with, next_line, soon};

/// A node whose subscription `s` has these documents.
async fn with_events(documents: &[&'static str]) -> Site {
    let site = Site::start().await;
    site.node.subscribe_as("s", "/*").await.unwrap();
    site.node.publish_all(documents.iter().map(|&xml| xml.into()).collect()).await.unwrap();
    until_event(&site, documents.len() as u64).await;
    site
}

async fn until_event(site: &Site, seq: u64) {
    eventually(async || site.node.subscription("s").unwrap().last_seq == seq).await;
}

async fn worker(site: &Site, change: impl FnOnce(&mut Fetch)) -> Worker {
    let mut fetch = Fetch::default();
    change(&mut fetch);
    site.node.fetch("s", fetch).await.unwrap()
}

/// The `seq` and the attempt of each.
async fn take(worker: &mut Worker) -> Vec<(u64, u32)> {
    soon(worker.next()).await.unwrap().iter().map(|it| (it.event.seq(), it.attempt)).collect()
}

#[tokio::test]
async fn each_event_goes_to_one_worker_and_to_another_when_that_leaves() {
    let site = with_events(&["<a/>", "<b/>"]).await;
    let mut first = worker(&site, |_| {}).await;
    let mut second = worker(&site, |_| {}).await;
    assert_eq!([take(&mut first).await, take(&mut second).await], [[(1, 1)], [(2, 1)]]);
    assert_eq!(site.node.events("s").await.unwrap_err().code(), ErrorCode::HasConsumer);
    site.node.ack("s", &[2]).await.unwrap();
    let status = site.node.subscription("s").unwrap();
    assert_eq!((status.acknowledged, status.unhandled, status.workers), (0, 1, 2));
    drop(first);
    assert_eq!(take(&mut second).await, [(1, 2)]);
    site.node.ack("s", &[1]).await.unwrap();
    assert_eq!(site.node.subscription("s").unwrap().acknowledged, 2);
}

#[tokio::test]
async fn an_event_comes_again_after_its_wait_and_is_set_aside_in_the_end() {
    let site = with_events(&["<a/>"]).await;
    let mut silent = worker(&site, |fetch| fetch.ack_wait = Duration::from_millis(50)).await;
    let mut failing = worker(&site, |fetch| fetch.max_deliver = NonZeroU32::new(3).unwrap()).await;
    assert_eq!(take(&mut silent).await, [(1, 1)]);
    for attempt in [2, 3] {
        assert_eq!(take(&mut failing).await, [(1, attempt)]);
        site.node.nak("s", &[1], Some(1), "too late", Duration::ZERO).await.unwrap();
        assert_eq!(site.node.subscription("s").unwrap().aside, 0);
        site.node.nak("s", &[1], Some(attempt), "no pager", Duration::ZERO).await.unwrap();
    }
    assert_eq!(site.node.aside_after("s", 0).unwrap().unwrap().failure, "no pager");

    assert_eq!(site.call("POST /v1/subscriptions/s/aside/1/retry", "").await.0, 204);
    let again = soon(failing.next()).await.unwrap().remove(0);
    assert!(
        matches!(&*again.event, Event::Document(it) if it.seq == 2 && it.late && it.xml == "<a/>"),
        "{again:?}"
    );
    assert_eq!(site.node.subscription("s").unwrap().aside, 0);
    assert_eq!(site.call("POST /v1/subscriptions/s/aside/1/retry", "").await.0, 400);
}

#[tokio::test]
async fn a_correction_and_a_withdrawal_wait_for_their_original_and_nothing_else_does() {
    let site = with_events(&["<a/>"]).await;
    let correction = Publication::new("<b/>").replaces(netx::DocumentId::of(b"<a/>"));
    let correction = site.node.publish(correction).await.unwrap().id;
    until_event(&site, 2).await;
    site.node.withdraw(correction).await.unwrap();
    site.node.publish("<c/>").await.unwrap();
    until_event(&site, 4).await;
    let mut worker = worker(&site, |fetch| fetch.batch = NonZeroU32::new(10).unwrap()).await;
    assert_eq!(take(&mut worker).await, [(1, 1), (4, 1)]);
    assert!(worker.next().now_or_never().is_none());
    for seq in [1, 2] {
        site.node.ack("s", &[seq]).await.unwrap();
        assert_eq!(take(&mut worker).await, [(seq + 1, 1)]);
    }
}

#[tokio::test]
async fn over_http_a_closed_connection_gives_its_events_back() {
    let site = with_events(&["<a/>"]).await;
    for attempt in [1, 2] {
        let mut stream = site.request("POST /v1/subscriptions/s/fetch?ack_wait=1h").send().await.unwrap();
        assert_eq!(next_line(&mut stream).await["attempt"], attempt);
    }
    assert_eq!(site.call("POST /v1/subscriptions/s/fetch?expires=30s", "").await.1["attempt"], 3);
    assert_eq!(site.call("POST /v1/subscriptions/s/ack", json!({ "seqs": [2] })).await.0, 400);
    assert_eq!(site.call("POST /v1/subscriptions/s/ack", json!({ "seq": 1 })).await.0, 204);
    assert_eq!(site.node.subscription("s").unwrap().unhandled, 0);
}

#[cfg(unix)]
#[tokio::test]
async fn jobs_run_at_once_and_keep_their_events_past_the_wait() {
    let site = with_events(&["<a/>", "<b/>", "<c/>"]).await;
    // None ends until all three have begun, and the last outlasts the wait.
    let meet = "touch $NETX_EVENT_SEQ; until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.05; done; sleep $NETX_EVENT_SEQ; echo $NETX_EVENT_ATTEMPT";
    let words = [
        "sub",
        "--name",
        "s",
        "--jobs",
        "3",
        "--count",
        "3",
        "--ack-wait",
        "2s",
        "--timeout",
        "1m",
        "--exec",
        meet,
    ];
    assert_eq!(site.netx(folder_with(&[]).path(), &words).await.result(), (0, "1\n1\n1\n"));
    assert_eq!(site.node.subscription("s").unwrap().unhandled, 0);
}

#[cfg(unix)]
#[test]
fn a_handler_can_be_tried_on_files() {
    let files = folder_with(&[("a.xml", "<r><n>7</n></r>"), ("b.xml", "<r><n>1</n></r>")]);
    let words = ["match", "//n > 5", ".", "--select", "//n", "--exec", "echo $NETX_EVENT_SOURCE $(cat)"];
    assert_eq!(
        crate::support::run(crate::support::command(files.path(), &words), b"").result(),
        (0, "a.xml 7\n")
    );
}
