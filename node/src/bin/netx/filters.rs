//! Filters as they are typed on the command line or saved in a `FILTERS` file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use netx::Filter;
use netx_xpath::{FilterSource, Limits, query_list};
use serde_json::Map;

use crate::inputs;

/// Fields in which people say what a filter is for, or where it is from.
const NOTES: [&str; 2] = ["comment", "source"];

/// How to read the XPaths that a command is given.
#[derive(Args)]
pub(crate) struct Dialect {
    /// Bind a namespace prefix (repeatable)
    #[arg(long = "ns", value_name = "PREFIX=URI", value_parser = pair)]
    namespaces: Vec<(String, String)>,
    /// Keep to the letter of XPath 1.0: a name without a prefix is in no namespace
    #[arg(long)]
    strict: bool,
}

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("it must be a name, then `=`, then a value")?;
    Ok((name.into(), value.into()))
}

impl Dialect {
    pub(crate) fn is_given(&self) -> bool {
        self.strict || !self.namespaces.is_empty()
    }

    /// A bare XPath, or a filter in JSON, which no XPath begins like.
    pub(crate) fn parse(&self, text: &str) -> Result<FilterSource> {
        ensure!(
            !text.trim_start().starts_with('['),
            r#"a filter is no JSON array: give one a line, or {{"any": [...]}}"#
        );
        let mut source = if text.trim_start().starts_with('{') {
            let mut fields: Map<_, _> = serde_json::from_str(text).context("the filter is not valid JSON")?;
            fields.retain(|name, _| !NOTES.contains(&name.as_str()));
            FilterSource::from_json(&fields.into())?
        } else {
            FilterSource::from(text)
        };
        for expression in &mut source.any {
            expression.strict |= self.strict;
            for (prefix, uri) in self.namespaces.iter().rev() {
                expression.namespaces.entry(prefix.clone()).or_insert_with(|| uri.clone());
            }
        }
        Ok(source)
    }

    /// Named XPaths, as a node takes them in a query string.
    pub(crate) fn parameters<'a>(
        &self,
        xpaths: impl Iterator<Item = (&'a str, &'a String)>,
    ) -> Result<Vec<(&'a str, String)>> {
        xpaths.map(|(name, xpath)| Ok((name, self.parse(xpath)?.to_json().to_string()))).collect()
    }

    /// One filter that matches what any in a file does.
    pub(crate) fn read_any(&self, path: &Path) -> Result<FilterSource> {
        let mut any = Vec::new();
        self.read(path, |_, source| {
            // Checked here too, where the line is known. Limits are the node's to set.
            match netx_xpath::Filter::compile(&source, &Limits::default()) {
                Err(fault) if !fault.is_limit() => bail!(fault),
                _ => any.extend(source.any),
            }
            Ok(())
        })?;
        Ok(FilterSource { any })
    }

    /// Calls `take` with each filter in a file and its line number. Any error gets the file and the line.
    pub(crate) fn read(
        &self,
        path: &Path,
        mut take: impl FnMut(usize, FilterSource) -> Result<()>,
    ) -> Result<()> {
        let name = inputs::shown(path);
        let bytes = inputs::read(path, usize::MAX).with_context(|| name.clone())?;
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if text.trim_start().starts_with('<') {
            ensure!(!self.is_given(), "--ns and --strict do not apply to a QueryList");
            let queries = query_list(&bytes, &Limits::default()).with_context(|| name.clone())?;
            let take = |(line, source)| take(line, source).with_context(|| format!("{name}, line {line}"));
            return queries.into_iter().try_for_each(take);
        }
        let mut is_empty = true;
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            is_empty = false;
            let source = if line.contains('\0') || damaged && line.contains(char::REPLACEMENT_CHARACTER) {
                Err(anyhow!("this is not UTF-8: save the file as UTF-8, or as UTF-16 with a byte order mark"))
            } else {
                self.parse(line)
            };
            source
                .and_then(|source| take(number, source))
                .with_context(|| format!("{name}, line {number}"))?;
        }
        ensure!(!is_empty, "{name}: there is no filter in this file");
        Ok(())
    }
}

/// The same filter, as a node takes it.
pub(crate) fn for_node(source: &FilterSource) -> Result<Filter> {
    Ok(serde_json::from_value(source.to_json())?)
}

/// A node's filter, as it could be typed.
pub(crate) fn shown(filter: &Filter) -> Result<String> {
    Ok(FilterSource::from_json(&serde_json::to_value(filter)?)?.to_string())
}
