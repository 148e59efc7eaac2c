//! `sub --exec`, `--save`, `--select` and `--webhook`, and setting events aside.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{http::StatusCode, response::IntoResponse};
use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use netx::{Config, DocumentId, Node, Publication};
use serde_json::json;
use sha2::Sha256;

use crate::{
    stub::{Heard, Stub},
    support::{Site, eventually, folder_with, objects},
};

#[cfg(unix)]
#[tokio::test]
async fn a_command_gets_documents_as_data_and_one_that_keeps_failing_is_set_aside() {
    let site = Site::start().await;
    let folder = folder_with(&[]);
    let netx =
        async |words: &[&str]| site.netx(folder.path(), &[&["sub", "--name", "n"], words].concat()).await;
    site.node.subscribe_as("n", "/*").await.unwrap();
    let hostile = "$(touch owned) `touch owned` '; touch owned";
    let first = Publication::new(format!("<a>{hostile}</a>")).source(format!("{hostile}\0")).meta("k", "v");
    site.node.publish_all(vec![first, "<poison/>".into(), "<b/>".into()]).await.unwrap();

    netx(&["--exec", "no-such-command"]).await.assert_fails("stays unhandled");
    let script = r#"echo "$NETX_EVENT_SEQ $NETX_EVENT_META $NETX_EVENT_SOURCE" >> seen; grep -v poison"#;
    let ran = netx(&["--exec", script, "--attempts", "2", "--count", "3"]).await;
    ran.assert_fails("event 2 is set aside");
    assert_eq!(ran.stdout, format!("<a>{hostile}</a>\n<b/>\n"));
    let seen = format!("1 {{\"k\":\"v\"}} {hostile}\\u{{0}}\n2 {{}} \n2 {{}} \n3 {{}} \n");
    assert_eq!(fs::read_to_string(folder.path().join("seen")).unwrap(), seen);
    assert!(!folder.path().join("owned").exists());
    assert!(site.netx(folder.path(), &["subs"]).await.stdout.contains("0 unhandled, 1 SET ASIDE"));

    netx(&["--aside", "--exec", "exit 7", "--attempts", "1"]).await.assert_fails("set aside");
    let again = objects(&netx(&["--aside", "--json"]).await.stdout).remove(0);
    assert_eq!([&again["xml"], &again["failure"]], ["<poison/>", "the command ended with exit status: 7"]);
    assert_eq!(site.node.status().aside, 0);
}

#[tokio::test]
async fn save_keeps_the_exact_bytes_and_select_prints_parts() {
    let site = Site::start().await;
    let folder = folder_with(&[("taken", "")]);
    let netx =
        async |words: &[&str]| site.netx(folder.path(), &[&["sub", "--count", "1"], words].concat()).await;
    let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><r xmlns='u' k='1'><t>Ren\xe9e</t></r>";
    site.node.subscribe_as("n", "/*").await.unwrap();
    site.node.publish(Publication::new(&latin[..]).source("../../up.xml")).await.unwrap();

    netx(&["--name", "n", "--save", "taken"]).await.assert_fails("taken");
    let path = format!("saved/{}.xml", DocumentId::of(latin));
    assert_eq!(netx(&["--name", "n", "--save", "saved"]).await.result(), (0, &format!("{path}\n")[..]));
    assert_eq!(fs::read(folder.path().join(path)).unwrap(), latin);
    assert_eq!(fs::read_dir(folder.path().join("saved")).unwrap().count(), 1);

    let selecting = ["/*", "--since", "all", "--ns", "p=u", "--select", "//p:t", "--select", "/r/@k"];
    assert_eq!(netx(&selecting).await.result(), (0, "Renée\n1\n"));
    let event = objects(&netx(&[&selecting[..], &["--json"]].concat()).await.stdout).remove(0);
    assert_eq!((&event["selected"], event.get("xml")), (&json!(["Renée", "1"]), None));
    netx(&["/*", "--select", "//t["]).await.assert_fails("in --select");
}

fn signed_xml(Heard { headers, body, .. }: &Heard, secret: &str) -> String {
    let header = |name: &str| headers[name].to_str().unwrap();
    let key = BASE64.decode(secret.trim().strip_prefix("whsec_").unwrap().as_bytes()).unwrap();
    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(signed).finalize().into_bytes();
    assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64.encode(&mac)));
    objects(body)[0]["xml"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_webhook_waits_out_an_outage_and_a_restart_and_sets_poison_aside() {
    let site = Site::start().await;
    let mut stub = Stub::new();
    let is_mended = Arc::new(AtomicBool::new(false));
    let words = ["sub", "/*", "--name", "n", "--webhook", &stub.url, "--attempts", "2"];
    let secret = site.netx(site.folder.path(), &words).await.stdout;
    site.netx(site.folder.path(), &["sub", "--name", "n"]).await.assert_fails("go to a webhook");
    site.node.publish_all(["<a/>", "<poison/>", "<b/>"].map(Into::into).into()).await.unwrap();
    eventually(async || site.node.subscription("n").unwrap().webhook.unwrap().failure.is_some()).await;
    assert!(!site.netx(site.folder.path(), &["subs", "--json"]).await.stdout.contains("secret-path"));

    let Site { server, node, folder } = site;
    server.stop().await;
    node.stop().await;
    let mended = is_mended.clone();
    stub.serve(move |request| {
        let fails = request.body.contains("poison") && !mended.load(Ordering::Relaxed);
        if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::NO_CONTENT }.into_response()
    });
    let mut reopened = None;
    eventually(async || {
        reopened = Node::open(&folder, Config::default()).await.ok();
        reopened.is_some()
    })
    .await;
    let node = reopened.unwrap();
    eventually(async || node.subscription("n").unwrap().acknowledged == 3).await;
    assert_eq!(node.aside_after("n", 0).unwrap().unwrap().failure, "it answered 500 Internal Server Error");

    is_mended.store(true, Ordering::Relaxed);
    assert_eq!(node.set_webhook("n", &stub.url[..]).await.unwrap(), secret.trim());
    eventually(async || node.status().aside == 0).await;
    let heard = stub.heard();
    let posted = Vec::from_iter(heard.iter().map(|request| signed_xml(request, &secret)));
    assert_eq!(posted, ["<a/>", "<poison/>", "<poison/>", "<b/>", "<poison/>"]);
    assert_eq!(heard[1].headers["webhook-id"], heard[4].headers["webhook-id"]);

    node.unsubscribe("n").await.unwrap();
    node.subscribe_as("n", "/*").await.unwrap();
    assert_eq!(node.subscription("n").unwrap().webhook, None);
}

#[tokio::test]
async fn bad_webhooks_and_unknown_events_are_refused() {
    let site = Site::start().await;
    site.node.subscribe_as("n", "/*").await.unwrap();
    for (line, body, status) in [
        ("PUT /v1/subscriptions/n/webhook", json!({ "url": "file:///tmp/x" }), 400),
        ("PUT /v1/subscriptions/n/webhook", json!({ "url": Stub::new().url, "secret": "hunter2" }), 400),
        ("PUT /v1/subscriptions/m/webhook", json!({ "url": Stub::new().url }), 404),
        ("PUT /v1/subscriptions/n/aside/1", json!({ "failure": "" }), 400),
    ] {
        let (found, reply) = site.call(line, body).await;
        assert!(found == status && !reply.to_string().contains("hunter2"), "{line}: {reply}");
    }
    assert_eq!(site.node.subscription("n").unwrap().webhook, None);
}

#[tokio::test]
async fn an_overloaded_webhook_costs_no_attempt_and_one_that_is_gone_gets_no_more() {
    let site = Site::start().await;
    let mut stub = Stub::new();
    let statuses = Arc::new(parking_lot::Mutex::new([429, 503, 204, 410, 204].into_iter()));
    stub.serve(move |_| StatusCode::from_u16(statuses.lock().next().unwrap()).unwrap().into_response());
    let words = ["sub", "/*", "--name", "n", "--webhook", &stub.url, "--attempts", "1"];
    assert_eq!(site.netx(site.folder.path(), &words).await.status, 0);
    site.node.publish_all(vec!["<a/>".into(), "<b/>".into()]).await.unwrap();

    let failure = || site.node.subscription("n").unwrap().webhook.unwrap().failure.unwrap_or_default();
    eventually(async || failure().contains("410")).await;
    assert_eq!((site.node.subscription("n").unwrap().acknowledged, site.node.status().aside), (1, 0));
    assert!(stub.heard()[0].headers["user-agent"].as_bytes().starts_with(b"netx/"));
    site.node.set_webhook("n", &stub.url[..]).await.unwrap();
    eventually(async || site.node.subscription("n").unwrap().acknowledged == 2).await;
}
