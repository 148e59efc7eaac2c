//! `netx invite`, `members`, `grant`, `block`, `unblock`, `revoke`, `leave` and `export-key`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use netx::{Filter, Granted, Invitation, Member, MemberState, OverlayKey, Revocation, Revoked};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Common,
    client::{Client, names::Labels},
    filters::{self, Dialect},
    output::{Outcome, Output, counted, label, printable, say},
};

/// What a ticket or a grant gives.
#[derive(Args)]
struct TermsOptions {
    /// Its rights, with commas between [default for a ticket: read,publish,invite]
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',')]
    #[arg(value_parser = ["read", "publish", "invite", "admin", "none"])]
    may: Option<Vec<String>>,
    /// Let it publish only what matches this filter; '' lifts that
    #[arg(long, value_name = "XPATH")]
    publishes: Option<String>,
    /// Let it read only what matches this filter; '' lifts that
    #[arg(long, value_name = "XPATH")]
    reads: Option<String>,
    /// Vouch that it belongs to the organisation of this name; '' takes that back
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
}

impl TermsOptions {
    /// As the fields of a request, with the overlay's key if a file is named.
    fn fields(self, overlay_key: Option<PathBuf>) -> Result<Map<String, Value>> {
        let restriction = |text: Option<String>| match text.as_deref() {
            None | Some("") => Ok(json!(text)),
            Some(text) => self.dialect.parse(text).map(|source| source.to_json()),
        };
        let fields = [
            ("may", json!(self.may.map(|all| Vec::from_iter(all.into_iter().filter(|it| it != "none"))))),
            ("publishes", restriction(self.publishes)?),
            ("reads", restriction(self.reads)?),
            ("label", json!(self.label)),
            ("overlay_key", json!(overlay_key.map(OverlayKey::load).transpose()?)),
        ];
        Ok(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

#[derive(Args)]
pub(crate) struct GrantOptions {
    /// Its id or the start of that, or its label
    node: String,
    #[command(flatten)]
    terms: TermsOptions,
    /// Grant in the name of the overlay's key in this file, which is above every member
    #[arg(long, value_name = "FILE")]
    overlay_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct InviteOptions {
    #[command(flatten)]
    terms: TermsOptions,
    /// How long the ticket admits newcomers; those who joined in time stay [default: 1d]
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// Invite in the name of the overlay's key in this file, so that no member is above the newcomer
    #[arg(long, value_name = "FILE")]
    overlay_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RevokeOptions {
    /// Its id or the start of that, or its label
    node: String,
    /// Also shut out those that it invited, those that they invited, and so on
    #[arg(long)]
    with_invitees: bool,
    /// Let back in those that it has revoked, and undo its grants, as when a thief has used its key
    #[arg(long)]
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
    let mut terms = options.terms.fields(options.overlay_key)?;
    terms.extend(options.ttl.map(|ttl| ("ttl".into(), ttl.to_string().into())));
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
    let members = client.members(true).await?;
    if !out.wants_table() {
        members.iter().try_for_each(|member| out.either(member, describe(member)?))?;
        return Ok(Outcome::Done);
    }
    let labels = Labels::from_iter(members.clone());
    let shown = |all: &[Filter]| {
        anyhow::Ok(all.iter().map(filters::shown).collect::<Result<Vec<_>>>()?.join(" and "))
    };
    let row = |member: &Member| {
        Ok(vec![
            format!("{:.8}", member.id),
            label(&member.label, member.verified),
            state(member).into(),
            member.invited_by.map_or("the key".into(), |id| labels.name(id)),
            rights(member),
            shown(&member.publishes)?,
            shown(&member.reads)?,
        ])
    };
    let rows = members.iter().map(row).collect::<Result<Vec<_>>>()?;
    let header = ["ID", "LABEL", "STATE", "INVITED BY", "MAY", "PUBLISHES", "READS"];
    out.table(&header, rows, "this node has not been admitted yet").map(|()| Outcome::Done)
}

fn state(member: &Member) -> &'static str {
    match member.state {
        MemberState::Up if member.outbound_only => "up, outbound-only",
        MemberState::Up => "up",
        MemberState::Down if member.outbound_only => "down, outbound-only",
        MemberState::Down => "down",
        MemberState::Left => "left",
        MemberState::Revoked => "revoked",
        _ => "unknown",
    }
}

fn rights(member: &Member) -> String {
    let rights = Vec::from_iter(member.may.iter().map(ToString::to_string));
    if rights.is_empty() { "nothing".into() } else { rights.join(",") }
}

fn describe(member: &Member) -> Result<String> {
    let inviter = member.invited_by.map_or("the key".into(), |id| format!("{id:.8}"));
    let mut fields = vec![
        format!("{}  {:19}  invited by {inviter:8}", member.id, state(member)),
        label(&member.label, member.verified),
        format!("may {}", rights(member)),
    ];
    for (verb, all) in [("publishes", &member.publishes), ("reads", &member.reads)] {
        let shown = |filter: &Filter| Ok(format!("{verb} {}", printable(&filters::shown(filter)?)));
        fields.extend(all.iter().map(shown).collect::<Result<Vec<_>>>()?);
    }
    fields.retain(|field| !field.is_empty());
    Ok(fields.join("  "))
}

fn warn_if_untold(told: usize) {
    if told == 0 {
        say!("netx: no other member has heard of it yet; keep this node running until one connects");
    }
}

pub(crate) async fn grant(options: GrantOptions, client: &Client, out: &mut Output) -> Result<Outcome> {
    let mut grant = options.terms.fields(options.overlay_key)?;
    grant.insert("node".into(), options.node.into());
    let granted: Granted = client.call(client.request(Method::POST, &["grant"]).json(&grant)).await?;
    out.either(&granted, describe(&granted.member)?)?;
    warn_if_untold(granted.told);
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
    if let Some(id) = outcome.revoked.first() {
        say!(
            "netx: the documents that others kept from it are now left out of answers; `query` and `search` find them with --from {id}"
        );
    }
    warn_if_untold(outcome.told);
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
