//! The life of a connection once it is admitted.

use std::{io, sync::Arc};

use futures::FutureExt;
use netx_rendezvous::Lane;
use netx_schemas::NodeId;
use tokio_util::sync::CancellationToken;

use crate::{
    Shared,
    admission::{self, Admitted},
    gossip,
    link::{Handlers, Link, Remote},
};

/// Ends a connection with whichever of its tasks ends first, however that comes about.
#[derive(Clone)]
struct Lifeline {
    shared: Arc<Shared>,
    id: NodeId,
    link: Link,
    closed: CancellationToken,
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.shared.peers.remove(self.id, &self.link);
        self.closed.cancel();
    }
}

/// Puts a connection to work, with a task for each lane so that none waits for another's handlers.
pub(crate) fn adopt(shared: &Arc<Shared>, admitted: Admitted) {
    let link = shared.peers.insert(&admitted);
    // It may have been revoked since it was examined, when there was no connection to end.
    if shared.membership.has_departed(admitted.info.id) {
        return shared.peers.disconnect(admitted.info.id);
    }
    shared.refusal.lock().take();
    shared.peers.trim();
    let Admitted { info, hello, streams: [control, mut bulk, chunks], dialled, closed } = admitted;
    tracing::debug!("connected to {:.8} at {}", info.id, info.address);
    let (id, message_bytes_max) = (info.id, hello.message_bytes_max);
    let lifeline = Lifeline { shared: shared.clone(), id, link, closed };
    let mut served = shared.handler.subscribe();
    lifeline.clone().spawn(async move {
        if dialled {
            admission::confirm(&mut bulk).await?;
        }
        let handler = served.wait_for(Option::is_some).await.ok().and_then(|handler| handler.clone());
        let Some(handler) = handler else { return Ok(()) };
        lifeline.shared.tell_roles();
        handler.met(id);
        gossip::nudge(&lifeline.shared, [id]);
        let handlers = Handlers {
            protocol: handler,
            membership: |shared, peer, request| gossip::answer(shared, peer, request).boxed(),
        };
        let carry = |lane: Lane, stream| {
            let (channel, shared) = (lifeline.link.0[lane as usize].clone(), lifeline.shared.clone());
            let allowance = shared.peers.allowance(id, lane, shared.message_bytes_max);
            let peer = Remote { id, message_bytes_max, allowance };
            let handlers = handlers.clone();
            async move { channel.carry(stream, &peer, &shared, &handlers).await }
        };
        lifeline.clone().spawn(carry(Lane::Bulk, bulk));
        lifeline.clone().spawn(carry(Lane::Chunks, chunks));
        carry(Lane::Control, control).await
    });
}

impl Lifeline {
    fn spawn(self, task: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.shared.clone().spawn(async move {
            match self.closed.run_until_cancelled(task).await {
                Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::warn!("closing the connection to {:.8}: {error}", self.id);
                }
                Some(Err(error)) => tracing::debug!("lost the connection to {:.8}: {error}", self.id),
                _ => {}
            }
        });
    }
}
