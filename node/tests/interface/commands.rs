//! The commands that talk to a node.

use std::fs;

use netx::DocumentId;
use serde_json::json;

use crate::support::{Site, command, eventually, folder_with, next_document, objects, soon};

#[tokio::test]
async fn pub_keeps_order_across_batches_and_past_a_bad_file() {
    let site = Site::start().await;
    let folder = folder_with(&[("300-bad.xml", "<r>")]);
    for n in 0..600 {
        let padding = " ".repeat(if n == 10 { 2 << 20 } else { 0 });
        fs::write(folder.path().join(format!("{n:03} a&b.xml")), format!("<r>{n}{padding}</r>")).unwrap();
    }
    let mut events = site.node.subscribe("/r").await.unwrap();
    let words = ["pub", ".", "--meta", "k=a=b", "--ttl", "1h", "--idempotency-key", "clé"];
    let ran = site.netx(folder.path(), &words).await;
    ran.assert_fails("300-bad.xml: ");
    assert_eq!(ran.stdout.lines().count(), 600);
    for n in 0..600 {
        let document = next_document(&mut events).await;
        assert_eq!(document.source, Some(format!("{n:03} a&b.xml")));
        assert!(document.meta["k"] == "a=b" && document.expires.is_some());
    }

    site.netx(folder.path(), &words).await;
    site.node.publish("<r>last</r>").await.unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<r>last</r>");
}

#[tokio::test]
async fn sub_resumes_after_the_last_document_that_it_printed() {
    let site = Site::start().await;
    let folder = folder_with(&[("filters", "/a\n/b\n")]);
    let netx = async |words: &[&str]| site.netx(folder.path(), words).await;
    let ran = netx(&["sub", "-f", "filters", "--name", "n", "--detach"]).await;
    assert!(ran.status == 0 && ran.stderr.contains("in force"), "{ran:?}");
    site.node.publish_all(["<a/>", "<c/>", "<b/>", "<a>2</a>"].map(Into::into).into()).await.unwrap();

    assert_eq!(netx(&["sub", "--name", "n", "--count", "2"]).await.result(), (0, "<a/>\n<b/>\n"));
    netx(&["sub", "/c", "--name", "n"]).await.assert_fails("--replace");
    let ran = netx(&["sub", "/c", "--name", "n", "--replace", "--count", "1", "--json"]).await;
    assert_eq!(objects(&ran.stdout)[0]["xml"], "<a>2</a>");
    assert_eq!(netx(&["sub", "--name", "n", "--timeout", "0.2"]).await.result(), (3, ""));

    let listed = objects(&netx(&["subs", "--json"]).await.stdout).remove(0);
    assert_eq!(
        [&listed["filter"], &listed["matches"], &listed["acknowledged"]],
        [&json!({ "xpath": "/c" }), &json!(3), &json!(3)]
    );
    assert_eq!(netx(&["unsub", "n"]).await.status, 0);
    netx(&["sub", "--name", "n"]).await.assert_fails("\"n\"");
}

#[tokio::test]
async fn sub_does_not_acknowledge_what_it_could_not_print() {
    let site = Site::start().await;
    site.node.subscribe_as("n", "/*").await.unwrap();
    let mut child = command(site.folder.path(), &["--dir", ".", "sub", "--name", "n"]).spawn().unwrap();
    drop(child.stdout.take());
    site.node.publish("<a/>").await.unwrap();
    let status = soon(tokio::task::spawn_blocking(move || child.wait())).await.unwrap().unwrap();
    assert_eq!((status.code(), site.node.subscription("n").unwrap().acknowledged), (Some(0), 0));
}

#[tokio::test]
async fn query_saves_under_ids_and_get_and_rm_take_them() {
    let publisher = Site::start().await;
    let reader = publisher.neighbour().await;
    let folder = folder_with(&[]);
    let netx = async |site: &Site, words: &[&str]| site.netx(folder.path(), words).await;
    let xml = "<?xml version='1.0'?>\r\n<r/>";
    publisher.node.publish(netx::Publication::new(xml).source("../up\n.xml")).await.unwrap();
    let id = DocumentId::of(xml.as_bytes()).to_string();

    let listed = format!("{id}  ../up\\n.xml\n");
    eventually(async || netx(&reader, &["query", "/r", "--save", "saved"]).await.result() == (0, &listed))
        .await;
    assert_eq!(fs::read_to_string(folder.path().join(format!("saved/{id}.xml"))).unwrap(), xml);
    assert_eq!(netx(&reader, &["get", &id]).await.result(), (0, xml));
    assert_eq!(netx(&reader, &["rm", &id]).await.status, 2);
    assert_eq!(netx(&publisher, &["rm", &id]).await.status, 0);
    eventually(async || netx(&reader, &["query", "/r"]).await.result() == (0, "")).await;
}

#[tokio::test]
async fn invite_prints_a_ticket_alone_and_warns_of_loopback() {
    let site = Site::start().await;
    let ran = site.netx(site.folder.path(), &["invite"]).await;
    assert!(ran.stdout.lines().count() == 1 && ran.stdout.parse::<netx::Ticket>().is_ok());
    assert!(ran.stderr.contains("loopback only"));
}
