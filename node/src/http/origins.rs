//! Keeps out the pages of other sites, which a browser would let call any address that it can reach.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    response::{IntoResponse, Response},
};
use reqwest::Url;

use super::{
    request::header_lossy,
    settings::{Settings, bad_setting},
    tls::Tls,
};
use crate::{Error, ErrorCode};

pub(super) struct AllowedOrigins {
    on_loopback: bool,
    tls: Option<Tls>,
    hosts: Vec<String>,
    /// As browsers write them.
    origins: Vec<HeaderValue>,
}

impl AllowedOrigins {
    pub(super) fn new(settings: &Settings, tls: Option<Tls>) -> Result<Self, Error> {
        let is_name = |host: &String| host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        if !settings.allow_hosts.iter().all(is_name) {
            return Err(bad_setting(
                "--allow-host takes a name such as node.example, with no port or wildcard",
            ));
        }
        let origins = settings.allow_origins.iter().map(|text| origin_of(text)).collect::<Option<_>>();
        let origins = origins.ok_or_else(|| {
            bad_setting("--allow-origin takes a site such as https://app.example, with no path or wildcard")
        })?;
        Ok(Self { on_loopback: settings.on_loopback(), tls, hosts: settings.allow_hosts.clone(), origins })
    }

    /// The request's `Origin`, if that is one of the other sites that are let in.
    pub(super) fn guest(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        headers.get(header::ORIGIN).filter(|origin| self.origins.contains(origin)).cloned()
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Error> {
        let host = header_lossy(headers, "host").unwrap_or_default();
        let complaint = if !self.is_own_host(&host) {
            format!("the Host {host:?} is not this node's: use its address, or start it with --allow-host")
        } else if self.guest(headers).is_some() {
            return Ok(());
        } else if let Some(origin) = header_lossy(headers, "origin")
            && !self.is_own_origin(&origin, &host)
        {
            format!("requests from the Origin {origin:?} are refused unless --allow-origin names it")
        } else if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
            // Browsers send no Origin for an image or a link, which could still take a consumer lock.
            "requests from other sites' pages are refused".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::ForeignOrigin, complaint))
    }

    /// A site can point its own name at this node, but it cannot do that with an address.
    fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.on_loopback)
            || name.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
            || self.tls.as_ref().is_some_and(|tls| tls.names(name))
    }

    /// A proxy in front may have added TLS.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let plain = origin.strip_prefix("http://").filter(|_| self.tls.is_none());
        plain.or(origin.strip_prefix("https://")).is_some_and(|site| site.eq_ignore_ascii_case(host))
    }
}

fn origin_of(text: &str) -> Option<HeaderValue> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let origin = url.origin().ascii_serialization();
    let is_bare = url.as_str().strip_suffix('/') == Some(&origin) && !origin.contains('*');
    origin.parse().ok().filter(|_| is_bare)
}

/// Consent, if this is a browser asking whether it may send a request. It shows no token when it asks.
pub(super) fn preflight(request: &Request) -> Option<Response> {
    let asked = request.headers();
    let method = asked.get(header::ACCESS_CONTROL_REQUEST_METHOD)?;
    (request.method() == Method::OPTIONS).then(|| {
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
        if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
        }
        headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        headers.insert("access-control-allow-private-network", HeaderValue::from_static("true"));
        (StatusCode::NO_CONTENT, headers).into_response()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_any_address_is_its_own_but_not_any_name() {
        let settings = Settings {
            address: Some("0.0.0.0:4471".parse().unwrap()),
            allow_hosts: vec!["Node.example".into()],
            ..Settings::default()
        };
        let origins = AllowedOrigins::new(&settings, None).unwrap();
        for own in ["192.0.2.1:4471", "[2001:db8::1]", "localhost", "node.EXAMPLE:80"] {
            assert!(origins.is_own_host(own), "{own}");
        }
        for foreign in ["", "page.example", "node.example.page.example", "192.0.2.1.page.example"] {
            assert!(!origins.is_own_host(foreign), "{foreign}");
        }
        assert!(!AllowedOrigins::new(&Settings::default(), None).unwrap().is_own_host("192.0.2.1"));
    }

    #[test]
    fn an_allowed_origin_is_one_whole_site() {
        assert_eq!(origin_of("HTTPS://App.example:443/").unwrap(), "https://app.example");
        for bad in
            ["*", "null", "app.example", "https://*.example", "https://a.example/b", "http://a@b", "file:///"]
        {
            assert_eq!(origin_of(bad), None, "{bad}");
        }
    }
}
