//! Network namespaces that a test makes, wired to each other and to nothing else.

use std::process::Command;

use crate::support::Member;

fn ip(words: &str) -> Result<(), String> {
    let output =
        Command::new("ip").args(words.split(' ')).output().map_err(|error| format!("ip: {error}"))?;
    let complaint = || format!("ip {words}: {}", String::from_utf8_lossy(&output.stderr).trim());
    output.status.success().then_some(()).ok_or_else(complaint)
}

/// Dropping it removes it, with its end of the wire.
pub(crate) struct Namespace {
    pub(crate) name: String,
    host: &'static str,
}

impl Namespace {
    pub(crate) fn new(host: &'static str) -> Result<Self, String> {
        let name = format!("netx-test-{:016x}", rand::random::<u64>());
        ip(&format!("netns add {name}"))?;
        Ok(Self { name, host })
    }

    /// Lays a wire of that name to another, with this one's end on `address`, and brings both ends up.
    pub(crate) fn wire(&self, name: &str, address: &str, other: &Self) -> Result<(), String> {
        self.ip(&format!("link add name {name} type veth peer name {name} netns {}", other.name))?;
        for (side, address) in [(self, address), (other, other.host)] {
            side.ip(&format!("address add {address}/24 dev {name}"))?;
            side.ip(&format!("link set dev {name} up"))?;
            side.ip("link set dev lo up")?;
        }
        Ok(())
    }

    /// Drops every packet that answers none of its own, as NAT does.
    pub(crate) fn add_firewall(&self) -> Result<(), String> {
        let chain =
            "type filter hook input priority 0; policy drop; iif lo accept; ct state established accept;";
        ip(&format!(
            "netns exec {} nft add table ip firewall ; add chain ip firewall input {{ {chain} }}",
            self.name
        ))
    }

    pub(crate) fn ip(&self, words: &str) -> Result<(), String> {
        ip(&format!("-netns {} {words}", self.name))
    }

    pub(crate) fn member(&self, inviter: Option<&Member>) -> Member {
        let mut member = Member::new(Some(&self.name));
        let listen = format!("{}:0", self.host);
        match inviter {
            Some(inviter) => member.join(inviter, &["--listen", &listen]),
            None => member.start(&["--listen", &listen]),
        }
        member
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if let Err(complaint) = ip(&format!("netns delete {}", self.name)) {
            eprintln!("{complaint}");
        }
    }
}
