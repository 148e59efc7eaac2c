//! Answers as CSV, by RFC 4180, in which no cell runs as a formula.

use csv::{Terminator, WriterBuilder};
use netx_xpath::syntax::number;

use crate::{Counts, Hit, Page, Value};

/// A spreadsheet takes a cell for a formula if it begins with one of these, in either width.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

fn guarded(text: String) -> String {
    let could_run = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(FORMULA_STARTS);
    if could_run && number(&text, false).is_nan() { format!("'{text}") } else { text }
}

fn write(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = WriterBuilder::new().terminator(Terminator::CRLF).flexible(true).from_writer(Vec::new());
    rows.into_iter()
        .for_each(|row| writer.write_record(row.into_iter().map(guarded)).expect("a vector has room"));
    String::from_utf8(writer.into_inner().expect("a vector has room")).expect("its cells were text")
}

fn texts(values: &[Option<Value>]) -> impl Iterator<Item = String> {
    values.iter().map(|value| value.as_ref().map(Value::to_string).unwrap_or_default())
}

/// One line with the names of some columns.
pub fn csv_header(names: impl IntoIterator<Item = impl Into<String>>) -> String {
    write([names.into_iter().map(Into::into).collect()])
}

impl Page {
    /// The names of the columns that [`Page::csv`] writes if none is selected.
    pub const USUAL_COLUMNS: [&str; 7] =
        ["id", "published", "source", "collection", "publishers", "score", "snippet"];

    /// A line for each hit, with its selected columns or else the usual ones. [`csv_header`] gives the first.
    pub fn csv(&self) -> String {
        let row = |hit: &Hit| match &hit.selected[..] {
            [] => vec![
                hit.id.to_string(),
                hit.published.to_string(),
                hit.source.clone().unwrap_or_default(),
                hit.collection.clone().unwrap_or_default(),
                Vec::from_iter(hit.publishers.iter().map(ToString::to_string)).join("; "),
                hit.score.map(|score| score.to_string()).unwrap_or_default(),
                hit.snippet.clone().unwrap_or_default(),
            ],
            selected => texts(selected).collect(),
        };
        write(self.hits.iter().map(row))
    }
}

impl Counts {
    /// A line for each group: its values, its count and its measures.
    pub fn csv(&self) -> String {
        write(
            self.groups.iter().map(|it| {
                texts(&it.values).chain([it.count.to_string()]).chain(texts(&it.measures)).collect()
            }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_runs_as_a_formula_and_numbers_stay_numbers() {
        let cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-5.2", "+1e3", "a,\"b\"\nc", ""];
        assert_eq!(csv_header(cells), "'=1+1,' @SUM(A1),'-2+3,'\tx,-5.2,+1e3,\"a,\"\"b\"\"\nc\",\r\n");
        assert_eq!(csv_header([""]), "\"\"\r\n");
    }
}
