//! Reads XML documents and evaluates XPath filters exactly.
//!
//! ```
//! use netx_xpath::{Context, Document, Filter, Limits};
//!
//! let limits = Limits::default();
//! let filter = Filter::compile(&"//quake[magnitude > 6]".into(), &limits)?;
//! let document = Document::parse(b"<quake><magnitude>6.4</magnitude></quake>", &limits)?;
//! assert!(filter.matches(&document, &Context::at(0, limits.work_max))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod area;
mod atomic;
mod attributes;
mod display;
mod doctype;
mod document;
mod encoding;
mod entities;
mod error;
mod eval;
mod explain;
mod filter;
mod function;
mod json;
mod lexer;
mod limits;
mod operators;
mod outline;
mod parser;
mod pattern;
mod program;
mod query_list;
mod scalar;
mod select;
mod source;
pub mod split;
pub mod syntax;
pub mod words;
mod work;

pub use advice::advice;
pub use area::Bounds;
pub use document::Document;
pub use encoding::{as_utf_8, declared_encoding, self_describing, text};
pub use error::{DocumentError, FilterError, Undecided};
pub use explain::{Explanation, explain};
pub use filter::Filter;
pub use limits::Limits;
pub use outline::{Outline, outline};
pub use query_list::query_list;
pub use roxmltree;
pub use select::{Scalar, select, sort_value, values};
pub use source::{Expression, FilterSource, Keywords};
pub use work::Context;
use work::Stop;
