//! Keeps tickets, tokens and keys out of the process list, and out of error messages, which end up in logs.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, Read},
    path::Path,
    process::Command,
};

use anyhow::{Result, bail};
use clap::error::{ContextKind, ContextValue, ErrorKind};

const FILE_BYTES_MAX: u64 = 1 << 20;
/// Longer than a hash, so that a file's name is not taken for a ticket.
const TICKET_CHARACTERS_MIN: usize = 65;
/// Parts of the names of the options that take a secret, which most misspellings keep.
const SECRET_OPTIONS: [&str; 6] = ["tok", "secret", "webhook", "join", "ticket", "tls"];
/// The options of `netx node` that take a secret, each with its variable.
const SECRET_VARIABLES: [(&str, &str); 4] = [
    ("--join", "NETX_JOIN"),
    ("--token", "NETX_TOKEN"),
    ("--read-token", "NETX_READ_TOKEN"),
    ("--publish-token", "NETX_PUBLISH_TOKEN"),
];

/// Gives a child this command's arguments. Every user can list those, so secrets go in its environment instead.
pub(crate) fn pass_arguments(child: &mut Command) {
    let mut secrets = BTreeMap::<&str, Vec<String>>::new();
    let mut arguments = env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        let (option, value) =
            text.split_once('=').map_or((&*text, None), |(option, value)| (option, Some(value)));
        let Some((_, variable)) = SECRET_VARIABLES.iter().find(|(secret, _)| *secret == option) else {
            child.arg(argument);
            continue;
        };
        let value = value.map(String::from).or_else(|| arguments.next()?.into_string().ok());
        secrets.entry(variable).or_default().extend(value);
    }
    child.envs(secrets.into_iter().map(|(variable, values)| (variable, values.join("\n"))));
}

/// A file's text, or for `-` standard input's. No error quotes the path, which by mistake may be the secret.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(FILE_BYTES_MAX).read_to_end(&mut bytes)?;
    // It follows a byte order mark, as PowerShell writes one.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

fn words() -> Vec<String> {
    env::args_os().map(|word| word.to_string_lossy().into()).collect()
}

fn has_ticket(text: &str) -> bool {
    text.split("netx").skip(1).filter_map(|rest| rest.split_once('-')).any(|(version, body)| {
        version.parse::<u32>().is_ok()
            && body.bytes().take_while(u8::is_ascii_alphanumeric).count() >= TICKET_CHARACTERS_MIN
    })
}

fn has_overlay_key(text: &str) -> bool {
    text.find("netx-overlay-key-").is_some_and(|start| text[start..].parse::<netx::OverlayKey>().is_ok())
}

/// Anywhere but in its own place, a ticket would be quoted as a bad value, or even sent to other nodes.
pub(crate) fn refuse_stray_tickets() -> Result<()> {
    for (before, pair) in words().array_windows().enumerate() {
        let [option, word] = pair;
        if has_overlay_key(word) {
            bail!("argument {} is an overlay's key: give the name of its file to --overlay-key", before + 1);
        }
        if has_ticket(word) && option != "--join" && !word.starts_with("--join=") {
            bail!("argument {} is a ticket, which belongs after `netx node --join`", before + 1);
        }
    }
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("NETX_") && name != "NETX_JOIN" && has_ticket(&value.to_string_lossy()) {
            bail!("{name} is a ticket, which belongs in NETX_JOIN");
        }
    }
    Ok(())
}

/// clap quotes a word that it did not expect. If that might be a secret, this gives its position instead.
pub(crate) fn unquoted(mut error: clap::Error) -> clap::Error {
    let slot = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => return error,
    };
    let (Some(ContextValue::String(stray)), words) = (error.get(slot), words()) else { return error };
    let takes_secret = |word: &String| {
        word.starts_with('-') && SECRET_OPTIONS.iter().any(|part| word.to_lowercase().contains(part))
    };
    let is_name = (stray.starts_with('-') || slot == ContextKind::InvalidSubcommand)
        && stray.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    if is_name && !words.iter().any(takes_secret) {
        return error;
    }
    let position = words.iter().rposition(|word| word == stray);
    let position = position.or_else(|| words.iter().rposition(|word| word.starts_with(stray)));
    let shown = position.map_or("<hidden>".into(), |position| format!("<argument {position}>"));
    error.insert(slot, ContextValue::String(shown));
    error.remove(ContextKind::Suggested);
    error
}
