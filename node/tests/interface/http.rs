//! The HTTP API.

use std::io;

use futures::TryStreamExt;
use netx::{Config, DocumentId, ErrorCode, Server, ServerConfig};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::io::StreamReader;

use crate::support::{Site, answer, eventually, next_document, next_line, objects};

fn refusal((status, body): (u16, Value)) -> String {
    format!(
        "{status} {}: {}",
        body["error"]["code"].as_str().unwrap(),
        body["error"]["message"].as_str().unwrap()
    )
}

#[tokio::test]
async fn a_document_is_published_delivered_found_and_withdrawn() {
    let publisher = Site::start().await;
    let subscriber = publisher.neighbour().await;
    assert_eq!(subscriber.call("PUT /v1/subscriptions/s", json!({ "xpath": "/r" })).await.0, 201);
    assert_eq!(subscriber.call("PUT /v1/subscriptions/s", json!({ "xpath": "/r" })).await.0, 200);
    let mut stream = subscriber.request("GET /v1/subscriptions/s/events").send().await.unwrap();

    let id = DocumentId::of(b"<r/>");
    let (status, receipt) =
        publisher.call("POST /v1/documents?meta.a%20b=c%26d&source=r.xml&ttl=2h", "<r/>").await;
    assert_eq!((status, &receipt["id"], &receipt["matched"]), (201, &json!(id), &json!(1)));
    let mut event = next_line(&mut stream).await;
    let published = event["published"].clone();
    let mut time = |field: &str| event[field].take().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("expires").duration_since(time("published")).as_secs(), 7200);
    let publisher_id = publisher.node.id();
    let meta = json!({ "a b": "c&d" });
    let expected = json!({
        "type": "document", "seq": 1, "id": id, "publisher": publisher_id, "published": null, "late": false,
        "meta": meta, "source": "r.xml", "replaces": [], "expires": null, "xml": "<r/>",
    });
    assert_eq!(event, expected);

    let hit = json!({ "id": id, "publishers": [publisher_id], "published": published, "source": "r.xml", "meta": meta });
    let page = json!({ "hits": [hit], "complete": true });
    eventually(async || subscriber.call("POST /v1/query", json!({ "xpath": "/r" })).await.1 == page).await;
    let fetched = subscriber.request(&format!("GET /v1/documents/{id}")).send().await.unwrap();
    assert!(fetched.headers()["content-security-policy"].to_str().unwrap().contains("sandbox"));
    assert_eq!(fetched.bytes().await.unwrap(), "<r/>");

    assert_eq!(subscriber.call(&format!("DELETE /v1/documents/{id}"), "").await.0, 403);
    assert_eq!(publisher.call(&format!("DELETE /v1/documents/{id}"), "").await.0, 204);
    assert_eq!(
        next_line(&mut stream).await,
        json!({ "type": "withdrawn", "seq": 2, "id": id, "publisher": publisher_id })
    );
}

#[tokio::test]
async fn every_refusal_has_a_code_and_names_its_cause() {
    let mut config = Config::default();
    config.document_bytes_max = 100;
    let site = Site::start_with(config, None).await;
    site.node.subscribe_as("s", "/r").await.unwrap();
    let large = " ".repeat(4 << 20);
    let absent = format!("GET /v1/documents/{}", DocumentId::of(b""));
    for (line, body, code, cause) in [
        ("POST /v1/documents", "<r>", "400 bad_document", "line 1"),
        ("POST /v1/documents", &large, "413 limit_exceeded", "100 bytes"),
        ("POST /v1/documents?to=ash", "<r/>", "404 unknown_node", "\"ash\""),
        ("POST /v1/documents?ttl=soon", "<r/>", "400 bad_request", "\"soon\""),
        ("POST /v1/documents?ttl=1h&ttl=2h", "<r/>", "400 bad_request", "twice"),
        ("POST /v1/documents?replaces=12", "<r/>", "400 bad_request", "64 hexadecimal"),
        ("POST /v1/documents?cc=ash", "<r/>", "400 bad_request", "\"cc\""),
        ("POST /v1/documents/batch", "{\"length\": 4, \"cc\": 1}\n<r/>", "400 bad_request", "`cc`"),
        ("POST /v1/documents/batch", "{\"length\": 4, \"to\": []}\n<r/>", "400 bad_request", "empty"),
        ("POST /v1/documents/batch", "{\"length\": 5}\n<r/>", "400 bad_request", "ends within"),
        ("POST /v1/documents/batch", &"x".repeat(1 << 20), "413 limit_exceeded", "heading"),
        (
            "PATCH /v1/subscriptions",
            r#"{"subscriptions": [{"name": "t", "xpath": "/r", "from": 7}]}"#,
            "400 bad_request",
            "\"from\"",
        ),
        ("GET /v1/documents/..%2Fapi", "", "400 bad_request", "64 hexadecimal"),
        (&absent, "", "404 unknown_document", "no node stores"),
        ("PUT /v1/subscriptions/t", r#"{"xpath": "/r["}"#, "400 bad_filter", "^"),
        ("PUT /v1/subscriptions/t", r#"{"xpath": "/r", "from": 7}"#, "400 bad_request", "\"from\""),
        ("PUT /v1/subscriptions/a%0Ab", r#"{"xpath": "/r"}"#, "400 bad_request", "name"),
        (
            "PUT /v1/subscriptions/s",
            r#"{"xpath": "/q", "replace": false}"#,
            "409 subscription_differs",
            "\"s\"",
        ),
        ("GET /v1/subscriptions/t/events", "", "404 unknown_subscription", "\"t\""),
        ("GET /v1/subscriptions/s/events?after=x", "", "400 bad_request", "after"),
        ("POST /v1/subscriptions/s/ack", r#"{"seq": 9}"#, "400 unknown_event", "9"),
        ("POST /v1/query", "{", "400 bad_request", "line 1"),
        ("POST /v1/query", r#"{"xpath": "/r", "keep": true}"#, "400 bad_request", "\"keep\""),
        ("POST /v1/query?limit=10001", r#"{"xpath": "/r"}"#, "400 bad_request", "10000"),
        ("GET /v1/status?verbose=1", "", "400 bad_request", "verbose"),
        ("DELETE /v1/status", "", "405 method_not_allowed", "DELETE"),
        ("GET /v2/status", "", "404 unknown_route", "/v2/status"),
    ] {
        let refusal = refusal(site.call(line, body).await);
        assert!(refusal.starts_with(code) && refusal[code.len()..].contains(cause), "{line}: {refusal}");
    }
    assert_eq!((site.node.status().documents_stored, site.node.subscriptions().unwrap().len()), (0, 1));
}

#[tokio::test]
async fn only_local_programs_and_the_nodes_own_pages_are_served() {
    let site = Site::start().await;
    let other_node = "0".repeat(64);
    for (name, value, status) in [
        ("Host", "localhost:8080", 200),
        ("Host", "[::1]", 200),
        ("Origin", site.server.url(), 200),
        ("Host", "page.example", 403),
        ("Host", "127.0.0.1.page.example", 403),
        ("Origin", "http://page.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
        ("Sec-Fetch-Site", "cross-site", 403),
        ("Netx-Node", &other_node, 421),
    ] {
        assert_eq!(
            answer(site.request("GET /v1/health").header(name, value)).await.0,
            status,
            "{name}: {value}"
        );
    }

    let mut outward = ServerConfig::default();
    outward.address = Some("192.0.2.1:0".parse().unwrap());
    let error = Server::start(&site.node, outward).await.unwrap_err();
    assert!(error.code() == ErrorCode::BadSetting && error.to_string().contains("needs a token"));
}

#[tokio::test]
async fn a_token_is_required_once_it_is_set_and_outlives_a_restart() {
    let mut site = Site::start_with(Config::default(), Some("sesame")).await;
    site.server.stop().await;
    assert!(!site.folder.path().join("api").exists());
    site.server = Server::start(&site.node, ServerConfig::default()).await.unwrap();
    let status = || site.request("GET /v1/status");
    assert!(refusal(answer(status()).await).starts_with("401 unauthorized"));
    assert_eq!(answer(status().bearer_auth("sesam")).await.0, 401);
    assert_eq!(answer(status().bearer_auth("sesame")).await.1["peers"], 0);
    assert_eq!(site.netx(site.folder.path(), &["status"]).await.status, 0);
}

#[tokio::test]
async fn a_subscription_has_one_consumer_and_any_number_of_watchers() {
    let site = Site::start().await;
    site.node.subscribe_as("s", "/*").await.unwrap();
    let mut consumer = site.request("GET /v1/subscriptions/s/events").send().await.unwrap();
    assert!(refusal(site.call("GET /v1/subscriptions/s/events", "").await).starts_with("409 has_consumer"));
    let mut watcher = site.request("GET /v1/subscriptions/s/events?after=0").send().await.unwrap();
    for xml in ["<one/>", "<two/>"] {
        site.node.publish(xml).await.unwrap();
        assert_eq!(next_line(&mut consumer).await["xml"], xml);
        assert_eq!(next_line(&mut watcher).await["xml"], xml);
    }
    assert_eq!(site.call("POST /v1/subscriptions/s/ack", json!({ "seq": 1 })).await.0, 204);

    drop(consumer);
    let unhandled =
        async || site.call("GET /v1/subscriptions/s/events?follow=false", "").await.1["xml"] == "<two/>";
    eventually(unhandled).await;
    assert_eq!(site.call("DELETE /v1/subscriptions/s", "").await.0, 204);
    assert_eq!(next_line(&mut watcher).await["error"]["code"], "unknown_subscription");
    assert_eq!(watcher.chunk().await.unwrap(), None);
}

#[tokio::test]
async fn a_reader_that_has_stalled_holds_up_nobody_and_misses_nothing() {
    let site = Site::start().await;
    site.node.subscribe_as("s", "/*").await.unwrap();
    let stalled = site.request("GET /v1/subscriptions/s/events?after=0").send().await.unwrap();
    let mut events = site.node.events("s").await.unwrap();
    // More than the socket's buffers hold.
    for seq in 1..=12 {
        site.node.publish(format!("<r>{seq}<!--{}--></r>", "x".repeat(1 << 20))).await.unwrap();
        assert_eq!(next_document(&mut events).await.seq, seq);
    }
    let mut lines =
        BufReader::new(StreamReader::new(stalled.bytes_stream().map_err(io::Error::other))).lines();
    let mut seqs = Vec::new();
    while seqs.len() < 12 {
        seqs.extend(objects(&lines.next_line().await.unwrap().unwrap())[0]["seq"].as_u64());
    }
    assert_eq!(seqs, Vec::from_iter(1..=12));
}

#[tokio::test]
async fn server_sent_events_resume_after_the_last_event_id() {
    let site = Site::start().await;
    site.node.subscribe_as("s", "/*").await.unwrap();
    site.node.publish_all(vec!["<one/>".into(), "<two>\n\nid: 9</two>".into()]).await.unwrap();
    eventually(async || site.node.subscription("s").unwrap().last_seq == 2).await;
    let request = site.request("GET /v1/subscriptions/s/events?after=0&follow=false");
    let reply =
        request.header("Accept", "text/event-stream").header("Last-Event-ID", "1").send().await.unwrap();
    assert_eq!(reply.headers()["content-type"], "text/event-stream");
    let text = reply.text().await.unwrap();
    let data = text.strip_prefix("id: 2\ndata: ").and_then(|rest| rest.strip_suffix("\n\n")).unwrap();
    assert_eq!(objects(data)[0]["xml"], "<two>\n\nid: 9</two>");
}

#[tokio::test]
async fn an_unnamed_subscription_is_kept_alive_and_ends_with_its_connection() {
    let site = Site::start().await;
    let mut stream = site.request("POST /v1/subscriptions").body(r#"{"xpath": "/r"}"#).send().await.unwrap();
    assert_eq!(site.call("GET /v1/subscriptions", "").await.1["subscriptions"][0]["in_force"], true);
    assert_eq!(next_line(&mut stream).await, json!({ "type": "keepalive" }));
    drop(stream);
    eventually(async || site.node.subscriptions().unwrap().is_empty()).await;
}

#[tokio::test]
async fn a_query_pages_through_every_hit_once() {
    let site = Site::start().await;
    let receipts =
        site.node.publish_all((0..5).map(|n| format!("<r>{n}</r>").into()).collect()).await.unwrap();
    let mut due: Vec<_> = receipts.into_iter().map(|receipt| receipt.unwrap().id).collect();
    due.sort();
    eventually(async || site.node.query("/r", None, 5).await.unwrap().hits.len() == 5).await;

    let mut found = Vec::new();
    let mut line = String::from("POST /v1/query?limit=2");
    loop {
        let page: netx::Page =
            serde_json::from_value(site.call(&line, json!({ "xpath": "/r" })).await.1).unwrap();
        assert!(page.hits.len() <= 2);
        found.extend(page.hits.iter().map(|hit| hit.id));
        let Some(next) = page.next else { break };
        line = format!("POST /v1/query?limit=2&after={next}");
    }
    assert_eq!(found, due);
}

#[tokio::test]
async fn a_last_event_id_from_other_events_skips_none_of_these() {
    let site = Site::start().await;
    let publish = async |count: u64, last_seq: u64| {
        site.node.subscribe_as("s", "/*").await.unwrap();
        site.node.publish_all((0..count).map(|n| format!("<r>{n}</r>").into()).collect()).await.unwrap();
        eventually(async || site.node.subscription("s").unwrap().last_seq == last_seq).await;
    };
    let read_after = async |id: &str| {
        let request = site.request("GET /v1/subscriptions/s/events?follow=false").header("Last-Event-ID", id);
        let events = objects(&request.send().await.unwrap().text().await.unwrap());
        Vec::from_iter(events.iter().map(|it| format!("{} {}", it["type"].as_str().unwrap(), it["seq"])))
    };
    publish(2, 2).await;
    site.node.unsubscribe("s").await.unwrap();
    publish(3, 5).await;
    let all = ["document 3", "document 4", "document 5"];
    assert_eq!(read_after("0").await, all);
    assert_eq!(read_after("2").await, all);
    assert_eq!(read_after("1").await, [&["gap 2"], &all[..]].concat());
    assert_eq!(read_after("9").await, [&["gap 0"], &all[..]].concat());
    assert_eq!(site.node.subscription("s").unwrap().acknowledged, 2);
}

#[tokio::test]
async fn an_incomplete_answer_names_the_members_that_it_lacks() {
    let site = Site::start().await;
    let mut config = netx::Config::default();
    config.join = Some(site.node.invite().unwrap().ticket);
    config.label = Some("met".into());
    let publisher = Site::start_with(config, None).await;
    let id = publisher.node.publish("<alert>ash</alert>").await.unwrap().id;
    let lacks = json!([{ "id": publisher.node.id(), "label": "met", "verified": false }]);
    publisher.node.stop().await;

    let filter = json!({ "xpath": "/alert" });
    let incomplete = (200, json!({ "hits": [], "complete": false, "lacks": lacks }));
    assert_eq!(site.call("POST /v1/query", &filter).await, incomplete);
    assert_eq!(site.call("GET /v1/search?q=ash", "").await, incomplete);
    let (status, refusal) = site.call(&format!("GET /v1/documents/{id}"), "").await;
    assert_eq!((status, &refusal["error"]["lacks"]), (503, &lacks));
    let since = json!({ "xpath": "/alert", "since": "all" });
    assert_eq!(site.call("PUT /v1/subscriptions/s", &since).await.1["lacks"], lacks);
    let mut stream = site.request("POST /v1/subscriptions").json(&since).send().await.unwrap();
    assert_eq!(next_line(&mut stream).await, json!({ "type": "incomplete", "lacks": lacks }));
}
