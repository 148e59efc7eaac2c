//! Who may do what over HTTP, and how much of it.

use std::time::Duration;

use netx::{Config, DocumentId};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::{Site, answer, eventually, folder_with, next_line, soon};

const APP: &str = "https://app.example";

async fn guarded() -> Site {
    Site::start_with(Config::default(), Some("sesame")).await
}

async fn connect(site: &Site) -> TcpStream {
    TcpStream::connect(site.server.url().strip_prefix("http://").unwrap()).await.unwrap()
}

#[tokio::test]
async fn a_read_only_token_reads_and_changes_nothing() {
    let site =
        guarded().await.offering(|http| http.read_tokens = Some(vec!["a".into(), "peek".into()])).await;
    let site = site.offering(|_| {}).await;
    site.node.subscribe_as("s", "/r").await.unwrap();
    site.node.publish("<r>flood</r>").await.unwrap();
    let document = format!("/v1/documents/{}", DocumentId::of(b"<r>flood</r>"));
    let peek = |line: &str| site.request(line).bearer_auth("peek");

    let mut watcher = peek("GET /v1/subscriptions/s/events?after=0").send().await.unwrap();
    assert_eq!(next_line(&mut watcher).await["seq"], 1);
    assert_eq!(answer(peek("POST /v1/query").json(&json!({ "xpath": "/r" }))).await.0, 200);
    let trace = format!("{document}/trace");
    for path in
        [&document, &trace, "/v1/search?q=flood", "/v1/subscriptions", "/v1/subscriptions/s", "/v1/status"]
    {
        assert_eq!(peek(&format!("GET {path}")).send().await.unwrap().status(), 200, "{path}");
    }
    assert_eq!(answer(peek("HEAD /v1/health")).await.0, 200);

    let filter = r#"{"xpath": "/q"}"#;
    let large = format!("<r>{}</r>", " ".repeat(4 << 20));
    for (line, body) in [
        ("POST /v1/documents", large.as_str()),
        ("POST /v1/documents/batch", "{\"length\": 4}\n<r/>"),
        (&format!("DELETE {document}"), ""),
        ("POST /v1/subscriptions", filter),
        ("PATCH /v1/subscriptions", r#"{"subscriptions": []}"#),
        ("PUT /v1/subscriptions/s", filter),
        ("DELETE /v1/subscriptions/s", ""),
        ("GET /v1/subscriptions/s/events", ""),
        ("GET /v1/subscriptions/s/events?follow=false", ""),
        ("POST /v1/subscriptions/s/ack", r#"{"seq": 1}"#),
        ("POST /v1/invite", ""),
        ("GET /v1/not-yet-a-route", ""),
    ] {
        let (status, reply) = answer(peek(line).body(body.to_owned())).await;
        assert_eq!((status, &reply["error"]["code"]), (403, &json!("not_permitted")), "{line}");
    }
    assert_eq!(
        (site.node.status().documents_stored, site.node.subscription("s").unwrap().acknowledged),
        (1, 0)
    );
    let folder = folder_with(&[("r.xml", "<r/>")]);
    site.netx(folder.path(), &["pub", "r.xml", "--token", "peek"]).await.assert_fails("read-only");

    let site = site.offering(|http| http.read_tokens = Some(vec![String::new()])).await;
    assert_eq!(answer(site.request("GET /v1/status").bearer_auth("peek")).await.0, 401);
}

#[tokio::test]
async fn settings_that_would_not_protect_are_refused() {
    let site = guarded().await;
    let one = |text: &str| Some(vec![text.to_owned()]);
    assert!(site.refusing(|http| http.read_tokens = one("sesame")).await.contains("must differ"));
    assert!(site.refusing(|http| http.read_tokens = one("a b")).await.contains("no spaces"));
    assert!(site.refusing(|http| http.allow_origins = one("*")).await.contains("wildcard"));
    assert!(site.refusing(|http| http.allow_hosts = one("node.example:80")).await.contains("no port"));
    assert!(site.refusing(|http| http.connections_max = 0).await.contains("at least 1"));
}

#[tokio::test]
async fn the_pages_of_an_allowed_origin_are_served_and_no_others() {
    let site = guarded().await.offering(|http| http.allow_origins = Some(vec![format!("{APP}/")])).await;
    let from = |origin: &str, line: &str| {
        site.request(line).header("Origin", origin).header("Sec-Fetch-Site", "cross-site")
    };
    let preflight = |origin| {
        from(origin, "OPTIONS /v1/subscriptions/s")
            .header("Access-Control-Request-Method", "PUT")
            .header("Access-Control-Request-Headers", "authorization,content-type")
    };
    let consent = preflight(APP).send().await.unwrap();
    assert_eq!(consent.status(), 204);
    assert_eq!(
        ["origin", "methods", "headers"]
            .map(|what| &consent.headers()[format!("access-control-allow-{what}")]),
        [APP, "PUT", "authorization,content-type"]
    );
    for (token, status) in [("sesame", 201), ("guess", 401)] {
        let request = from(APP, "PUT /v1/subscriptions/s").bearer_auth(token).body(r#"{"xpath": "/r"}"#);
        let reply = request.send().await.unwrap();
        assert_eq!(reply.status(), status);
        assert_eq!(
            ["access-control-allow-origin", "vary"].map(|name| &reply.headers()[name]),
            [APP, "Origin"]
        );
    }
    for origin in
        ["http://app.example", "https://app.example:8443", "https://app.example.page.example", "null"]
    {
        for request in [preflight(origin), from(origin, "GET /v1/status").bearer_auth("sesame")] {
            let reply = request.send().await.unwrap();
            assert!(reply.status() == 403 && !reply.headers().contains_key("access-control-allow-origin"));
        }
    }

    let status = async |site: &Site| {
        let request = site.request("GET /v1/status").bearer_auth("sesame");
        answer(request.header("Origin", APP).header("Host", "node.example")).await.0
    };
    assert_eq!(status(&site).await, 403);
    let site = site.offering(|http| http.allow_hosts = Some(vec!["node.example".into()])).await;
    assert_eq!(status(&site).await, 200);
}

#[tokio::test]
async fn connections_are_limited_and_strangers_cannot_use_them_up() {
    let site = guarded().await.offering(|http| http.connections_max = 2).await;
    site.node.subscribe_as("s", "/r").await.unwrap();
    let watch = || site.request("GET /v1/subscriptions/s/events?after=0").bearer_auth("sesame");
    let mut first = watch().send().await.unwrap();

    let mut strangers = Vec::new();
    for _ in 0..100 {
        strangers.push(connect(&site).await);
    }
    let second = watch().send().await.unwrap();
    assert_eq!(second.status(), 200);
    // Sooner than its own silence would have closed it.
    let oldest = timeout(Duration::from_secs(15), strangers[0].read(&mut [0])).await;
    assert_eq!(oldest.unwrap().unwrap(), 0);
    let (status, reply) = answer(watch()).await;
    assert!(status == 503 && reply["error"]["message"].as_str().unwrap().contains("limit of 2 "), "{reply}");

    site.node.publish("<r/>").await.unwrap();
    assert_eq!(next_line(&mut first).await["seq"], 1);
    drop(second);
    eventually(async || watch().send().await.unwrap().status() == 200).await;
}

#[tokio::test]
async fn oversized_headers_and_bodies_are_refused_before_they_end() {
    let site = Site::start().await;
    for (headers, status) in [
        (format!("Name: {}", "x".repeat(129 << 10)), b"HTTP/1.1 431"),
        ("Name: x\r\n".repeat(101), b"HTTP/1.1 431"),
        ("Content-Length: 9000000\r\n\r\n".into(), b"HTTP/1.1 413"),
    ] {
        let mut stream = connect(&site).await;
        let mut reply = [0; 12];
        let request = format!("POST /v1/query HTTP/1.1\r\nHost: localhost\r\n{headers}");
        // The node may close before the last of it is sent.
        let _ = stream.write_all(request.as_bytes()).await;
        soon(stream.read_exact(&mut reply)).await.unwrap();
        assert_eq!(&reply, status);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs root, to act as another user"]
async fn another_user_of_the_machine_needs_a_token() {
    const NOBODY: u32 = 65534;
    let site = Site::start().await.offering(|http| http.read_tokens = Some(vec!["peek".into()])).await;
    let as_nobody = async |line: &str, token: &str| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        std::os::unix::fs::fchown(&socket, Some(NOBODY), None).unwrap();
        let address = site.server.url().strip_prefix("http://").unwrap().parse().unwrap();
        let mut stream = socket.connect(address).await.unwrap();
        let authorization =
            if token.is_empty() { String::new() } else { format!("Authorization: Bearer {token}\r\n") };
        let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\n{authorization}\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut status_line = [0; 12];
        stream.read_exact(&mut status_line).await.unwrap();
        String::from_utf8_lossy(&status_line[9..]).into_owned()
    };
    for line in ["POST /v1/backup", "POST /v1/documents", "POST /v1/query", "GET /v1/status"] {
        assert_eq!(as_nobody(line, "").await, "401", "{line}");
    }
    assert_eq!(as_nobody("GET /v1/status", "peek").await, "200");
    assert_eq!(as_nobody("POST /v1/backup", "peek").await, "403");
    let made = std::fs::read_to_string(site.folder.path().join("api.token")).unwrap();
    assert_eq!(as_nobody("POST /v1/backup", &made).await, "200");
    assert_eq!(site.call("POST /v1/invite", "").await.0, 200);
}

#[tokio::test]
async fn the_token_that_a_node_makes_lasts_until_it_is_given_one() {
    let site = Site::start().await;
    let made = |site: &Site| std::fs::read_to_string(site.folder.path().join("api.token")).unwrap();
    let first = made(&site);
    let site = site.offering(|_| {}).await;
    assert_eq!((first.len(), &first), (64, &made(&site)));
    let site = site.offering(|http| http.token = Some("sesame".into())).await;
    assert_eq!(answer(site.request("GET /v1/status").bearer_auth(first)).await.0, 401);
    assert_eq!(answer(site.request("GET /v1/status")).await.0, 401);
}
