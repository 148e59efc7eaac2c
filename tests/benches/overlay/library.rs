//! netx as a library: each publisher and subscriber is a node.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use netx::{Config, Event, Node};

use crate::{
    role::{ACKNOWLEDGED_AT_ONCE, Inbox, Publisher},
    workload::filter,
};

pub(crate) async fn open(folder: &Path, join: Option<String>) -> Result<Node> {
    let mut config = Config::default();
    config.join = join.map(|ticket| ticket.parse()).transpose()?;
    Ok(Node::open(folder, config).await?)
}

impl Publisher for Node {
    async fn publish_all(&mut self, documents: Vec<Bytes>) -> Result<()> {
        let outcomes = Node::publish_all(self, documents.into_iter().map(Into::into).collect()).await?;
        Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
    }

    async fn search(&self) -> Result<()> {
        ensure!(Node::search(self, "actual e7", None, 10).await?.complete, "the search was incomplete");
        Ok(())
    }
}

pub(crate) async fn subscribe(node: Node, subscriptions: Vec<usize>, inbox: Inbox) -> Result<()> {
    let wanted = subscriptions.iter().map(|&n| (n.to_string(), filter(n).into()));
    for (outcome, n) in node.subscribe_all(wanted.collect()).await?.into_iter().zip(subscriptions) {
        outcome?;
        let node = node.clone();
        let name = n.to_string();
        let mut events = node.events(&name).await?;
        inbox.spawn(async move |inbox| {
            loop {
                let Event::Document(alert) = events.next().await? else { bail!("{name} got a notice") };
                inbox.take(n, &alert.xml);
                if alert.seq.is_multiple_of(ACKNOWLEDGED_AT_ONCE) {
                    node.acknowledge(&name, alert.seq).await?;
                }
            }
        });
    }
    Ok(())
}
