//! netx over HTTP: each publisher and subscriber has a `netx node` beside it.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use reqwest::{Body, Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio_util::io::StreamReader;

use crate::{
    role::{ACKNOWLEDGED_AT_ONCE, Inbox, Publisher},
    workload::filter,
};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    seq: Option<u64>,
    xml: Option<String>,
}

fn reader(reply: Response) -> impl AsyncBufRead + Unpin {
    StreamReader::new(reply.bytes_stream().map_err(io::Error::other))
}

impl Client {
    pub(crate) fn new(url: String) -> Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url })
    }

    pub(crate) async fn call(&self, method: Method, route: &str, body: impl Into<Body>) -> Result<Response> {
        let request = self.http.request(method, format!("{}/v1/{route}", self.url)).body(body);
        Ok(request.send().await?.error_for_status()?)
    }

    pub(crate) async fn subscribe(self, subscriptions: Vec<usize>, inbox: Inbox) -> Result<()> {
        let wanted = subscriptions.iter().map(|&n| json!({ "name": n.to_string(), "xpath": filter(n) }));
        let batch = json!({ "subscriptions": wanted.collect::<Value>() });
        self.call(Method::PATCH, "subscriptions", batch.to_string()).await?;
        for n in subscriptions {
            let events = self.call(Method::GET, &format!("subscriptions/{n}/events"), "").await?;
            inbox.spawn(|inbox| self.clone().read(n, events, inbox));
        }
        Ok(())
    }

    async fn read(self, n: usize, events: Response, inbox: Inbox) -> Result<()> {
        let mut lines = reader(events).lines();
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                Event { seq: Some(seq), xml: Some(xml), .. } => {
                    inbox.take(n, &xml);
                    if seq.is_multiple_of(ACKNOWLEDGED_AT_ONCE) {
                        let handled = json!({ "seq": seq }).to_string();
                        self.call(Method::POST, &format!("subscriptions/{n}/ack"), handled).await?;
                    }
                }
                Event { kind, .. } => ensure!(kind == "keepalive", "{n} got {line}"),
            }
        }
        bail!("the events of {n} have ended")
    }
}

impl Publisher for Client {
    async fn publish_all(&mut self, documents: Vec<Bytes>) -> Result<()> {
        if let [only] = &documents[..] {
            self.call(Method::POST, "documents", only.clone()).await?.bytes().await?;
            return Ok(());
        }
        let count = documents.len();
        let mut rest = documents.into_iter();
        let pieces = std::iter::from_fn(move || {
            let frame = |mut piece: Vec<u8>, document: Bytes| {
                writeln!(piece, r#"{{"length":{}}}"#, document.len())?;
                piece.extend_from_slice(&document);
                io::Result::Ok(piece)
            };
            (rest.len() > 0).then(|| rest.by_ref().take(64).try_fold(Vec::new(), frame))
        });
        let reply =
            self.call(Method::POST, "documents/batch", Body::wrap_stream(stream::iter(pieces))).await?;
        let mut results = reader(reply).lines();
        for _ in 0..count {
            let result = results.next_line().await?;
            ensure!(result.as_ref().is_some_and(|it| it.starts_with(r#"{"id""#)), "no receipt: {result:?}");
        }
        Ok(())
    }
}
