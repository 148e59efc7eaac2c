//! What a node is told at its start, and what it remembers of that.

use std::net::{Ipv4Addr, SocketAddr};

use netx_schemas::Ticket;
use serde::{Deserialize, Serialize};

use super::{NetError, address};

pub(super) const LABEL_BYTES_MAX: usize = 128;

/// How to start. What is left out stays as it was at the last start.
#[derive(Clone, Debug)]
pub(crate) struct NetConfig {
    /// At first, a free port on loopback.
    pub(crate) listen: Option<SocketAddr>,
    /// The `HOST:PORT` that others should dial. An empty one clears it.
    pub(crate) advertise: Option<String>,
    /// An empty one clears it.
    pub(crate) label: Option<String>,
    pub(crate) outbound_only: Option<bool>,
    pub(crate) join: Option<Ticket>,
    pub(crate) message_bytes_max: usize,
    pub(crate) connections_max: usize,
}

/// What a start leaves to the next.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) listen: SocketAddr,
    pub(super) advertise: Option<String>,
    pub(super) label: Option<String>,
    pub(super) outbound_only: bool,
}

impl Settings {
    pub(super) fn merge(last: Option<Self>, config: &NetConfig) -> Result<Self, NetError> {
        let last = last.unwrap_or(Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertise: None,
            label: None,
            outbound_only: false,
        });
        let either = |given: &Option<String>, last| given.clone().or(last).filter(|text| !text.is_empty());
        let (advertise, label) =
            (either(&config.advertise, last.advertise), either(&config.label, last.label));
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

pub(super) fn is_label(text: &str) -> bool {
    text.len() <= LABEL_BYTES_MAX && !text.contains(char::is_control)
}
