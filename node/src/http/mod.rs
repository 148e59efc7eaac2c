//! The HTTP API: a thin layer over [`Node`].

mod batch;
mod collections;
mod connection_limit;
mod connections;
mod console;
mod dead_letters;
mod documents;
mod events;
mod feed;
mod frames;
mod guard;
mod json_records;
mod lines;
mod local_user;
mod members;
mod metrics;
mod openapi;
mod operations;
mod origins;
mod permissions;
mod questions;
mod reload;
mod reply;
mod request;
mod route;
mod routes;
mod settings;
mod sharing;
mod subscriptions;
mod tls;
mod tokens;
mod upload;
mod webhooks;

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    http::{Method, Uri},
    middleware,
};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tracing::warn;

pub use self::settings::ServerConfig;
use self::{
    connection_limit::ConnectionLimit,
    connections::Connections,
    guard::Guard,
    local_user::LocalUser,
    reload::Guards,
    route::Route,
    settings::{MADE_TOKEN_FILE, Settings},
};
use crate::{Error, ErrorCode, Node};

const PORT_DEFAULT: u16 = 4471;

/// The files by which clients find a node, and know it.
const URL_FILE: &str = "api";
const ID_FILE: &str = "id";

/// A node's HTTP API. Dropping it stops it too, but does not wait.
pub struct Server {
    node: Node,
    guards: Arc<Guards>,
    url: String,
    stopping: CancellationToken,
    serving: JoinHandle<()>,
}

#[derive(Clone)]
struct Api {
    node: Node,
    has_tls: bool,
    guards: Arc<Guards>,
    stopping: CancellationToken,
}

impl Server {
    /// Listens, and then writes its URL to the file `api` in the node's data folder.
    pub async fn start(node: &Node, config: ServerConfig) -> Result<Self, Error> {
        let folder = node.folder();
        let connection_limit = ConnectionLimit::new(config.connections_max)?;
        let settings = Settings::recall(folder, config)?;
        let guard = Guard::new(node.id(), &settings)?;
        let has_tls = guard.tls.is_some();
        let (listener, bound) = listen(settings.address).await?;

        settings.remember(folder, guard.tls.as_ref())?;
        folder.write(ID_FILE, format!("{}\n", node.id()).as_bytes())?;
        if !has_tls && !settings.on_loopback() {
            warn!("HTTP on {bound} has no TLS, so tokens and documents cross the network readable");
        }
        let url = format!("{}://{}", if has_tls { "https" } else { "http" }, local_address(bound));
        folder.write(URL_FILE, format!("{url}\n").as_bytes())?;

        let local_user = settings.token.is_none().then(LocalUser::open).transpose().unwrap_or_else(|cause| {
            warn!(
                "the system does not say who connects ({cause}), so all need the token in {MADE_TOKEN_FILE}"
            );
            None
        });

        let stopping = CancellationToken::new();
        let guards = Guards::new(guard);
        let api = Api { node: node.clone(), has_tls, guards: guards.clone(), stopping: stopping.clone() };
        let router = router(routes::all()).with_state(api);
        let router = router.layer(middleware::from_fn_with_state(guards.clone(), guard::admit));
        let connections =
            Connections { router, guards: guards.clone(), connection_limit, stopping: stopping.clone() };
        let serving = tokio::spawn(connections.accept(listener, local_user));
        Ok(Self { node: node.clone(), guards, url, stopping, serving })
    }

    /// Where clients on this machine reach it, such as `http://127.0.0.1:4471`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Says where [`Server::reload`] gets its settings. Without this it reads only the TLS files again.
    pub fn reload_from(&self, read: impl Fn() -> Result<ServerConfig, String> + Send + 'static) {
        *self.guards.read_config.lock() = Box::new(move || read().map_err(settings::bad_setting));
    }

    /// Takes up new tokens, origins, hosts and TLS files, and closes the connections of the tokens that end.
    ///
    /// If it fails, all stays as it was.
    pub fn reload(&self) -> Result<(), Error> {
        self.guards.reload(&self.node)
    }

    /// Ends the event streams, and gives the other requests in progress a few seconds. The node runs on.
    pub async fn stop(mut self) {
        self.stopping.cancel();
        let _ = (&mut self.serving).await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("node", &self.node).field("url", &self.url).finish_non_exhaustive()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.cancel();
        // A file that stays behind, as after a crash, only costs clients a less exact message.
        let _ = std::fs::remove_file(self.node.folder().path().join(URL_FILE));
    }
}

async fn listen(chosen: Option<SocketAddr>) -> Result<(TcpListener, SocketAddr), Error> {
    let defaults = [PORT_DEFAULT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let candidates = if chosen.is_some() { chosen.as_slice() } else { &defaults };
    let listening = TcpListener::bind(candidates).await;
    listening.and_then(|listener| listener.local_addr().map(|bound| (listener, bound))).map_err(|cause| {
        Error::new(ErrorCode::BadSetting, format!("cannot offer HTTP on {}: {cause}", candidates[0]))
    })
}

fn local_address(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::Ipv6Addr::LOCALHOST.into()
        });
    }
    bound
}

fn router(routes: Vec<Route>) -> Router<Api> {
    (routes.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler)))
        .fallback(async |uri: Uri| {
            Error::new(ErrorCode::UnknownRoute, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Error::new(ErrorCode::MethodNotAllowed, format!("{} does not take {method}", uri.path()))
        })
}
