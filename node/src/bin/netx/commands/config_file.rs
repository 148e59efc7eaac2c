//! A node's TOML file. Its keys are the options of `netx node`, so that no setting can be missing from it.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgAction, ArgMatches, Command, parser::ValueSource};
use toml::{Table, Value};

use crate::secrets;

pub(crate) const USUAL_NAME: &str = "netx.toml";

/// Two ways to give one setting.
const TICKETS: [&str; 2] = ["join", "join_file"];
const NO_SETTINGS: [&str; 6] = ["config", "detach", "help", "json", "tls-ca", "url"];

/// The file as further arguments, less what the command line or a variable has `given`. No error quotes a value.
pub(crate) fn arguments(file: &Path, node: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = secrets::read(file)?;
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map_or(0, |before| before.matches('\n').count());
        anyhow!("line {}: {}", line + 1, error.message().trim())
    })?;
    let mut arguments = Vec::new();
    for (key, value) in table {
        let long = key.replace('_', "-");
        let option =
            node.get_arguments().find(|it| it.get_long() == Some(&long) && !NO_SETTINGS.contains(&&long[..]));
        let option =
            option.with_context(|| format!("there is no setting {key:?}; `netx node --help` lists them"))?;
        let id = option.get_id().as_str();
        let is_given =
            |id: &&str| given.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue);
        if is_given(&id) || TICKETS.contains(&id) && TICKETS.iter().any(is_given) {
            continue;
        }
        // An empty list must clear what the data folder remembers.
        if value.as_array().is_some_and(Vec::is_empty) && id != "worker_where" {
            arguments.push(format!("--{long}=").into());
        }
        let is_path = option.get_value_names().is_some_and(|names| names[0] == "FILE" || names[0] == "DIR");
        for value in if let Value::Array(values) = value { values } else { vec![value] } {
            let value: OsString = match value {
                Value::Boolean(is_set) if matches!(option.get_action(), ArgAction::SetTrue) => {
                    arguments.extend(is_set.then(|| format!("--{long}").into()));
                    continue;
                }
                Value::String(path) if is_path && !["", "-"].contains(&&path[..]) => {
                    file.with_file_name("").join(path).into()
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
