//! NATS JetStream: one stream on disk, and a durable consumer for each subscriber, which filters for itself.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use netx_xpath::{Document, Filter, Limits};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream},
    net::TcpStream,
};

use crate::{
    role::{ACKNOWLEDGED_AT_ONCE, Inbox, Publisher},
    workers::Tally,
    workload::filter,
};

/// Messages that may be unacknowledged, at either end: 4 MiB, as in netx.
const WINDOW: usize = 2048;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Connection {
    socket: BufStream<TcpStream>,
    /// Of the last message.
    heading: String,
    payload: Vec<u8>,
    inbox: String,
}

impl Connection {
    pub(crate) async fn open(port: u16) -> Result<Self> {
        Self::open_as(port, format!("inbox{}", std::process::id())).await
    }

    pub(crate) async fn worker(port: u16, number: usize) -> Result<Self> {
        Self::open_as(port, format!("worker{number}")).await
    }

    async fn open_as(port: u16, inbox: String) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port)).await?;
        socket.set_nodelay(true)?;
        let mut socket = BufStream::with_capacity(BUFFER_BYTES, BUFFER_BYTES, socket);
        socket.write_all(format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").as_bytes()).await?;
        Ok(Self { socket, heading: String::new(), payload: Vec::new(), inbox })
    }

    pub(crate) async fn with_stream(port: u16) -> Result<Self> {
        let mut connection = Self::open(port).await?;
        let stream = json!({ "name": "alerts", "subjects": ["alerts"], "storage": "file" });
        connection.request("$JS.API.STREAM.CREATE.alerts", stream).await?;
        Ok(connection)
    }

    async fn send(&mut self, subject: &str, payload: &[u8]) -> Result<()> {
        let heading = format!("PUB {subject} {} {}\r\n", self.inbox, payload.len());
        for part in [heading.as_bytes(), payload, b"\r\n"] {
            self.socket.write_all(part).await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<()> {
        self.socket.flush().await?;
        loop {
            self.heading.clear();
            self.socket.read_line(&mut self.heading).await?;
            let mut words = self.heading.split_ascii_whitespace();
            match (words.next(), words.next_back()) {
                (Some("MSG"), Some(length)) => {
                    self.payload.resize(length.parse::<usize>()? + 2, 0);
                    self.socket.read_exact(&mut self.payload).await?;
                    self.payload.truncate(self.payload.len() - 2);
                    return Ok(());
                }
                (Some("PING"), _) => {
                    self.socket.write_all(b"PONG\r\n").await?;
                    self.socket.flush().await?;
                }
                (Some("INFO"), _) => {}
                _ => bail!("NATS said {:?}", self.heading),
            }
        }
    }

    async fn receive_consent(&mut self) -> Result<()> {
        self.receive().await?;
        let reply = str::from_utf8(&self.payload)?;
        ensure!(!reply.contains(r#""error""#), "NATS said {reply}");
        Ok(())
    }

    async fn request(&mut self, subject: &str, request: Value) -> Result<()> {
        self.send(subject, request.to_string().as_bytes()).await?;
        self.receive_consent().await
    }

    pub(crate) async fn subscribe(mut self, subscriptions: Vec<usize>, inbox: Inbox) -> Result<()> {
        let name = format!("consumer{}", std::process::id());
        self.socket.write_all(format!("SUB {name} 2\r\n").as_bytes()).await?;
        let config = json!({
            "durable_name": name, "deliver_subject": name, "ack_policy": "all", "max_ack_pending": WINDOW,
            "ack_wait": 3_600_000_000_000_u64,
        });
        let consumer = json!({ "stream_name": "alerts", "config": config });
        self.request(&format!("$JS.API.CONSUMER.DURABLE.CREATE.alerts.{name}"), consumer).await?;
        inbox.spawn(|inbox| self.read(subscriptions, inbox));
        Ok(())
    }

    pub(crate) async fn add_pull_consumer(&mut self) -> Result<()> {
        let config =
            json!({ "durable_name": "workers", "ack_policy": "explicit", "max_ack_pending": 10_000 });
        self.request(
            "$JS.API.CONSUMER.DURABLE.CREATE.alerts.workers",
            json!({ "stream_name": "alerts", "config": config }),
        )
        .await
    }

    /// It acknowledges each message, and waits for the server to confirm the last of a batch.
    pub(crate) async fn pull(mut self, batch: u64, tally: &Tally) -> Result<()> {
        while tally.claim(batch) {
            self.send("$JS.API.CONSUMER.MSG.NEXT.alerts.workers", batch.to_string().as_bytes()).await?;
            for left in (0..batch).rev() {
                self.receive().await?;
                tally.handle(str::from_utf8(&self.payload)?);
                let subject = self.heading.split(' ').nth(3).context("a message takes no acknowledgement")?;
                let reply_to = if left == 0 { &self.inbox[..] } else { "" };
                self.socket.write_all(format!("PUB {subject} {reply_to} 0\r\n\r\n").as_bytes()).await?;
            }
            self.receive().await?;
        }
        Ok(())
    }

    /// Filters with netx's own parser and evaluator, or with no subscriptions takes everything unread.
    async fn read(mut self, subscriptions: Vec<usize>, inbox: Inbox) -> Result<()> {
        let limits = Limits::default();
        let context = netx_xpath::Context::at(0, limits.work_max);
        let compile = |&n: &usize| Ok((n, Filter::compile(&filter(n).as_str().into(), &limits)?));
        let filters: Vec<_> = subscriptions.iter().map(compile).collect::<Result<_>>()?;
        for count in 1_u64.. {
            self.receive().await?;
            if filters.is_empty() {
                inbox.take(0, str::from_utf8(&self.payload)?);
            } else {
                let document = Document::parse(&self.payload, &limits)?;
                for (n, filter) in &filters {
                    if filter.matches(&document, &context)? {
                        inbox.take(*n, str::from_utf8(&self.payload)?);
                    }
                }
            }
            if count.is_multiple_of(ACKNOWLEDGED_AT_ONCE) {
                let subject = self.heading.split(' ').nth(3).context("a message takes no acknowledgement")?;
                self.socket.write_all(format!("PUB {subject} 0\r\n\r\n").as_bytes()).await?;
            }
        }
        Ok(())
    }
}

impl Publisher for Connection {
    async fn publish_all(&mut self, documents: Vec<Bytes>) -> Result<()> {
        let mut unacknowledged = 0;
        for group in documents.chunks(WINDOW / 8) {
            while unacknowledged + group.len() > WINDOW {
                self.receive_consent().await?;
                unacknowledged -= 1;
            }
            for document in group {
                self.send("alerts", document).await?;
            }
            unacknowledged += group.len();
        }
        for _ in 0..unacknowledged {
            self.receive_consent().await?;
        }
        Ok(())
    }
}
