//! Choosing publishers and readers, blocking, and quotas.

use netx::{Config, DocumentId, ErrorCode, Invite};
use serde_json::json;

use crate::support::{Site, eventually, folder_with, next_document, objects};

async fn member(overlay: &Site, label: &str) -> Site {
    overlay.invitee(Invite::default().label(label), None).await
}

#[tokio::test]
async fn a_private_document_reaches_only_the_named_node_by_every_way() {
    let publisher = Site::start().await;
    let folder = folder_with(&[("list.xml", "<r>casualty</r>")]);
    let police = member(&publisher, "police").await;
    let press = member(&publisher, "press").await;
    let mut wanted = police.node.subscribe("/r").await.unwrap();
    let mut unwanted = press.node.subscribe("/r").await.unwrap();
    publisher.netx(folder.path(), &["pub", "list.xml", "--to", "polic"]).await.assert_fails("\"polic\"");
    assert_eq!(publisher.netx(folder.path(), &["pub", "list.xml", "--to", "police"]).await.status, 0);
    let public = publisher.node.publish("<r>casualty count</r>").await.unwrap().id;
    let private = DocumentId::of(b"<r>casualty</r>");

    assert_eq!(next_document(&mut wanted).await.id, private);
    assert_eq!(next_document(&mut unwanted).await.id, public);
    for (site, count) in [(&police, 2), (&press, 1)] {
        eventually(async || site.node.query("/r", None, 9).await.unwrap().hits.len() == count).await;
        eventually(async || site.node.search("casualty", None, 9).await.unwrap().hits.len() == count).await;
    }
    assert_eq!(police.node.get(private).await.unwrap(), "<r>casualty</r>");
    assert_eq!(press.node.get(private).await.unwrap_err().code(), ErrorCode::UnknownDocument);
}

#[tokio::test]
async fn sub_from_accepts_only_the_named_publisher() {
    let reader = Site::start().await;
    let agency = member(&reader, "agency").await;
    let other = member(&reader, "other").await;
    let netx = async |words: &[&str]| reader.netx(reader.folder.path(), words).await;
    assert_eq!(netx(&["sub", "/r", "--from", "agency", "--name", "n", "--detach"]).await.status, 0);
    assert_eq!(other.node.publish("<r>rumour</r>").await.unwrap().matched, 0);
    agency.node.publish("<r>fact</r>").await.unwrap();
    assert_eq!(netx(&["sub", "--name", "n", "--count", "1"]).await.result(), (0, "<r>fact</r>\n"));
    assert_eq!(objects(&netx(&["subs", "--json"]).await.stdout)[0]["from"], json!([agency.node.id()]));
    netx(&["sub", "/r", "--name", "n"]).await.assert_fails("--replace");
}

#[tokio::test]
async fn a_blocked_publisher_is_dropped_counted_and_hidden() {
    let reader = Site::start().await;
    let spammer = member(&reader, "spammer").await;
    let netx = async |words: &[&str]| reader.netx(reader.folder.path(), words).await;
    let found = async || reader.node.query("/r", None, 9).await.unwrap().hits.len();
    let mut events = reader.node.subscribe("/r").await.unwrap();
    assert_eq!(netx(&["block", "spammer"]).await.status, 0);
    spammer.node.publish("<r>junk</r>").await.unwrap();
    let line = format!("1 from {:.8}, blocked", spammer.node.id());
    eventually(async || netx(&["status"]).await.stdout.contains(&line)).await;
    assert_eq!(found().await, 0);

    assert_eq!(netx(&["unblock", "spammer"]).await.status, 0);
    spammer.node.publish("<r>sorry</r>").await.unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<r>sorry</r>");
    eventually(async || found().await == 2).await;
    netx(&["block", &reader.node.id().to_string()]).await.assert_fails("itself");
}

#[tokio::test]
async fn a_quota_is_named_when_it_is_reached() {
    let mut config = Config::default();
    config.subscriptions_max = 1;
    let site = Site::start_with(config, None).await;
    site.node.subscribe_as("a", "/a").await.unwrap();
    let (status, body) = site.call("PUT /v1/subscriptions/b", json!({ "xpath": "/b" })).await;
    assert_eq!((status, &body["error"]["code"]), (429, &json!("quota_exceeded")));
    assert!(body["error"]["message"].as_str().unwrap().contains("quota of 1 subscriptions"), "{body}");
}
