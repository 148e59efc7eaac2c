//! The life of a connection once it is admitted.

use std::{io, sync::Arc};

use futures::FutureExt;
use netx_rendezvous::Lane;
use netx_schemas::NodeId;
use tokio_util::sync::CancellationToken;

use crate::{
    State,
    admission::{self, Admitted},
    gossip,
    link::{Handlers, Link, Remote},
};

/// Ends a connection with whichever of its tasks ends first, however that comes about.
#[derive(Clone)]
struct ConnectionGuard {
    state: Arc<State>,
    id: NodeId,
    link: Link,
    closed: CancellationToken,
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.state.peers.remove(self.id, &self.link);
        self.closed.cancel();
    }
}

/// Puts a connection to work, with a task for each lane so that none waits for another's handlers.
pub(crate) fn adopt(state: &Arc<State>, admitted: Admitted) {
    let link = state.peers.insert(&admitted);
    // It may have been revoked since it was examined, when there was no connection to end.
    if state.membership.has_departed(admitted.info.id) {
        return state.peers.disconnect(admitted.info.id);
    }
    state.refusal.lock().take();
    state.peers.trim();
    let Admitted { info, hello, streams: [control, mut bulk, chunks], dialled, closed, .. } = admitted;
    tracing::debug!("connected to {:.8} at {}", info.id, info.address);
    let id = info.id;
    let message_bytes_max = hello.message_bytes_max;
    let guard = ConnectionGuard { state: state.clone(), id, link, closed };
    let mut served = state.handler.subscribe();
    guard.clone().spawn(async move {
        if dialled {
            admission::confirm(&mut bulk).await?;
        }
        let handler = served.wait_for(Option::is_some).await.ok().and_then(|handler| handler.clone());
        let Some(handler) = handler else { return Ok(()) };
        guard.state.report_standings();
        handler.met(id);
        gossip::nudge(&guard.state, [id]);
        let handlers = Handlers {
            protocol: handler,
            membership: |state, peer, request| gossip::answer(state, peer, request).boxed(),
        };
        let run = |lane: Lane, stream| {
            let channel = guard.link.0[lane as usize].clone();
            let state = guard.state.clone();
            let budget = state.peers.budget(id, lane, state.message_bytes_max);
            let peer = Remote { id, message_bytes_max, budget };
            let handlers = handlers.clone();
            async move { channel.run(stream, &peer, &state, &handlers).await }
        };
        guard.clone().spawn(run(Lane::Bulk, bulk));
        guard.clone().spawn(run(Lane::Chunks, chunks));
        run(Lane::Control, control).await
    });
}

impl ConnectionGuard {
    fn spawn(self, task: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.state.clone().spawn(async move {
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
