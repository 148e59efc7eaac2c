//! Metrics, the OpenAPI document, explanations, and what the binary says about itself.

use serde_json::{Value, json};

use crate::support::{Site, answer, command, folder_with, run};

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
