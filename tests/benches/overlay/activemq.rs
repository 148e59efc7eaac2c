//! ActiveMQ over STOMP: one topic, with an XPath selector for each subscription.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufStream},
    net::TcpStream,
};

use crate::{
    role::{Inbox, Publisher},
    workload::filter,
};

pub(crate) struct Connection(BufStream<TcpStream>);

impl Connection {
    pub(crate) async fn open(port: u16) -> Result<Self> {
        let mut connection = Self(BufStream::new(TcpStream::connect(("127.0.0.1", port)).await?));
        connection.send("CONNECT\naccept-version:1.2\nhost:localhost", b"").await?;
        connection.receive("CONNECTED").await?;
        Ok(connection)
    }

    /// With a `content-length` it would be a message of bytes, which selectors do not read.
    async fn send(&mut self, head: &str, body: &[u8]) -> Result<()> {
        Ok(self.0.write_all(&[head.as_bytes(), b"\n\n", body, b"\0"].concat()).await?)
    }

    /// The headers and body of the next frame.
    async fn receive(&mut self, command: &str) -> Result<String> {
        self.0.flush().await?;
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).await?;
        let frame = str::from_utf8(&frame)?.trim_start();
        ensure!(frame.starts_with(command), "ActiveMQ said {frame:?}");
        Ok(frame.into())
    }

    pub(crate) async fn subscribe(mut self, subscriptions: Vec<usize>, inbox: Inbox) -> Result<()> {
        for n in subscriptions {
            let selector = format!("XPATH '{}'", filter(n).replace('\'', "''"));
            let head =
                format!("SUBSCRIBE\ndestination:/topic/alerts\nid:{n}\nreceipt:{n}\nselector:{selector}");
            self.send(&head, b"").await?;
            self.receive("RECEIPT").await?;
        }
        inbox.spawn(async move |inbox| {
            loop {
                let frame = self.receive("MESSAGE").await?;
                let (head, alert) = frame.split_once("\n\n").context("a message has no body")?;
                let subscription = head.lines().find_map(|header| header.strip_prefix("subscription:"));
                inbox.take(subscription.context("a message is for no subscription")?.parse()?, alert);
            }
        });
        Ok(())
    }
}

impl Publisher for Connection {
    async fn publish_all(&mut self, documents: Vec<Bytes>) -> Result<()> {
        for document in &documents {
            self.send("SEND\ndestination:/topic/alerts\nreceipt:sent", document).await?;
        }
        for _ in documents {
            self.receive("RECEIPT").await?;
        }
        Ok(())
    }
}
