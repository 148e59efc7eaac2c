//! Publishers whose documents are not wanted here.

use netx_dissemination::Conduct;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Node, NodeId};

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

impl Node {
    /// Drops all that a publisher sends, and hides its documents from queries and searches, also after a restart.
    pub async fn block(&self, publisher: NodeId) -> Result<(), Error> {
        if publisher == self.id() {
            return Err(Error::new(ErrorCode::BadRequest, "a node cannot block itself"));
        }
        self.while_running(self.0.dissemination.set_blocked(publisher, true)).await
    }

    /// Ends a block. What the publisher sent meanwhile does not come again.
    pub async fn unblock(&self, publisher: NodeId) -> Result<(), Error> {
        self.while_running(self.0.dissemination.set_blocked(publisher, false)).await
    }

    pub(crate) fn senders(&self) -> Vec<Sender> {
        let sender = |Conduct { id, unwanted, is_throttled, is_blocked }| Sender {
            id,
            unwanted,
            throttled: is_throttled,
            blocked: is_blocked,
        };
        self.0.dissemination.suspect_senders().into_iter().map(sender).collect()
    }
}
