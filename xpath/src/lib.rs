//! Reads XML documents and evaluates XPath filters exactly.

mod display;
mod document;
mod entities;
mod error;
mod eval;
mod explain;
mod filter;
mod function;
mod lexer;
mod limits;
mod parser;
mod pattern;
mod program;
mod scalar;
mod source;
pub mod syntax;

pub use document::{Document, text};
pub use error::{DocumentError, FilterError, Overrun};
pub use explain::{Explanation, explain};
pub use filter::{Context, Filter};
pub use limits::Limits;
pub use roxmltree;
pub use source::{Expression, FilterSource};
