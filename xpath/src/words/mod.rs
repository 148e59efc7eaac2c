//! The words of a document, and keyword queries over them.
//!
//! ```
//! use netx_xpath::{Context, Document, Limits, words::Query};
//!
//! let limits = Limits::default();
//! let document = Document::parse("<a zone='Zürich'>Flood <b>warning</b></a>".as_bytes(), &limits)?;
//! let query = Query::parse(r#"zurich "flood warning" -test"#, &limits)?;
//! assert!(query.matches(&document, &Context::at(0, limits.work_max))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod forms;
mod html;
mod parser;
mod passage;
mod query;
mod split;
mod text;

use serde::{Deserialize, Serialize};

pub use self::{
    forms::{Forms, as_written},
    passage::Passage,
    query::{Finder, Query, Term},
    split::split,
};
pub(crate) use self::{passage::each_passage, text::Text};

/// A folded word, as 56 bits of its hash. The hash and the folding are wire and disk format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Word(pub u64);

impl Word {
    /// The word that [`split`] gave as this text.
    pub fn of(folded: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(folded.as_bytes()) >> 8)
    }

    /// Its bits as eight ASCII characters, which sort as words do.
    fn to_ascii(self) -> [u8; 8] {
        std::array::from_fn(|index| (self.0 >> (49 - 7 * index)) as u8 & 0x7f)
    }
}
