//! Publishers whose documents are not wanted here.

use std::sync::Arc;

use netx_dissemination::{Conduct, Dissemination};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, NodeId, api::lifecycle::Lifecycle};

/// A publisher that is blocked, or has sent what no subscription took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Sender {
    /// Its public key.
    pub id: NodeId,
    /// How many of its documents no subscription took.
    pub unwanted: u64,
    /// It has lately sent so many of those that it is turned away for some seconds.
    pub throttled: bool,
    /// All that it sends is dropped.
    pub blocked: bool,
}

/// Blocks publishers, and lists those that misbehave.
pub(crate) struct Senders {
    own: NodeId,
    dissemination: Arc<Dissemination>,
    lifecycle: Arc<Lifecycle>,
}

impl Senders {
    pub(crate) fn new(own: NodeId, dissemination: Arc<Dissemination>, lifecycle: Arc<Lifecycle>) -> Self {
        Self { own, dissemination, lifecycle }
    }

    pub(crate) async fn block(&self, publisher: NodeId) -> Result<(), Error> {
        if publisher == self.own {
            return Err(Error::new(ErrorCode::BadRequest, "a node cannot block itself"));
        }
        self.lifecycle.while_running(self.dissemination.set_blocked(publisher, true)).await?;
        tracing::info!("blocked {publisher:.8}");
        Ok(())
    }

    pub(crate) async fn unblock(&self, publisher: NodeId) -> Result<(), Error> {
        self.lifecycle.while_running(self.dissemination.set_blocked(publisher, false)).await?;
        tracing::info!("unblocked {publisher:.8}");
        Ok(())
    }

    pub(crate) fn list(&self) -> Vec<Sender> {
        let sender = |Conduct { id, unwanted, is_throttled, is_blocked }| Sender {
            id,
            unwanted,
            throttled: is_throttled,
            blocked: is_blocked,
        };
        self.dissemination.suspect_senders().into_iter().map(sender).collect()
    }
}
