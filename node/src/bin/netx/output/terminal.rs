//! What only a person at a terminal gets: tables, and questions.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use comfy_table::{Table, presets::NOTHING};

use super::{Output, printable, say};

impl Output {
    /// Whether to print a table, in place of the lines that programs read.
    pub(crate) fn wants_table(&self) -> bool {
        self.on_terminal && !self.json
    }

    /// A column that is empty throughout is left out. With no rows, it says `if_empty`.
    pub(crate) fn table(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
        if_empty: &str,
    ) -> Result<()> {
        let rows = Vec::from_iter(rows);
        if rows.is_empty() {
            say!("netx: {if_empty}");
            return Ok(());
        }
        let used = Vec::from_iter((0..header.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())));
        let mut table = Table::new();
        table.load_preset(NOTHING).set_header(used.iter().map(|&at| printable(header[at])));
        table.add_rows(rows.iter().map(|row| Vec::from_iter(used.iter().map(|&at| printable(&row[at])))));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        self.line(table.trim_fmt())
    }
}

/// Asks before something that cannot be undone. A script is not asked.
pub(crate) fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}
