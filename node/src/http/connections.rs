//! Accepts connections and speaks HTTP/1.1 on them. axum's own loop bounds neither their number nor their time.

use std::{
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{Router, extract::Request};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use netx_rendezvous::either;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    connection_limit::{ConnectionLimit, Slot},
    local_user::LocalUser,
    reload::Guards,
    tokens::{Credential, OwnUser},
};

/// For a TLS handshake, and then for each request's line and headers. So it also ends an idle connection.
const HEAD_WAIT: Duration = Duration::from_secs(30);
/// Twice the longest URL.
const HEAD_BYTES_MAX: usize = 128 << 10;
/// A batch may be silent for any time, so only the system's probes find that its client has vanished.
const PROBE_AFTER: Duration = Duration::from_secs(60);
/// How long a stop waits for the requests in progress.
const DRAIN_WAIT: Duration = Duration::from_secs(3);

const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Connections {
    pub(super) router: Router,
    pub(super) guards: Arc<Guards>,
    pub(super) connection_limit: Arc<ConnectionLimit>,
    pub(super) stopping: CancellationToken,
}

/// What each request of a connection inherits from it.
pub(super) struct Caller {
    pub(super) address: IpAddr,
    pub(super) slot: Slot,
    own_user: Option<OwnUser>,
    /// What its last request was let in by.
    pub(super) credential: Mutex<Option<Credential>>,
}

/// Waits out a lack of descriptors, and says so once.
async fn next_client(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut has_warned = false;
    loop {
        match listener.accept().await {
            Ok(client) => return client,
            Err(error)
                if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("cannot accept an HTTP connection, and will keep trying: {error}");
                }
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

impl Connections {
    pub(super) async fn accept(self, listener: TcpListener, mut local_user: Option<LocalUser>) {
        let mut open = JoinSet::new();
        while let Some((stream, client)) = self.stopping.run_until_cancelled(next_client(&listener)).await {
            // An event is a small write that must not wait for the next. A socket that fails here is dead.
            let _ = stream.set_nodelay(true);
            let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER));
            while open.try_join_next().is_some() {}
            let slot = self.connection_limit.enter();
            let evicted = slot.evicted.clone();
            let is_own =
                |user: &mut LocalUser| stream.local_addr().is_ok_and(|server| user.owns(client, server));
            let own_user = local_user.as_mut().is_some_and(is_own).then_some(OwnUser);
            let caller = Caller { address: client.ip(), slot, own_user, credential: Mutex::default() };
            open.spawn(evicted.run_until_cancelled_owned(self.clone().serve(stream, caller)));
            // Or a burst of arrivals could evict one that has had no turn to be read.
            tokio::task::yield_now().await;
        }
        drop(listener);
        let _ = timeout(DRAIN_WAIT, async { while open.join_next().await.is_some() {} }).await;
        open.shutdown().await;
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin, caller: Caller) {
        let Some(tls) = self.guards.current().tls.clone() else {
            return self.serve_http(stream, caller).await;
        };
        let handshake = self.stopping.run_until_cancelled(timeout(HEAD_WAIT, tls.acceptor.accept(stream)));
        if let Some(Ok(Ok(stream))) = handshake.await {
            self.serve_http(stream, caller).await;
        }
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin, caller: Caller) {
        let caller = Arc::new(caller);
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(caller.clone());
            if let Some(own_user) = caller.own_user {
                request.extensions_mut().insert(own_user);
            }
            router.call(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_WAIT).max_header_size(HEAD_BYTES_MAX);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let served = either(connection.as_mut(), self.guards.until_withdrawn(&caller.credential));
        if self.stopping.run_until_cancelled(served).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::get};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, split},
        time::{Instant, sleep},
    };

    use super::*;
    use crate::{
        NodeId,
        http::{guard::Guard, request::read_body, settings::Settings},
    };

    const REPLY_BYTES: usize = 1 << 20;

    fn connect() -> DuplexStream {
        let take = async |body: Body| read_body(body, 1 << 20, "it").await.map(drop);
        let router = Router::new().route("/", get(async || vec![0; REPLY_BYTES]).post(take));
        let (client, server) = duplex(4096);
        let connection_limit = ConnectionLimit::new(1).unwrap();
        let slot = connection_limit.enter();
        let guards = Guards::new(Guard::new(NodeId([0; 32]), &Settings::default()).unwrap());
        let connections =
            Connections { router, guards, connection_limit, stopping: CancellationToken::new() };
        let caller =
            Caller { address: [127, 0, 0, 1].into(), slot, own_user: None, credential: Mutex::default() };
        tokio::spawn(connections.serve(server, caller));
        client
    }

    /// Sends `start` and then a byte every seven seconds. Returns the reply, and the seconds until the end.
    async fn trickle(start: &'static str) -> (String, u64) {
        let (mut reader, mut writer) = split(connect());
        let began = Instant::now();
        writer.write_all(start.as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while !start.is_empty() && writer.write_all(b"x").await.is_ok() {
                sleep(Duration::from_secs(7)).await;
            }
        });
        let mut reply = String::new();
        reader.read_to_string(&mut reply).await.unwrap();
        (reply, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_or_trickling_client_is_cut_off() {
        assert_eq!(trickle("").await, (String::new(), 30));
        assert_eq!(trickle("GET / HTTP/1.1\r\nName: ").await, (String::new(), 30));
        let (reply, seconds) = trickle("POST / HTTP/1.1\r\nContent-Length: 999\r\n\r\n").await;
        assert!(reply.contains("slower than") && seconds == 60, "{reply} after {seconds} s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_waits_for_a_slow_reader() {
        let mut client = connect();
        let mut reply = Vec::new();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        sleep(10 * HEAD_WAIT).await;
        assert!(client.read_to_end(&mut reply).await.unwrap() > REPLY_BYTES);
    }
}
