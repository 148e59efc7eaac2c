//! Publishing as log shippers send.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use netx::Config;
use serde_json::json;

use crate::support::{Site, next_document, objects};

async fn post_gzip(site: &Site, path: &str, body: &[u8]) -> (u16, String) {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(body).unwrap();
    let request = site.request(&format!("POST /v1/{path}")).header("content-encoding", "gzip");
    let reply = request.body(gzip.finish().unwrap()).send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

#[tokio::test]
async fn xml_is_taken_from_a_field_of_compressed_json_records() {
    let site = Site::start().await;
    let mut events = site.node.subscribe("/*").await.unwrap();
    let lines =
        format!("{}\n{}\n", json!({ "event": { "original": "<a>é</a>" } }), json!({ "message": "no XML" }));
    let (status, reply) = post_gzip(&site, "documents/batch?field=event.original", lines.as_bytes()).await;
    let results = objects(&reply);
    assert!(
        status == 200 && results[0]["id"].is_string() && results[1]["error"]["code"] == "bad_document",
        "{reply}"
    );
    let array = json!([{ "xml": "<?xml version='1.0' encoding='UTF-16'?><b/>" }]);
    assert_eq!(site.call("POST /v1/documents/batch?field=xml", &array).await.0, 200);
    assert_eq!(
        [next_document(&mut events).await.xml, next_document(&mut events).await.xml],
        ["<a>é</a>", "<b/>"]
    );
    // A shipper reads only the status, and must notice that it names the wrong field.
    assert_eq!(site.call("POST /v1/documents/batch?field=text", &array).await.0, 400);
}

#[tokio::test]
async fn the_limit_on_a_document_counts_after_decompressing() {
    let mut config = Config::default();
    config.document_bytes_max = 10_000;
    let site = Site::start_with(config, None).await;
    assert_eq!(post_gzip(&site, "documents", b"<a/>").await.0, 201);
    assert_eq!(
        post_gzip(&site, "documents", format!("<a>{}</a>", " ".repeat(20_000)).as_bytes()).await.0,
        413
    );
}
