//! `netx invite`, `members`, `block`, `unblock`, `revoke`, `leave` and `export-key`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use netx::{Invitation, Invite, Member, MemberState, OverlayKey, Revocation, Revoked};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Common,
    client::Client,
    output::{Outcome, Output, counted, printable, say},
};

#[derive(Args)]
pub(crate) struct InviteOptions {
    /// How long the ticket admits newcomers; those who joined in time stay [default: 1d]
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// Invite in the name of the overlay's key in this file, so that no member is above the newcomer
    #[arg(long, value_name = "FILE")]
    overlay_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RevokeOptions {
    /// Its id, or its label
    node: String,
    /// Also shut out those that it invited, those that they invited, and so on
    #[arg(long)]
    with_invitees: bool,
    /// Let back in those that it has revoked, as when a thief has used its key
    #[arg(long, conflicts_with = "with_invitees")]
    undo_revocations: bool,
    /// Revoke in the name of the overlay's key in this file, which is above every member
    #[arg(long, value_name = "FILE")]
    overlay_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ExportOptions {
    /// A new file, which only its owner can read
    file: PathBuf,
    /// Leave a copy in the data folder, where a thief of the folder would find it
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn invite(options: InviteOptions, client: &Client, out: &mut Output) -> Result<Outcome> {
    let mut terms = Invite::default();
    if let Some(ttl) = options.ttl {
        terms = terms.ttl(ttl.into());
    }
    if let Some(file) = options.overlay_key {
        terms = terms.overlay_key(OverlayKey::load(file)?);
    }
    let invitation: Invitation = client.call(client.request(Method::POST, &["invite"]).json(&terms)).await?;
    if invitation.loopback_only {
        say!(
            "netx: this node listens on loopback only; for other machines to join, restart it with --listen"
        );
    }
    out.either(&invitation, &invitation.ticket)?;
    Ok(Outcome::Done)
}

pub(crate) async fn list(client: &Client, out: &mut Output) -> Result<Outcome> {
    #[derive(Deserialize)]
    struct List {
        members: Vec<Member>,
    }
    let list: List = client.call(client.request(Method::GET, &["members"])).await?;
    for member in &list.members {
        let state = match member.state {
            MemberState::Up if member.outbound_only => "up, outbound-only",
            MemberState::Up => "up",
            MemberState::Down if member.outbound_only => "down, outbound-only",
            MemberState::Down => "down",
            MemberState::Left => "left",
            MemberState::Revoked => "revoked",
            _ => "unknown",
        };
        let inviter = member.invited_by.map_or("the key".into(), |id| format!("{id:.8}"));
        let label = printable(member.label.as_deref().unwrap_or_default());
        out.either(member, format!("{}  {state:19}  invited by {inviter:8}  {label}", member.id).trim_end())?;
    }
    Ok(Outcome::Done)
}

pub(crate) async fn revoke(options: RevokeOptions, client: &Client, out: &mut Output) -> Result<Outcome> {
    let RevokeOptions { node, with_invitees, undo_revocations, overlay_key } = options;
    let mut revocation =
        Revocation::new(node).with_invitees(with_invitees).undo_revocations(undo_revocations);
    if let Some(file) = overlay_key {
        revocation = revocation.overlay_key(OverlayKey::load(file)?);
    }
    let outcome: Revoked = client.call(client.request(Method::POST, &["revoke"]).json(&revocation)).await?;
    let groups = [("revoked", &outcome.revoked), ("kept", &outcome.kept), ("restored", &outcome.restored)];
    let lines =
        groups.into_iter().flat_map(|(word, ids)| ids.iter().map(move |id| format!("{word:8}  {id}")));
    out.either(&outcome, Vec::from_iter(lines).join("\n"))?;
    if !outcome.kept.is_empty() {
        let kept = counted(outcome.kept.len(), "member");
        say!("netx: kept {kept} that it invited or shared a ticket with; revoke any that you do not know");
    }
    if outcome.told == 0 {
        say!("netx: no other member has heard of it yet; keep this node running until one connects");
    }
    Ok(Outcome::Done)
}

pub(crate) async fn set_block(route: &str, node: &str, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::POST, &[route]).json(&json!({ "node": node }))).await?;
    Ok(Outcome::Done)
}

pub(crate) async fn leave(client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::POST, &["leave"])).await?;
    say!("netx: the node has left its overlay for good, and stopped");
    Ok(Outcome::Done)
}

pub(crate) async fn export_key(options: ExportOptions, common: &Common, client: &Client) -> Result<Outcome> {
    #[derive(Serialize, Deserialize)]
    struct Key {
        overlay_key: OverlayKey,
    }
    let ExportOptions { file, keep } = options;
    let is_inside = common.url.is_none() && is_within(&file, &common.folder()?).unwrap_or(false);
    ensure!(
        !is_inside,
        "name a file outside the data folder, or a thief of the folder would have the key too"
    );
    let key: Key = client.call(client.request(Method::POST, &["export-key"])).await?;
    key.overlay_key.save(&file)?;
    if !keep {
        client.send(client.request(Method::POST, &["forget-key"]).json(&key)).await?;
        say!("netx: {} is now the only copy of the overlay's key; keep it off this machine", file.display());
    }
    Ok(Outcome::Done)
}

fn is_within(file: &Path, folder: &Path) -> Option<bool> {
    let parent = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
    Some(parent.starts_with(folder.canonicalize().ok()?))
}
