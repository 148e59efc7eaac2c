//! Metrics, the OpenAPI document, explanations, and what the binary says about itself.

use serde_json::{Value, json};

use crate::support::{Site, answer, command, eventually, folder_with, run};

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => fields
            .get("$ref")
            .and_then(Value::as_str)
            .into_iter()
            .chain(fields.values().flat_map(references))
            .collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_openapi_document_is_whole_and_its_parameters_are_taken() {
    let site = Site::start().await;
    let (_, document) = site.call("GET /v1/openapi.json", "").await;
    assert!(references(&document).iter().all(|target| document.pointer(&target[1..]).is_some()));
    let described =
        Vec::from_iter(document["components"]["schemas"]["Status"]["properties"].as_object().unwrap().keys());
    assert_eq!(
        described,
        Vec::from_iter(site.call("GET /v1/status", "").await.1.as_object().unwrap().keys())
    );

    let manual = include_str!("../../../docs/http.md");
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let line = format!("{} {path}", method.to_uppercase());
            assert!(manual.contains(&format!("`{line}")), "the manual lacks {line}");
            let parameters =
                operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "query");
            // It excludes `split`.
            let parameters = parameters.filter(|it| it["name"] != "field");
            let query = Vec::from_iter(parameters.map(|it| {
                match (it["name"].as_str().unwrap(), &it["schema"]["type"]) {
                    ("replaces" | "to", _) => format!("{}={}", it["name"].as_str().unwrap(), site.node.id()),
                    ("tree", _) => "tree=star".into(),
                    (name, kind) if kind == "object" => format!("{name}.k=v"),
                    (name, kind) if kind == "boolean" => format!("{name}=false"),
                    (name, kind) => format!("{name}={}", if kind == "integer" { "1" } else { "1h" }),
                }
            }));
            if !query.is_empty() {
                let reply = site
                    .request(&format!("{line}?{}", query.join("&")))
                    .send()
                    .await
                    .unwrap()
                    .text()
                    .await
                    .unwrap();
                assert!(!reply.contains("unknown field") && !reply.contains("parameter"), "{line}: {reply}");
            }
        }
    }
}

#[tokio::test]
async fn metrics_need_a_token_and_the_console_does_not() {
    let site = Site::start()
        .await
        .offering(|http| (http.token, http.read_tokens) = (Some("a".into()), Some(vec!["b".into()])))
        .await;
    site.node.publish("<r/>").await.unwrap();
    let metrics = site.request("GET /metrics").bearer_auth("b").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("# TYPE netx_documents_stored gauge\nnetx_documents_stored 1\n"), "{metrics}");
    assert_eq!(answer(site.request("GET /metrics")).await.0, 401);
    for line in ["POST /v1/backup", "POST /v1/stop"] {
        assert_eq!(answer(site.request(line).bearer_auth("b")).await.0, 403);
    }
    for (path, status) in [("/", 200), ("/console/main.js", 200), ("/console/..%2Fidentity", 404)] {
        assert_eq!(site.request(&format!("GET {path}")).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn metrics_say_who_is_behind_in_a_bounded_number_of_series() {
    let site = Site::start().await;
    let idle = (0..150).map(|number| (format!("idle {number}"), "/none".into()));
    site.node.subscribe_all(idle.chain([("a \"b\"".into(), "/r".into())]).collect()).await.unwrap();
    site.node.publish_all(vec!["<r/>".into(); 3]).await.unwrap();
    site.node.collection_add("books", &[], ["<a/>", "<b/>"]).await.unwrap();
    eventually(async || site.node.status().unhandled == 3).await;
    let metrics = site.request("GET /metrics").send().await.unwrap().text().await.unwrap();
    for line in [
        r#"netx_subscription_unhandled_events{subscription="a \"b\""} 3"#,
        r#"netx_collection_records{collection="books"} 2"#,
        "netx_publish_seconds_count 3",
        "netx_delivery_seconds_count 3",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
    assert_eq!(metrics.matches("\nnetx_subscription_unhandled_events{").count(), 100);
    assert!(
        site.node.status().lags[0].oldest_unhandled.is_some()
            && !metrics.contains("netx_flush_seconds_count 0")
    );
    let rules = include_str!("../../../packaging/netx.rules.yml");
    let names =
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("netx_"));
    for name in names.filter(|&name| name != "netx_source_failing") {
        assert!(metrics.contains(&format!("\n{name}")), "an alert rule reads {name}");
    }

    let (_, page) = site.call("GET /v1/subscriptions?q=e 14&after=idle 14&limit=2", "").await;
    assert_eq!(
        (&page["total"], &page["subscriptions"][0]["name"], &page["next"]),
        (&json!(11), &json!("idle 140"), &json!("idle 141"))
    );
}

#[tokio::test]
async fn the_start_of_an_id_will_do_if_it_is_one_documents_or_one_nodes() {
    let site = Site::start().await;
    let other = site.neighbour().await;
    let mut by_start = std::collections::HashMap::new();
    let start = |xml: &str, digits| format!("{:.digits$}", netx::DocumentId::of(xml.as_bytes()));
    let mut all = (0..).map(|number| format!("<n>{number}</n>"));
    let pair = all.find_map(|xml| Some([by_start.insert(start(&xml, 4), xml.clone())?, xml])).unwrap();
    site.node.publish_all(pair.iter().cloned().map(Into::into).collect()).await.unwrap();
    let here = site.folder.path();
    assert_eq!(other.netx(here, &["get", &start(&pair[0], 8)]).await.result(), (0, &pair[0][..]));
    other.netx(here, &["get", &start(&pair[0], 4)]).await.assert_fails("several");
    other.netx(here, &["get", &start("<none/>", 8)]).await.assert_fails("no stored document");
    assert_eq!(site.netx(here, &["rm", &start(&pair[1], 8)]).await.status, 0);

    let [own, theirs] = [&site, &other].map(|it| format!("{:.6}", it.node.id()));
    assert_eq!(site.netx(here, &["query", "/n", "--from", &own, "--count"]).await.result(), (0, "1\n"));
    assert_eq!(site.netx(here, &["query", "/n", "--from", &theirs, "--count"]).await.result(), (0, "0\n"));
    assert_eq!(site.netx(here, &["block", &theirs]).await.status, 0);
    assert_eq!(site.node.status().senders[0].id, other.node.id());
}

#[tokio::test]
async fn a_miss_is_explained_whatever_encoding_the_pasted_text_declares() {
    let site = Site::start().await;
    let trial =
        json!({ "xpath": "/r[a = 'e']", "xml": "<?xml version='1.0' encoding='UTF-16'?><r><a>é</a></r>" });
    let (_, explained) = site.call("POST /v1/explain", trial).await;
    assert!(explained["matches"] == false && explained["reasons"].to_string().contains("é"), "{explained}");
}

#[test]
fn completions_and_man_pages_know_the_options() {
    let folder = folder_with(&[]);
    assert!(run(command(folder.path(), &["completions", "bash"]), b"").stdout.contains("--outbound-only"));
    assert_eq!(run(command(folder.path(), &["man", "man1"]), b"").status, 0);
    assert!(std::fs::read_to_string(folder.path().join("man1/netx-sub.1")).unwrap().contains("\\-\\-exec"));
}

#[test]
fn every_setting_of_a_node_has_a_variable() {
    let help = run(command(folder_with(&[]).path(), &["node", "-h"]), b"").stdout;
    let options = help
        .split("\n      --")
        .skip(1)
        .filter_map(|rest| Some((rest.split([' ', '[', '\n']).next()?, rest)));
    let without = options
        .filter(|(name, rest)| !rest.contains(&format!("NETX_{}", name.to_uppercase().replace('-', "_"))));
    assert_eq!(Vec::from_iter(without.map(|(name, _)| name)), ["detach", "url", "json"]);
}
