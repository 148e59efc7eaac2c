//! A web server on loopback that stands in for somebody else's.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, Uri},
    response::Response,
};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};

#[derive(Clone, Debug)]
pub(crate) struct Heard {
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

/// Until it serves, it holds its port and refuses connections.
pub(crate) struct Stub {
    pub(crate) url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
    socket: Option<TcpSocket>,
}

impl Stub {
    pub(crate) fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        Self {
            url: format!("http://{}/secret-path", socket.local_addr().unwrap()),
            heard: Arc::default(),
            socket: Some(socket),
        }
    }

    pub(crate) fn serve(&mut self, answer: impl Fn(&Heard) -> Response + Clone + Send + Sync + 'static) {
        let (listener, heard): (TcpListener, _) =
            (self.socket.take().unwrap().listen(16).unwrap(), self.heard.clone());
        let router = Router::new().fallback(async move |uri: Uri, headers, body| {
            let request = Heard { path: uri.path().into(), headers, body };
            let response = answer(&request);
            heard.lock().push(request);
            response
        });
        tokio::spawn(axum::serve(listener, router).into_future());
    }

    pub(crate) fn heard(&self) -> Vec<Heard> {
        self.heard.lock().clone()
    }
}
