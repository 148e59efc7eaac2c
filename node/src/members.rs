//! Who is in the overlay.

use crate::{Error, ErrorCode, Node, NodeId};

impl Node {
    /// The node that `name` stands for: an id, or a label that only one member has.
    pub async fn resolve(&self, name: &str) -> Result<NodeId, Error> {
        if let Ok(id) = name.parse() {
            return Ok(id);
        }
        let peers = self.0.transport.peers().into_iter().map(|peer| (peer.id, peer.label));
        let all = peers.chain([(self.id(), self.0.transport.label())]);
        let named: Vec<_> = all.filter(|(_, label)| label.as_deref() == Some(name)).collect();
        let complaint = match named[..] {
            [(id, _)] => return Ok(id),
            [] => format!("no member has the id or label {name:?}"),
            _ => format!("{} members have the label {name:?}: give an id", named.len()),
        };
        Err(Error::new(ErrorCode::UnknownNode, complaint))
    }
}
