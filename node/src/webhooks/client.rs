//! How netx behaves as a client of other people's web servers.

use std::time::{Duration, SystemTime};

use reqwest::{Client, ClientBuilder, Response, header::RETRY_AFTER};

/// A server that asks for a longer wait is more likely mistaken.
const RETRY_AFTER_MAX: Duration = Duration::from_hours(24);

/// A client that names itself, and never tells a redirect's target where it came from, which may hold a key.
pub fn builder() -> ClientBuilder {
    Client::builder().user_agent(concat!("netx/", env!("CARGO_PKG_VERSION"))).referer(false)
}

/// How long a reply asks its client to wait.
pub fn retry_after(reply: &Response) -> Option<Duration> {
    let text = reply.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(RETRY_AFTER_MAX))
}
