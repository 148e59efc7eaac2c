//! Printing the answer to `netx query` or `netx search`: its hits a page at a time, or their counts.

use std::{
    fs,
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use netx::{Counts, Group, Hit, Page, Value, csv_header};
use reqwest::RequestBuilder;
use serde_json::json;

use crate::{
    client::{Client, names::Labels},
    commands::asking::{Missing, Scope},
    files::save,
    filters::Dialect,
    output::{
        Outcome, Output,
        plan::show_plan,
        printable,
        progress::{DOCUMENT_COUNTS, bar},
        say,
    },
};

/// The first page is small, so that it comes soon.
const FIRST_PAGE_HITS: usize = 1_000;
const PAGE_HITS: usize = 5_000;
const FETCHES_AT_ONCE: usize = 8;

const LISTING: [&str; 4] = ["select", "sort", "newest", "save"];

#[derive(Args)]
#[command(next_help_heading = "What to print")]
#[command(group(ArgGroup::new("counting").args(["count", "group_by", "sum", "min", "max"]).multiple(true).conflicts_with_all(LISTING)))]
pub(crate) struct Answer {
    /// Add a column with this XPath's value (repeatable)
    #[arg(long, value_name = "XPATH")]
    select: Vec<String>,
    /// Print CSV: a header, and then the selected columns, or the usual ones if none is
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Order by this XPath's value: as a number if it gives one, as number(//a) does, and otherwise as text
    #[arg(long, value_name = "XPATH")]
    sort: Option<String>,
    /// With --sort, put the greatest first
    #[arg(long, requires = "sort")]
    desc: bool,
    /// Put the latest publication first
    #[arg(long, conflicts_with = "sort")]
    newest: bool,
    /// Stop after this many documents or groups [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Also fetch each document into this folder, as ID.xml
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print only the number of documents
    #[arg(long)]
    count: bool,
    /// Print each value of this XPath and then its count, commonest first (repeatable)
    #[arg(long, value_name = "XPATH")]
    group_by: Vec<String>,
    /// After the count, add a column with the sum of this XPath's numbers (repeatable)
    #[arg(long, value_name = "XPATH")]
    sum: Vec<String>,
    /// The same for its least value
    #[arg(long, value_name = "XPATH")]
    min: Vec<String>,
    /// The same for its greatest value
    #[arg(long, value_name = "XPATH")]
    max: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

/// What is asked.
pub(crate) struct Question<'a> {
    /// Begins a request to a route that ends in these segments.
    pub(crate) request: &'a dyn Fn(&[&str]) -> RequestBuilder,
    pub(crate) dialect: &'a Dialect,
    pub(crate) explain: bool,
    pub(crate) client: &'a Client,
}

const NOTHING_FOUND: &str = "no documents were found";

fn texts(values: &[Option<Value>]) -> impl Iterator<Item = String> {
    values.iter().map(|value| value.as_ref().map(Value::to_string).unwrap_or_default())
}

/// Each after a tab, with any control character escaped.
fn cells(values: &[Option<Value>]) -> String {
    texts(values).map(|text| format!("\t{}", printable(&text))).collect()
}

impl Answer {
    fn measures(&self) -> impl Iterator<Item = (&str, &String)> {
        let kinds = [("sum", &self.sum), ("min", &self.min), ("max", &self.max)];
        kinds.into_iter().flat_map(|(name, xpaths)| xpaths.iter().map(move |xpath| (name, xpath)))
    }

    fn has_groups(&self) -> bool {
        !self.group_by.is_empty() || self.measures().next().is_some()
    }

    pub(crate) fn has_xpaths(&self) -> bool {
        self.has_groups() || !self.select.is_empty() || self.sort.is_some()
    }

    pub(crate) async fn print(mut self, question: Question<'_>, out: &mut Output) -> Result<Outcome> {
        self.scope.resolve(question.client).await?;
        if self.count || self.has_groups() {
            self.print_counts(question, out).await
        } else {
            self.print_hits(question, out).await
        }
    }

    async fn print_counts(&self, question: Question<'_>, out: &mut Output) -> Result<Outcome> {
        let xpaths = self.group_by.iter().map(|xpath| ("group_by", xpath)).chain(self.measures());
        let request = (question.request)(&["count"]).query(&question.dialect.parameters(xpaths)?);
        let mut counts: Counts = self.scope.ask(request, question.client).await?;
        counts.groups.truncate(self.limit.map_or(usize::MAX, NonZeroUsize::get));
        let measures = self.measures().map(|(name, xpath)| format!("{name}({xpath})"));
        let header = Vec::from_iter(self.group_by.iter().cloned().chain(["count".into()]).chain(measures));
        if self.csv {
            let rows = if self.has_groups() { counts.csv() } else { format!("{}\r\n", counts.count) };
            out.bytes((csv_header(header) + &rows).as_bytes())?;
        } else if self.has_groups() && out.wants_table() {
            let row = |it: &Group| {
                texts(&it.values).chain([it.count.to_string()]).chain(texts(&it.measures)).collect()
            };
            out.table(
                &Vec::from_iter(header.iter().map(String::as_str)),
                counts.groups.iter().map(row),
                NOTHING_FOUND,
            )?;
        } else if self.has_groups() {
            for group in &counts.groups {
                let line = format!("{}\t{}{}", cells(&group.values), group.count, cells(&group.measures));
                out.either(group, &line[1..])?;
            }
        } else {
            out.either(&json!({ "count": counts.count, "complete": counts.complete }), counts.count)?;
        }
        out.flush()?;
        Ok(Missing::default().and(counts.lacks, counts.left_out).unjudged(counts.unjudged).report())
    }

    async fn print_hits(&self, question: Question<'_>, out: &mut Output) -> Result<Outcome> {
        let Question { request, dialect, explain, client } = question;
        if let Some(folder) = &self.save {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        }
        let columns = self.select.iter().map(|xpath| ("select", xpath));
        let xpaths = dialect.parameters(columns.chain(self.sort.iter().map(|xpath| ("sort", xpath))))?;
        let mut wanted = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        let mut outcome = Outcome::Done;
        let mut missing = Missing::default();
        let mut progress = ProgressBar::hidden();
        let mut after = None;
        let labels = if out.wants_table() && !self.csv { Some(client.labels().await?) } else { None };
        loop {
            let is_first = after.is_none();
            let flags = [("desc", self.desc), ("newest", self.newest), ("explain", explain && is_first)];
            let limit = wanted.min(if is_first { FIRST_PAGE_HITS } else { PAGE_HITS });
            let next = request(&[])
                .query(&xpaths)
                .query(&flags)
                .query(&[("limit", limit)])
                .query(&[("after", after)]);
            let page: Page = self.scope.ask(next, client).await?;
            page.plan.iter().for_each(|plan| show_plan(plan, out.json));
            if let Some(folder) = &self.save {
                outcome = outcome.max(save_all(&page.hits, folder, client).await);
            }
            progress.suspend(|| match &labels {
                Some(labels) if is_first || !page.hits.is_empty() => {
                    self.print_table(&page.hits, labels, out)
                }
                _ => self.print_page(&page, is_first, out),
            })?;
            missing = missing.and(page.lacks, page.left_out).unjudged(page.unjudged);
            after = page.next;
            let is_last = wanted <= page.hits.len() || after.is_none();
            if is_first && !is_last && io::stderr().is_terminal() {
                let all: Counts = self.scope.ask(request(&["count"]), client).await?;
                progress = bar("listing", DOCUMENT_COUNTS)?;
                progress.set_length(all.count.min(wanted as u64));
            }
            if is_last {
                progress.finish_and_clear();
                return Ok(outcome.max(missing.report()));
            }
            progress.inc(page.hits.len() as u64);
            wanted -= page.hits.len();
        }
    }

    fn print_table(&self, hits: &[Hit], labels: &Labels, out: &mut Output) -> Result<()> {
        let usual = ["ID", "PUBLISHED", "PUBLISHER", "COLLECTION", "SOURCE"];
        let header =
            Vec::from_iter(usual.into_iter().chain(self.select.iter().map(String::as_str)).chain(["TEXT"]));
        let row = |hit: &Hit| {
            let usual = [
                format!("{:.12}", hit.id),
                format!("{:.0}", hit.published),
                Vec::from_iter(hit.publishers.iter().map(|&id| labels.name(id))).join(", "),
                hit.collection.clone().unwrap_or_default(),
                hit.source.clone().unwrap_or_default(),
            ];
            usual
                .into_iter()
                .chain(texts(&hit.selected))
                .chain([hit.snippet.clone().unwrap_or_default()])
                .collect()
        };
        out.table(&header, hits.iter().map(row), NOTHING_FOUND)
    }

    fn print_page(&self, page: &Page, is_first: bool, out: &mut Output) -> Result<()> {
        if self.csv && is_first {
            let header = if self.select.is_empty() {
                csv_header(Page::USUAL_COLUMNS)
            } else {
                csv_header(&self.select)
            };
            out.bytes(header.as_bytes())?;
        }
        if self.csv {
            out.bytes(page.csv().as_bytes())?;
        }
        for hit in page.hits.iter().filter(|_| !self.csv) {
            let details = hit.source.iter().chain(&hit.snippet).map(|text| format!("  {}", printable(text)));
            out.either(
                hit,
                format_args!("{}{}{}", hit.id, details.collect::<String>(), cells(&hit.selected)),
            )?;
        }
        out.flush()
    }
}

async fn save_all(hits: &[Hit], folder: &Path, client: &Client) -> Outcome {
    let saving = stream::iter(hits).map(async |hit| {
        match client.document(hit.id).await.and_then(|bytes| save(folder, &bytes)) {
            Ok(_) => Outcome::Done,
            Err(error) => {
                say!("netx: cannot save {}: {error:#}", hit.id);
                Outcome::of_error(&error)
            }
        }
    });
    saving.buffer_unordered(FETCHES_AT_ONCE).fold(Outcome::Done, async |worst, one| worst.max(one)).await
}
