//! What a node is told at its start, and what it remembers of that.

use std::net::{Ipv4Addr, SocketAddr};

use netx_schemas::Ticket;
use serde::{Deserialize, Serialize};

use crate::{NetError, address, label::is_label};

/// How to start. What is left out stays as it was at the last start.
#[derive(Clone, Debug)]
pub struct NetConfig {
    /// At first, a free port on loopback.
    pub listen: Option<SocketAddr>,
    /// The `HOST:PORT` that others should dial. An empty one clears it.
    pub advertise: Option<String>,
    /// An empty one clears it.
    pub label: Option<String>,
    /// Others cannot dial it, and reach it through relays.
    pub outbound_only: Option<bool>,
    /// The overlay to join. Without it, a first start founds one.
    pub join: Option<Ticket>,
    /// The largest request or reply that it takes.
    pub message_bytes_max: usize,
    /// Past this many peers, idle connections are closed.
    pub connections_max: usize,
}

/// What a start leaves to the next.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) listen: SocketAddr,
    pub(crate) advertise: Option<String>,
    pub(crate) label: Option<String>,
    pub(crate) outbound_only: bool,
}

impl Settings {
    pub(crate) fn merge(last: Option<Self>, config: &NetConfig) -> Result<Self, NetError> {
        let last = last.unwrap_or(Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertise: None,
            label: None,
            outbound_only: false,
        });
        let either = |given: &Option<String>, last| given.clone().or(last).filter(|text| !text.is_empty());
        let advertise = either(&config.advertise, last.advertise);
        let label = either(&config.label, last.label);
        if let Some(advertise) = advertise.as_ref().filter(|text| !address::is_valid(text)) {
            return Err(NetError::Advertise(advertise.clone()));
        }
        if !label.as_deref().is_none_or(is_label) {
            return Err(NetError::Label);
        }
        let outbound_only = config.outbound_only.unwrap_or(last.outbound_only);
        if outbound_only && advertise.is_some() {
            return Err(NetError::OutboundOnly("has no address to advertise; an empty one clears it"));
        }
        Ok(Self { listen: config.listen.unwrap_or(last.listen), advertise, label, outbound_only })
    }
}
