//! A node's TOML file. Its keys are the options of `netx node`, so that no setting can be missing from it.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use netx::CitationRule;
use toml::{Table, Value};

use crate::{commands::publish, secrets, sources::hosted::Hosted};

pub(crate) const USUAL_NAME: &str = "netx.toml";

/// Two ways to give one setting.
const TICKETS: [&str; 2] = ["join", "join_file"];
const NO_SETTINGS: [&str; 6] = ["config", "detach", "help", "json", "tls-ca", "url"];

/// What a file has besides options.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub(crate) sources: Vec<Hosted>,
    pub(crate) citations: Vec<CitationRule>,
    /// Its keys that a flag or a variable has given too.
    pub(crate) overridden: Vec<String>,
}

/// A fault in arguments, without clap's advice on the command line.
pub(crate) fn first_line(error: &clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let lines = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
    anyhow!("{}", Vec::from_iter(lines).join(" ").trim_start_matches("error: "))
}

fn source(mut table: Table, file: &Path) -> Result<Hosted> {
    let name = table.remove("name").map(Value::try_into::<String>).transpose().context("in its name")?;
    ensure!(table.contains_key("feed") || table.contains_key("watch"), "it needs `feed` or `watch`");
    let grammar = publish::Options::augment_args(Command::new("pub").no_binary_name(true));
    let words = arguments(table, file, &grammar, |_| false)?;
    let options = publish::Options::from_arg_matches(
        &grammar.try_get_matches_from(words).map_err(|error| first_line(&error))?,
    )?;
    let usual_name = options.source_name()?;
    Ok(Hosted { name: name.unwrap_or(usual_name), options })
}

/// The file as further arguments, less what the command line or a variable has `given`. No error quotes a secret.
pub(crate) fn read(file: &Path, node: &Command, given: &ArgMatches) -> Result<(Vec<OsString>, Tables)> {
    let text = secrets::read(file)?;
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map_or(0, |before| before.matches('\n').count());
        anyhow!("line {}: {}", line + 1, error.message().trim())
    })?;
    let citations =
        table.remove("citation").map_or(Ok(Vec::new()), Value::try_into).context("in [[citation]]")?;
    let sources: Vec<Table> = table
        .remove("source")
        .map_or(Ok(Vec::new()), Value::try_into)
        .ok()
        .context("each source is a table, [[source]]")?;
    let mut tables = Tables { citations, ..Tables::default() };
    for (table, number) in sources.into_iter().zip(1..) {
        let mut source = source(table, file).with_context(|| format!("in source {number}"))?;
        if tables.sources.iter().any(|earlier| earlier.name == source.name) {
            source.name += &format!(" #{number}");
        }
        tables.sources.push(source);
    }
    let is_given =
        |id: &str| given.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue);
    let is_settled = |id: &str| is_given(id) || TICKETS.contains(&id) && TICKETS.into_iter().any(is_given);
    let is_overridden = |key: &&String| {
        node.get_arguments().any(|it| it.get_id() == &key.replace('-', "_") && is_given(it.get_id().as_str()))
    };
    tables.overridden = table.keys().filter(is_overridden).cloned().collect();
    Ok((arguments(table, file, node, is_settled)?, tables))
}

/// A table's keys as the options of a command. Paths start from the file.
fn arguments(
    table: Table,
    file: &Path,
    command: &Command,
    is_settled: impl Fn(&str) -> bool,
) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    for (key, value) in table {
        let long = key.replace('_', "-");
        let option = command
            .get_arguments()
            .find(|it| it.get_long() == Some(&long) && !NO_SETTINGS.contains(&&long[..]));
        let option = option.with_context(|| {
            format!("there is no setting {key:?}; `netx {} --help` lists them", command.get_name())
        })?;
        let id = option.get_id().as_str();
        if is_settled(id) {
            continue;
        }
        // An empty list must clear what the data folder remembers.
        if value.as_array().is_some_and(Vec::is_empty) && id != "worker_where" {
            arguments.push(format!("--{long}=").into());
        }
        let is_path = option.get_value_names().is_some_and(|names| names[0] == "FILE" || names[0] == "DIR");
        let values = match value {
            Value::Array(values) => values,
            Value::Table(pairs) if option.get_value_names().is_some_and(|names| names[0].contains('=')) => {
                pairs
                    .into_iter()
                    .flat_map(|(key, value)| {
                        let values = if let Value::Array(values) = value { values } else { vec![value] };
                        values.into_iter().map(move |value| {
                            value.as_str().map_or(value.clone(), |text| format!("{key}={text}").into())
                        })
                    })
                    .collect()
            }
            value => vec![value],
        };
        for value in values {
            let value: OsString = match value {
                Value::Boolean(is_set) if matches!(option.get_action(), ArgAction::SetTrue) => {
                    arguments.extend(is_set.then(|| format!("--{long}").into()));
                    continue;
                }
                Value::String(path) if is_path && !["", "-"].contains(&&path[..]) => {
                    file.with_file_name("").join(path).into()
                }
                Value::String(ref pair)
                    if let (Some((root, path)), "schema") = (pair.split_once('='), id) =>
                {
                    OsString::from_iter([
                        format!("{root}=").into(),
                        file.with_file_name("").join(path).into_os_string(),
                    ])
                }
                Value::String(text) => text.into(),
                Value::Integer(number) => number.to_string().into(),
                Value::Boolean(is_set) => is_set.to_string().into(),
                _ => bail!("{key} must be a string, a whole number, true, false or a list"),
            };
            arguments.push(OsString::from_iter([format!("--{long}=").into(), value]));
        }
    }
    Ok(arguments)
}
