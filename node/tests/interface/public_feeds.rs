//! A subscription as an Atom feed.

use netx::{Config, Publication, Subscription};
use reqwest::Response;

use crate::support::{Site, eventually, next_document};

const ALERT: &str = "<?xml version='1.0'?>\r\n<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'><info><headline>Wind &amp; &lt;rain></headline></info></alert>";

async fn hub() -> Site {
    let hub = Site::start_with(Config::default(), Some("sesame")).await;
    hub.node.subscribe_as("open", Subscription::new("/*").public(true)).await.unwrap();
    hub.node.subscribe_as("closed", "/*").await.unwrap();
    hub
}

async fn publish(hub: &Site, publications: Vec<Publication>) {
    let due = hub.node.subscription("open").unwrap().last_seq + publications.len() as u64;
    hub.node.publish_all(publications).await.unwrap();
    eventually(async || hub.node.subscription("open").unwrap().last_seq == due).await;
}

async fn get(hub: &Site, path: &str) -> Response {
    hub.request(&format!("GET /v1/{path}")).send().await.unwrap()
}

#[tokio::test]
async fn a_stranger_reads_a_public_feed_with_its_public_documents_and_nothing_else() {
    let hub = hub().await;
    publish(&hub, vec![ALERT.into(), Publication::new("<secret/>").only_to(hub.node.id())]).await;
    let feed = get(&hub, "subscriptions/open/feed").await;
    assert_eq!(feed.headers()["content-type"], "application/atom+xml");
    let tag = feed.headers()["etag"].clone();
    let text = feed.text().await.unwrap();
    assert!(text.contains("<title>Wind &amp; &lt;rain&gt;</title>") && !text.contains("secret"), "{text}");
    let document = get(&hub, "subscriptions/open/feed/1").await;
    assert_eq!(document.headers()["content-type"], "application/cap+xml");
    assert_eq!(document.text().await.unwrap(), ALERT);

    assert_eq!(get(&hub, "subscriptions/open/feed/2").await.status(), 404);
    let by_id = format!("documents/{}", netx::DocumentId::of(ALERT.as_bytes()));
    for path in [
        "subscriptions/closed/feed",
        "subscriptions/closed/feed/1",
        "subscriptions/none/feed",
        "subscriptions/open",
        "status",
        &by_id,
    ] {
        assert_eq!(get(&hub, path).await.status(), 401, "{path}");
    }
    let again = async || {
        hub.request("GET /v1/subscriptions/open/feed")
            .header("if-none-match", &tag)
            .send()
            .await
            .unwrap()
            .status()
    };
    assert_eq!(again().await, 304);
    publish(&hub, vec!["<more/>".into()]).await;
    assert_eq!(again().await, 200);
}

#[tokio::test]
async fn another_overlay_follows_it_through_its_pages() {
    let hub = hub().await;
    let documents = Vec::from_iter((0..130).map(|number| format!("<n>{number}</n>")));
    publish(&hub, documents.iter().cloned().map(Into::into).collect()).await;
    let follower = Site::start().await;
    let mut events = follower.node.subscribe("/*").await.unwrap();
    let url = format!("{}/v1/subscriptions/open/feed", hub.server.url());
    let poll =
        async || follower.netx(follower.folder.path(), &["pub", "--feed", &url, "--follow", "--once"]).await;
    assert_eq!(poll().await.status, 0);
    for xml in documents {
        assert_eq!(next_document(&mut events).await.xml, xml);
    }
    assert_eq!(poll().await.result(), (0, ""));
}
