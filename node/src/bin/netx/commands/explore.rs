//! `netx explore`.

use anyhow::Result;
use clap::Args;
use netx::{Exploration, PathSummary};
use reqwest::Method;

use crate::{
    client::Client,
    commands::asking::{Missing, Scope},
    filters::Dialect,
    output::{Outcome, Output, printable, say},
};

/// A longer value is cut to this many characters, unless JSON is asked for.
const VALUE_CHARS_MAX: usize = 40;

#[derive(Args)]
pub(crate) struct Options {
    /// Look only at the documents that match this filter
    #[arg(default_value = "/*")]
    xpath: String,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    scope: Scope,
}

fn quoted(value: &str) -> String {
    let mut shown = String::from_iter(value.chars().take(VALUE_CHARS_MAX));
    shown.extend((shown.len() < value.len()).then_some('…'));
    format!("\"{}\"", printable(&shown))
}

/// A range says more than values that each few documents have.
fn values(PathSummary { documents, values, more, min, max, .. }: &PathSummary) -> String {
    let are_common = values.iter().map(|value| value.documents).sum::<u64>() * 2 > *documents;
    if let Some((min, max)) = min.as_ref().zip(max.as_ref()).filter(|_| *more && !are_common) {
        return format!("{} to {}", printable(min.trim()), printable(max.trim()));
    }
    let each = values.iter().map(|value| format!("{} ({})", quoted(&value.value), value.documents));
    Vec::from_iter(each.chain(more.then(|| "…".into()))).join(", ")
}

pub(crate) async fn run(mut options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    options.scope.resolve(client).await?;
    let request =
        client.request(Method::POST, &["explore"]).json(&options.dialect.parse(&options.xpath)?.to_json());
    let found: Exploration = options.scope.ask(request, client).await?;
    let width = found.documents.to_string().len();
    if out.wants_table() {
        let rows = found
            .paths
            .iter()
            .map(|path| vec![format!("{:>width$}", path.documents), path.path.clone(), values(path)]);
        out.table(&["DOCUMENTS", "PATH", "VALUES"], rows, "no documents were found")?;
    } else {
        for path in &found.paths {
            let line = format!("{:>width$}  {}  {}", path.documents, printable(&path.path), values(path));
            out.either(path, line.trim_end())?;
        }
    }
    out.flush()?;
    if found.sampled {
        say!(
            "netx: these figures are of a random sample of {} documents, which may lack rare paths",
            found.documents
        );
    }
    if found.truncated {
        say!("netx: some documents have more paths or values than are counted, so those were sampled");
    }
    Ok(Missing::default().and(found.lacks, Vec::new()).report())
}
