//! Evaluating many twigs together. A twig is a filter made of child, descendant and attribute steps, nested paths,
//! `and`, and comparisons with constants.
//!
//! Each is compiled to a list of operations on sets of nodes, in which equal names and tests have one number
//! (`compile`, `symbols`). Lists with a common prefix share it in a `trie`, as in YFilter. An operation is applied to a
//! given set at most once for a document, whichever twigs ask, as in XPush (`sets`).

mod compile;
mod outline;
mod run;
mod sets;
mod symbols;
mod test;
mod trie;

pub(crate) use self::{
    compile::compile,
    run::Run,
    symbols::{Op, Symbols},
    trie::Tries,
};
