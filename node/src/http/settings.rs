//! How to offer HTTP, and what the data folder remembers of that.

use std::{
    fmt,
    net::SocketAddr,
    path::{self, PathBuf},
};

use data_encoding::HEXLOWER;
use netx_storage::Folder;
use serde::{Deserialize, Serialize};

use super::tls::Tls;
use crate::{Error, ErrorCode};

const SETTINGS_FILE: &str = "http";
/// What clients that are given the data folder trust.
const CERTIFICATE_FILE: &str = "api.der";
/// Apart from the rest, for clients to read.
const TOKEN_FILE: &str = "token";
/// The token that the node makes, which counts while it has been given none.
pub(super) const MADE_TOKEN_FILE: &str = "api.token";

/// How to offer HTTP. What is `None` stays as it was at the last start on the same data folder, and an empty
/// value clears it.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// Where to listen. At first, port 4471 on loopback, or a free port if that is taken.
    pub address: Option<SocketAddr>,
    /// What every request must show as `Authorization: Bearer`. Any address but loopback needs one. Without it,
    /// programs of the node's own user need none, and others need the one in the data folder's file `api.token`.
    pub token: Option<String>,
    /// Further tokens, which may query, search, get and watch, and change nothing.
    pub read_tokens: Option<Vec<String>>,
    /// Further tokens, which may publish documents and do nothing else.
    pub publish_tokens: Option<Vec<String>>,
    /// The sites whose pages may use the API, such as `https://app.example`.
    pub allow_origins: Option<Vec<String>>,
    /// The names that clients may reach it by, besides `localhost` and those in its certificate.
    pub allow_hosts: Option<Vec<String>>,
    /// A PEM file with the certificate to offer TLS with, and then any intermediate ones.
    pub tls_cert: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub tls_key: Option<PathBuf>,
    /// How many connections are served at once. It holds for one run.
    pub connections_max: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            address: None,
            token: None,
            read_tokens: None,
            publish_tokens: None,
            allow_origins: None,
            allow_hosts: None,
            tls_cert: None,
            tls_key: None,
            // Half of the files that a process may usually have open.
            connections_max: 512,
        }
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("address", &self.address)
            .field("allow_origins", &self.allow_origins)
            .field("allow_hosts", &self.allow_hosts)
            .field("connections_max", &self.connections_max)
            .finish_non_exhaustive()
    }
}

/// What is in force. It has secrets, and so no `Debug`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub(super) address: Option<SocketAddr>,
    #[serde(skip)]
    pub(super) token: Option<String>,
    #[serde(skip)]
    pub(super) made_token: String,
    pub(super) read_tokens: Vec<String>,
    pub(super) publish_tokens: Vec<String>,
    pub(super) allow_origins: Vec<String>,
    pub(super) allow_hosts: Vec<String>,
    pub(super) tls_cert: Option<PathBuf>,
    pub(super) tls_key: Option<PathBuf>,
}

pub(super) fn bad_setting(complaint: impl fmt::Display) -> Error {
    Error::new(ErrorCode::BadSetting, complaint)
}

impl Settings {
    /// Those of the last start, changed by `config`.
    pub(super) fn recall(folder: &Folder, config: ServerConfig) -> Result<Self, Error> {
        let last = folder.read(SETTINGS_FILE)?.map(|json| serde_json::from_slice::<Self>(&json)).transpose();
        // The parser's own words might quote a token.
        let last = last.map_err(|_| {
            let path = folder.path().join(SETTINGS_FILE);
            let complaint = "is damaged: remove it, and give the HTTP options again";
            Error::new(ErrorCode::Storage, format!("{} {complaint}", path.display()))
        })?;
        let last = last.unwrap_or_default();
        let last_token = read_token(folder, TOKEN_FILE)?;
        let made_token = read_token(folder, MADE_TOKEN_FILE)?;
        let list = |given: Option<Vec<String>>, last| {
            given.unwrap_or(last).into_iter().filter(|item| !item.is_empty()).collect()
        };
        Ok(Self {
            address: config.address.or(last.address),
            token: config.token.or(last_token).filter(|token| !token.is_empty()),
            made_token: made_token.unwrap_or_else(|| HEXLOWER.encode(&rand::random::<[u8; 32]>())),
            read_tokens: list(config.read_tokens, last.read_tokens),
            publish_tokens: list(config.publish_tokens, last.publish_tokens),
            allow_origins: list(config.allow_origins, last.allow_origins),
            allow_hosts: list(config.allow_hosts, last.allow_hosts),
            tls_cert: lasting(config.tls_cert.or(last.tls_cert))?,
            tls_key: lasting(config.tls_key.or(last.tls_key))?,
        })
    }

    pub(super) fn remember(&self, folder: &Folder, tls: Option<&Tls>) -> Result<(), Error> {
        tls.iter().try_for_each(|tls| folder.write(CERTIFICATE_FILE, &tls.certificate))?;
        let json = serde_json::to_vec(self).map_err(bad_setting)?;
        folder.write(TOKEN_FILE, self.token.as_deref().unwrap_or_default().as_bytes())?;
        let made_token = if self.token.is_some() { "" } else { &self.made_token };
        folder.write(MADE_TOKEN_FILE, made_token.as_bytes())?;
        Ok(folder.write(SETTINGS_FILE, &json)?)
    }

    pub(super) fn on_loopback(&self) -> bool {
        self.address.is_none_or(|address| address.ip().is_loopback())
    }
}

fn read_token(folder: &Folder, file: &str) -> Result<Option<String>, Error> {
    let token = folder.read(file)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    Ok(token.filter(|token| !token.is_empty()))
}

/// The next start may be in another working folder. Links stay, since renewing a certificate may move them.
fn lasting(path: Option<PathBuf>) -> Result<Option<PathBuf>, Error> {
    let path = path.filter(|path| !path.as_os_str().is_empty()).map(path::absolute).transpose();
    path.map_err(|cause| bad_setting(format!("cannot find the TLS files: {cause}")))
}
