//! Polynomial signatures of documents and filters, and the indexes that find what might match.
//!
//! Each feature of a document, such as a name or a value, stands for an irreducible polynomial over GF(2), and a
//! signature is their product. If a filter matches a document, its signature divides the document's. The converse
//! may fail, so candidates are then evaluated exactly. The scheme is Net-X's.

mod dividend;
mod document;
mod explain;
mod factors;
mod feature;
mod filter;
mod gf2;
mod index;
mod interval;
mod matcher;
mod stored;
mod text;
mod twig;
mod wants;

pub use document::{DocumentSignature, names};
pub use explain::{describe, describe_polynomials};
pub use feature::Name;
pub use filter::FilterSignature;
pub use gf2::Polynomial;
pub use index::ProfileIndex;
pub use matcher::{Matcher, Verdict};
pub use stored::{
    Alternative, Divisor, IndexEntry, Key, Lcm, Needles, Numbers, Structures, Summary, ValueFilter,
};
