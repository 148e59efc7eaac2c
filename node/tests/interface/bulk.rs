//! Publishing and subscribing many at a time.

use std::io;

use futures::{StreamExt, stream};
use netx::{Config, DocumentId, ErrorCode, Subscribed};
use reqwest::Body;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

use crate::support::{Site, eventually, next_document, next_line, objects, soon};

const BATCH: &str = "POST /v1/documents/batch";

fn framed(xml: &str) -> String {
    format!("{}\n{xml}\n", json!({ "length": xml.len() }))
}

fn id(xml: &str) -> Value {
    json!(DocumentId::of(xml.as_bytes()))
}

#[tokio::test]
async fn a_batch_answers_for_each_document_wherever_its_body_is_cut() {
    let mut config = Config::default();
    config.document_bytes_max = 100;
    let site = Site::start_with(config, None).await;
    let mut events = site.node.subscribe("/r").await.unwrap();
    let large = format!("<r>{}</r>", "\n".repeat(200));
    let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><r>\xe9</r>";
    let heading = json!({ "length": latin.len(), "meta": { "k": "v" }, "source": "s", "ttl": "1h" });
    let text = [framed("<r>\n</r>"), "\r\n".into(), framed("<r>"), framed(&large), format!("{heading}\r\n")];
    let body = [text.concat().as_bytes(), latin, b"{\"size\": 4}\n<r/>", framed("<r/>").as_bytes()].concat();

    for piece_bytes in [1, 7, body.len()] {
        let pieces: Vec<_> = body.chunks(piece_bytes).map(|piece| io::Result::Ok(piece.to_vec())).collect();
        let reply = site.request(BATCH).body(Body::wrap_stream(stream::iter(pieces))).send().await.unwrap();
        let results = objects(&reply.text().await.unwrap());
        let codes: Vec<_> = results.iter().map(|result| result["error"]["code"].as_str()).collect();
        assert_eq!(codes, [None, Some("bad_document"), Some("limit_exceeded"), None, Some("bad_request")]);
        assert_eq!((&results[0]["id"], &results[3]["id"]), (&id("<r>\n</r>"), &json!(DocumentId::of(latin))));
        assert!(results[4]["fatal"] == true && results[4].to_string().contains("document 5"));

        assert_eq!(next_document(&mut events).await.xml, "<r>\n</r>");
        let last = next_document(&mut events).await;
        assert_eq!((&*last.xml, &*last.meta["k"], last.source.as_deref()), ("<r>é</r>", "v", Some("s")));
        assert!(last.expires.is_some());
    }
    assert_eq!(site.node.status().documents_stored, 6);
    assert_eq!(site.call(BATCH, "").await, (200, Value::Null));
}

#[tokio::test]
async fn an_open_batch_answers_at_once_and_says_when_the_server_stops() {
    let site = Site::start().await;
    let (sender, mut pieces) = mpsc::unbounded_channel();
    sender.send(framed("<one/>")).unwrap();
    let body = Body::wrap_stream(stream::poll_fn(move |cx| pieces.poll_recv(cx)).map(io::Result::Ok));
    let mut reply = site.request(BATCH).body(body).send().await.unwrap();
    assert_eq!(next_line(&mut reply).await["id"], id("<one/>"));
    sender.send(framed("<two/>")).unwrap();
    assert_eq!(next_line(&mut reply).await["id"], id("<two/>"));

    tokio::spawn(site.server.stop());
    let last = next_line(&mut reply).await;
    assert_eq!((&last["error"]["code"], &last["fatal"]), (&json!("stopped"), &json!(true)));
}

#[tokio::test]
async fn a_batch_goes_on_while_its_client_reads_nothing() {
    let site = Site::start().await;
    // Refusals are quick to make, and these are more than the socket's buffers hold.
    let body = framed("").repeat(80_000) + &framed("<r/>");
    let mut connection = TcpStream::connect(&site.server.url()["http://".len()..]).await.unwrap();
    let request =
        format!("{BATCH} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    soon(connection.write_all(request.as_bytes())).await.unwrap();
    eventually(async || site.node.status().documents_stored == 1).await;
    let mut reply = String::new();
    soon(connection.read_to_string(&mut reply)).await.unwrap();
    assert_eq!(reply.matches("bad_document").count(), 80_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn documents_read_on_several_threads_keep_their_order() {
    let site = Site::start().await;
    let mut events = site.node.subscribe("/r").await.unwrap();
    let xml =
        |n: usize| format!("<r>{n}{}</r>", "<slow/>".repeat(if n.is_multiple_of(200) { 20_000 } else { 0 }));
    let receipts = site.node.publish_all((0..700).map(|n| xml(n).into()).collect()).await.unwrap();
    assert_eq!(receipts.len(), 700);
    for (n, receipt) in receipts.into_iter().enumerate() {
        let due = DocumentId::of(xml(n).as_bytes());
        assert_eq!((receipt.unwrap().id, next_document(&mut events).await.id), (due, due));
    }
}

#[tokio::test]
async fn many_subscriptions_are_in_force_when_their_one_call_returns() {
    let publisher = Site::start().await;
    let subscriber = publisher.neighbour().await;
    let xpath = |n: usize| if n == 280 { "/r[".into() } else { format!("/r[n = {n}]") };
    let wanted = (0..300).map(|n| (format!("s{n}"), xpath(n).into())).collect();
    for (n, outcome) in subscriber.node.subscribe_all(wanted).await.unwrap().into_iter().enumerate() {
        let due = if n == 280 { Err(ErrorCode::BadFilter) } else { Ok(Subscribed::Created) };
        assert_eq!(outcome.map_err(|error| error.code()), due);
    }
    publisher.node.publish("<r><n>0</n><n>299</n></r>").await.unwrap();
    for name in ["s0", "s299"] {
        assert_eq!(next_document(&mut subscriber.node.events(name).await.unwrap()).await.seq, 1);
    }

    let batch = json!({ "subscriptions": [
        { "name": "s0", "xpath": "/r[n = 0]" },
        { "name": "s1", "xpath": "/q", "replace": false },
        { "name": "s2", "any": [{ "xpath": "/q" }], "keep": true },
        { "name": "new", "xpath": "/q" },
        { "name": "new", "xpath": "/p" },
    ]});
    let (status, reply) = subscriber.call("PATCH /v1/subscriptions", batch).await;
    let results = reply["results"].as_array().unwrap().iter();
    let words: Vec<_> = results.map(|it| it.get("outcome").unwrap_or(&it["error"]["code"]).clone()).collect();
    assert_eq!(status, 200);
    assert_eq!(words, ["unchanged", "subscription_differs", "replaced", "created", "bad_request"]);
    assert_eq!(subscriber.node.subscription("new").unwrap().filter, "/q".into());
}
