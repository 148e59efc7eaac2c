//! The HTTP API: a thin skin over [`Node`].

mod batch;
mod documents;
mod events;
mod guard;
mod reply;
mod request;
mod search;
mod subscriptions;

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{Method, Uri},
    middleware,
    routing::{get, post},
    serve::ListenerExt,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use self::{guard::Guard, request::NoParameters};
use crate::{Error, ErrorCode, Invitation, Node, Status, folder::Folder};

const PORT_DEFAULT: u16 = 4471;
/// How long a stop waits for the requests in progress.
const DRAIN_WAIT: Duration = Duration::from_secs(3);

/// The files by which clients find a node, and a later start finds its settings.
const URL_FILE: &str = "api";
const ID_FILE: &str = "id";
const TOKEN_FILE: &str = "token";
const ADDRESS_FILE: &str = "http";

/// How to offer HTTP. What is left out stays as it was at the last start on the same data folder.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ServerConfig {
    /// Where to listen. At first, port 4471 on loopback, or a free port if that is taken.
    pub address: Option<SocketAddr>,
    /// What every request must show as `Authorization: Bearer`. An empty one clears it.
    /// Any address but loopback needs one.
    pub token: Option<String>,
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig").field("address", &self.address).finish_non_exhaustive()
    }
}

/// A node's HTTP API. Dropping it stops it too, but does not wait.
#[derive(Debug)]
pub struct Server {
    node: Node,
    url: String,
    stopping: CancellationToken,
    serving: JoinHandle<io::Result<()>>,
}

#[derive(Clone)]
struct Api {
    node: Node,
    stopping: CancellationToken,
}

impl Server {
    /// Listens, and then writes its URL to the file `api` in the node's data folder.
    pub async fn start(node: &Node, config: ServerConfig) -> Result<Self, Error> {
        let folder = &node.0.folder;
        let address = config.address.or(read_text(folder, ADDRESS_FILE)?.and_then(|text| text.parse().ok()));
        let token = config.token.or(read_text(folder, TOKEN_FILE)?).filter(|token| !token.is_empty());
        let guard = Guard::new(
            node.id(),
            address.is_none_or(|address| address.ip().is_loopback()),
            token.as_deref(),
        )?;
        let (listener, bound) = listen(address).await?;

        folder.write(TOKEN_FILE, token.unwrap_or_default().as_bytes())?;
        folder.write(ID_FILE, format!("{}\n", node.id()).as_bytes())?;
        if let Some(address) = config.address {
            folder.write(ADDRESS_FILE, format!("{address}\n").as_bytes())?;
        }
        let url = local_url(bound);
        folder.write(URL_FILE, format!("{url}\n").as_bytes())?;

        let stopping = CancellationToken::new();
        let router = routes().with_state(Api { node: node.clone(), stopping: stopping.clone() });
        let router = router.layer(middleware::from_fn_with_state(Arc::new(guard), guard::admit));
        // An event is a small write that must not wait for the next.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving =
            axum::serve(listener, router).with_graceful_shutdown(stopping.clone().cancelled_owned());
        Ok(Self { node: node.clone(), url, stopping, serving: tokio::spawn(serving.into_future()) })
    }

    /// Where clients on this machine reach it, such as `http://127.0.0.1:4471`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Ends the event streams, and gives the other requests in progress a few seconds. The node runs on.
    pub async fn stop(mut self) {
        self.stopping.cancel();
        if timeout(DRAIN_WAIT, &mut self.serving).await.is_err() {
            self.serving.abort();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.cancel();
        // A file that stays behind, as after a crash, only costs clients a less exact message.
        let _ = std::fs::remove_file(self.node.0.folder.path().join(URL_FILE));
    }
}

fn read_text(folder: &Folder, name: &str) -> Result<Option<String>, Error> {
    Ok(folder.read(name)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().into()))
}

async fn listen(chosen: Option<SocketAddr>) -> Result<(TcpListener, SocketAddr), Error> {
    let defaults = [PORT_DEFAULT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let candidates = if chosen.is_some() { chosen.as_slice() } else { &defaults };
    let listening = TcpListener::bind(candidates).await;
    listening.and_then(|listener| listener.local_addr().map(|bound| (listener, bound))).map_err(|cause| {
        Error::new(ErrorCode::BadSetting, format!("cannot offer HTTP on {}: {cause}", candidates[0]))
    })
}

fn local_url(mut bound: SocketAddr) -> String {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{bound}")
}

fn routes() -> Router<Api> {
    Router::new()
        .route("/v1/documents", post(documents::publish))
        .route("/v1/documents/batch", post(batch::publish_all))
        .route("/v1/documents/{id}", get(documents::get).delete(documents::withdraw))
        .route("/v1/documents/{id}/trace", get(documents::trace))
        .route("/v1/query", post(documents::query))
        .route("/v1/search", get(search::search))
        .route(
            "/v1/subscriptions",
            get(subscriptions::list).post(events::subscribe).patch(subscriptions::subscribe_all),
        )
        .route(
            "/v1/subscriptions/{name}",
            get(subscriptions::show).put(subscriptions::subscribe).delete(subscriptions::unsubscribe),
        )
        .route("/v1/subscriptions/{name}/events", get(events::read))
        .route("/v1/subscriptions/{name}/ack", post(subscriptions::acknowledge))
        .route("/v1/invite", post(invite))
        .route("/v1/status", get(status))
        .route("/v1/health", get(health))
        .fallback(async |uri: Uri| {
            Error::new(ErrorCode::UnknownRoute, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Error::new(ErrorCode::MethodNotAllowed, format!("{} does not take {method}", uri.path()))
        })
}

async fn invite(State(api): State<Api>, _: NoParameters) -> Json<Invitation> {
    Json(api.node.invite())
}

async fn status(State(api): State<Api>, _: NoParameters) -> Json<Status> {
    Json(api.node.status())
}

/// Healthy means able to take a document. Having no peers is not a fault: the node may be the first.
async fn health(State(api): State<Api>, _: NoParameters) -> Result<Json<Value>, Error> {
    api.node.while_running(async { api.node.0.folder.store().check_room(0) }).await?;
    Ok(Json(json!({ "status": "ok" })))
}
