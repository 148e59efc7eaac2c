//! Progress bars, which are drawn only on a terminal.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) const DOCUMENT_COUNTS: &str = "{human_pos}/{human_len}";

pub(crate) fn bar(doing: &'static str, counts: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {counts}, {{eta}} left"))?;
    Ok(ProgressBar::no_length().with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear))
}
