use std::{path::Path, time::Duration};

use netx::{Config, Document, ErrorCode, Event, Events, Node, Server, ServerConfig};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::PATIENCE;
pub(crate) use crate::common::{Ran, command, run};

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("timed out")
}

pub(crate) async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

pub(crate) async fn next_document(events: &mut Events) -> Document {
    match soon(events.next()).await.unwrap() {
        Event::Document(document) => document,
        notice => panic!("expected a document, got {notice:?}"),
    }
}

/// A node with its HTTP API, in a temporary folder.
pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) node: Node,
    pub(crate) folder: TempDir,
}

impl Site {
    pub(crate) async fn start() -> Self {
        Self::start_with(Config::default(), None).await
    }

    pub(crate) async fn start_with(config: Config, token: Option<&str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let node = Node::open(&folder, config).await.unwrap();
        let mut http = ServerConfig::default();
        http.address = Some("127.0.0.1:0".parse().unwrap());
        http.token = token.map(String::from);
        Self { server: Server::start(&node, http).await.unwrap(), node, folder }
    }

    /// Starts the API again, with the changes that `change` makes to what the folder remembers.
    pub(crate) async fn offering(mut self, change: impl FnOnce(&mut ServerConfig)) -> Self {
        self.server.stop().await;
        self.server = Server::start(&self.node, http_config(change)).await.unwrap();
        self
    }

    /// Why the API does not start with these changes.
    pub(crate) async fn refusing(&self, change: impl FnOnce(&mut ServerConfig)) -> String {
        let error = Server::start(&self.node, http_config(change)).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::BadSetting);
        error.to_string()
    }

    pub(crate) async fn neighbour(&self) -> Self {
        self.invitee(netx::Invite::default(), None).await
    }

    /// A new member, which may give itself a label.
    pub(crate) async fn invitee(&self, terms: netx::Invite, label: Option<&str>) -> Self {
        let mut config = Config::default();
        config.join = Some(self.node.invite_with(terms).unwrap().ticket);
        config.label = label.map(Into::into);
        Self::start_with(config, None).await
    }

    /// `line` is a method and a path, such as `GET /v1/status`.
    pub(crate) fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.server.url()))
    }

    pub(crate) async fn call(&self, line: &str, body: impl ToString) -> (u16, Value) {
        answer(self.request(line).body(body.to_string())).await
    }

    /// Starts a command against this node, in `folder`. Dropping it ends it.
    pub(crate) fn spawn(&self, folder: &Path, words: &[&str]) -> tokio::process::Child {
        let mut command = tokio::process::Command::from(command(folder, words));
        command.arg("--dir").arg(self.folder.path()).kill_on_drop(true).spawn().unwrap()
    }

    /// Runs a command against this node, in `folder`.
    pub(crate) async fn netx(&self, folder: &Path, words: &[&str]) -> Ran {
        let mut command = command(folder, words);
        command.arg("--dir").arg(self.folder.path());
        soon(tokio::task::spawn_blocking(move || run(command, b""))).await.unwrap()
    }
}

fn http_config(change: impl FnOnce(&mut ServerConfig)) -> ServerConfig {
    let mut config = ServerConfig::default();
    change(&mut config);
    config
}

/// The status, and the body as JSON if there is one.
pub(crate) async fn answer(request: RequestBuilder) -> (u16, Value) {
    let reply = request.send().await.unwrap();
    let status = reply.status().as_u16();
    let body = reply.bytes().await.unwrap();
    (status, if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() })
}

/// The next line of a stream that has only one to give.
pub(crate) async fn next_line(stream: &mut Response) -> Value {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        line.extend(stream.chunk().await.unwrap().expect("the stream ended"));
    }
    serde_json::from_slice(&line).unwrap()
}

pub(crate) fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

impl Ran {
    pub(crate) fn result(&self) -> (i32, &str) {
        (self.status, &self.stdout)
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, cause: &str) {
        assert!(self.status == 2 && self.stderr.contains(cause), "expected {cause:?} in {self:?}");
    }
}
