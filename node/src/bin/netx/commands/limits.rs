//! The limits on documents and filters, which a node and the offline commands take alike, and those
//! on members.

use std::num::NonZeroU32;

use clap::Args;
use netx::Config;
use netx_xpath::Limits;

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitOptions {
    /// A document's size, before and after its entities are expanded
    #[arg(long, value_name = "BYTES", env = "NETX_DOCUMENT_BYTES_MAX")]
    #[arg(default_value_t = Limits::default().document_bytes_max)]
    document_bytes_max: usize,
    /// How deep elements may nest
    #[arg(long, value_name = "N", env = "NETX_DEPTH_MAX", default_value_t = Limits::default().depth_max)]
    depth_max: usize,
    /// An XPath's or a keyword query's length
    #[arg(long, value_name = "BYTES", env = "NETX_XPATH_BYTES_MAX")]
    #[arg(default_value_t = Limits::default().xpath_bytes_max)]
    xpath_bytes_max: usize,
    /// How deep an XPath or a keyword query may nest
    #[arg(long, value_name = "N", env = "NETX_XPATH_DEPTH_MAX")]
    #[arg(default_value_t = Limits::default().xpath_depth_max)]
    xpath_depth_max: usize,
    /// The work of one filter on one document, in about the cost of looking at one node
    #[arg(long, value_name = "N", env = "NETX_WORK_MAX", default_value_t = Limits::default().work_max)]
    work_max: u64,
}

impl LimitOptions {
    pub(crate) fn limits(&self) -> Limits {
        let Self { document_bytes_max, depth_max, xpath_bytes_max, xpath_depth_max, work_max } = *self;
        Limits { document_bytes_max, depth_max, xpath_bytes_max, xpath_depth_max, work_max }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Quotas for each member")]
pub(crate) struct QuotaOptions {
    /// Its subscriptions
    #[arg(long, value_name = "N", env = "NETX_SUBSCRIPTIONS_MAX")]
    #[arg(default_value_t = Config::default().subscriptions_max)]
    subscriptions_max: u64,
    /// Its records in the overlay's index
    #[arg(long, value_name = "BYTES", env = "NETX_INDEX_BYTES_MAX")]
    #[arg(default_value_t = Config::default().index_bytes_max)]
    index_bytes_max: u64,
    /// Its requests to this node
    #[arg(long, value_name = "N", env = "NETX_REQUESTS_PER_SECOND_MAX")]
    #[arg(default_value_t = Config::default().requests_per_second_max)]
    requests_per_second_max: NonZeroU32,
    /// What it may leave here for one absent subscriber
    #[arg(long, value_name = "BYTES", env = "NETX_MAILBOX_BYTES_MAX")]
    #[arg(default_value_t = Config::default().mailbox_bytes_max)]
    mailbox_bytes_max: u64,
}

impl QuotaOptions {
    pub(crate) fn apply(&self, config: &mut Config) {
        config.subscriptions_max = self.subscriptions_max;
        config.index_bytes_max = self.index_bytes_max;
        config.requests_per_second_max = self.requests_per_second_max;
        config.mailbox_bytes_max = self.mailbox_bytes_max;
    }
}
