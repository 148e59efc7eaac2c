//! Who may use the API: programs on this machine, or those with the token. Never another site's page.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{Error, ErrorCode, NodeId};

pub(super) struct Guard {
    id: NodeId,
    on_loopback: bool,
    /// Hashes compare in constant time.
    token: Option<blake3::Hash>,
}

impl Guard {
    pub(super) fn new(id: NodeId, on_loopback: bool, token: Option<&str>) -> Result<Self, Error> {
        let complaint = match token {
            None if !on_loopback => "HTTP on any address but loopback needs a token (--token or NETX_TOKEN)",
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                "a token is printable ASCII with no spaces"
            }
            _ => {
                return Ok(Self {
                    id,
                    on_loopback,
                    token: token.map(|token| blake3::hash(token.as_bytes())),
                });
            }
        };
        Err(Error::new(ErrorCode::BadSetting, complaint))
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Error> {
        let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let foreign = |complaint: String| Err(Error::new(ErrorCode::ForeignOrigin, complaint));

        // A page can point its own host name at loopback. Elsewhere names are unknown, and the token guards.
        let host = text("host").unwrap_or_default();
        if self.on_loopback && !names_loopback(&host) {
            return foreign(format!(
                "the Host {host:?} is not this node's: use localhost or a loopback address"
            ));
        }
        if let Some(origin) = text("origin")
            && origin.split_once("://").is_none_or(|(_, site)| !site.eq_ignore_ascii_case(&host))
        {
            return foreign(format!("requests from the Origin {origin:?} are refused"));
        }
        // Browsers send no Origin for an image or a link, which could still take a consumer's place.
        if text("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
            return foreign("requests from other sites' pages are refused".into());
        }

        // After a crash, a data folder's `api` file may name a port that another node has since taken.
        if let Some(meant) = text("netx-node")
            && meant.parse() != Ok(self.id)
        {
            let complaint = format!("this address is now served by node {:.8}, not by {meant:.8}", self.id);
            return Err(Error::new(ErrorCode::WrongNode, complaint));
        }

        let Some(token) = self.token else { return Ok(()) };
        let complaint = match text("authorization").as_deref().and_then(|value| value.split_once(' ')) {
            Some((scheme, shown)) if scheme.eq_ignore_ascii_case("bearer") => {
                if blake3::hash(shown.trim().as_bytes()) == token {
                    return Ok(());
                }
                "the token is not this node's"
            }
            _ => "this node needs its token, as `Authorization: Bearer TOKEN`",
        };
        Err(Error::new(ErrorCode::Unauthorized, complaint))
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

pub(super) async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    // A document opened in a browser is another node's text, and must not run scripts from this origin.
    let headers = response.headers_mut();
    headers
        .entry(header::CONTENT_SECURITY_POLICY)
        .or_insert(HeaderValue::from_static("default-src 'none'; sandbox"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
