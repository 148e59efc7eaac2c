//! netx over HTTP: each publisher and subscriber has a `netx node` beside it.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Body, Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    role::{ACKNOWLEDGED_AT_ONCE, Inbox, Publisher},
    workers::Tally,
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

    pub(crate) async fn until_event(&self, name: &str, seq: u64) -> Result<()> {
        let route = format!("subscriptions/{name}");
        while self.call(Method::GET, &route, "").await?.json::<Value>().await?["last_seq"] != seq {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// Acknowledges the events that have come together in one request. It ends if it has handled the last of all.
    pub(crate) async fn work(&self, batch: u64, tally: &Tally) -> Result<()> {
        let events =
            self.call(Method::POST, &format!("subscriptions/workers/fetch?batch={batch}"), "").await?;
        let mut rounds = FramedRead::new(reader(events), LinesCodec::new()).ready_chunks(batch as usize);
        while let Some(lines) = rounds.next().await {
            let mut seqs = Vec::new();
            for line in lines {
                let Event { seq, xml, .. } = serde_json::from_str(&line?)?;
                xml.iter().for_each(|xml| tally.handle(xml));
                seqs.extend(seq);
            }
            self.call(Method::POST, "subscriptions/workers/ack", json!({ "seqs": seqs }).to_string()).await?;
            if tally.acknowledged(seqs.len() as u64) {
                return Ok(());
            }
        }
        bail!("the node ended the stream")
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
