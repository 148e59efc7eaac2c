//! What a request's token entitles it to.

use axum::{extract::Request, http::HeaderMap};

use super::{
    request::header_lossy,
    settings::{MADE_TOKEN_FILE, Settings, bad_setting},
};
use crate::{Error, ErrorCode};

/// What a route needs, or a request has. Each request that reaches a handler has one among its extensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Anybody,
    /// As `ReadOnly`, except that the handler also gets those who are refused, as `Anybody`.
    Public,
    AnyToken,
    ReadOnly,
    PublishOnly,
    Full,
}

/// Among a request's extensions, it says that the node's own user is asking.
#[derive(Clone, Copy)]
pub(super) struct OwnUser;

/// What a request was let in by.
#[derive(Clone, Copy)]
pub(super) enum Credential {
    Token(blake3::Hash, Access),
    OwnUser,
}

pub(super) struct Tokens {
    /// Hashes compare in constant time.
    hashes: Vec<(blake3::Hash, Access)>,
    is_given: bool,
}

impl Tokens {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let Settings { token, made_token, read_tokens, publish_tokens, .. } = settings;
        let full = token.as_ref().unwrap_or(made_token);
        let all = read_tokens.iter().map(|token| (token, Access::ReadOnly));
        let all = all
            .chain(publish_tokens.iter().map(|token| (token, Access::PublishOnly)))
            .chain([(full, Access::Full)]);
        Err(bad_setting(if token.is_none() && !settings.on_loopback() {
            "HTTP on any address but loopback needs a token (--token or NETX_TOKEN)"
        } else if read_tokens.contains(full) {
            "a read-only token must differ from the full one"
        } else if publish_tokens.iter().any(|token| token == full || read_tokens.contains(token)) {
            "a publish token must differ from the full one and from the read-only ones"
        } else if !all.clone().all(|(token, _)| token.bytes().all(|byte| byte.is_ascii_graphic())) {
            "a token is printable ASCII with no spaces"
        } else {
            let hashes = all.map(|(token, access)| (blake3::hash(token.as_bytes()), access)).collect();
            return Ok(Self { hashes, is_given: token.is_some() });
        }))
    }

    pub(super) fn honours(&self, credential: Credential) -> bool {
        match credential {
            Credential::Token(hash, access) => self.hashes.contains(&(hash, access)),
            Credential::OwnUser => !self.is_given,
        }
    }

    pub(super) fn credential(&self, request: &Request) -> Result<Credential, Error> {
        let shown = bearer_token(request.headers());
        let complaint = match self.hashes.iter().find(|(hash, _)| Some(*hash) == shown) {
            Some(&(hash, access)) => return Ok(Credential::Token(hash, access)),
            None if !self.is_given && request.extensions().get::<OwnUser>().is_some() => {
                return Ok(Credential::OwnUser);
            }
            None if shown.is_some() => "the token is not this node's".into(),
            None if self.is_given => "this node needs its token, as `Authorization: Bearer TOKEN`".into(),
            None => format!(
                "this request is not known to come from the node's own user, so it needs the token in the data \
                 folder's file {MADE_TOKEN_FILE}, as `Authorization: Bearer TOKEN`"
            ),
        };
        Err(Error::new(ErrorCode::Unauthorized, complaint))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<blake3::Hash> {
    let authorization = header_lossy(headers, "authorization")?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| blake3::hash(token.trim().as_bytes()))
}
