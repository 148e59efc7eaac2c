//! What the demo shows for one filter.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{BYSTANDER, PUBLISHER};
use crate::output::{counted, printable};

const NAMES_SHOWN: usize = 3;

/// The labels of a parent and its child.
pub(super) type Edge = (&'static str, &'static str);

#[derive(Default, Serialize)]
pub(super) struct Report<'a> {
    pub(super) xpath: &'a str,
    /// How many documents match, by direct evaluation.
    pub(super) due: usize,
    /// How many each subscriber got.
    pub(super) delivered: BTreeMap<&'static str, usize>,
    pub(super) trees: Vec<Tree<'a>>,
    /// How many a query found.
    pub(super) found: usize,
    pub(super) fetched: Option<&'a str>,
    /// The deliveries, the hits and the fetched bytes are all as they should be.
    pub(super) exact: bool,
}

#[derive(Serialize)]
pub(super) struct Tree<'a> {
    edges: Vec<Edge>,
    documents: Vec<&'a str>,
}

impl<'a> Report<'a> {
    pub(super) fn add_to_tree(&mut self, mut edges: Vec<Edge>, document: &'a str) {
        edges.sort_unstable();
        match self.trees.iter_mut().find(|tree| tree.edges == edges) {
            Some(tree) => tree.documents.push(document),
            None => self.trees.push(Tree { edges, documents: vec![document] }),
        }
    }

    fn draw(&self, f: &mut fmt::Formatter<'_>, edges: &[Edge], parent: &str, indent: &str) -> fmt::Result {
        let mut children = edges.iter().filter(|edge| edge.0 == parent).map(|edge| edge.1).peekable();
        while let Some(child) = children.next() {
            let (branch, trunk) =
                if children.peek().is_some() { ("├─", "│ ") } else { ("└─", "  ") };
            let note = if self.delivered.contains_key(child) { "" } else { " (for another filter)" };
            writeln!(f, "{indent}{branch} {child}{note}")?;
            self.draw(f, edges, child, &format!("{indent}{trunk} "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{}", printable(self.xpath))?;
        let counts: Vec<_> =
            self.delivered.iter().map(|(label, count)| format!("{label} got {count}")).collect();
        writeln!(f, "  push  {} matched: {}", counted(self.due, "document"), counts.join(", "))?;
        for Tree { edges, documents } in &self.trees {
            let mut names = documents[..documents.len().min(NAMES_SHOWN)].join(", ");
            if documents.len() > NAMES_SHOWN {
                names += &format!(" and {} more", documents.len() - NAMES_SHOWN);
            }
            if edges.is_empty() {
                writeln!(f, "        {}: sent after the receipt, which so names no tree", printable(&names))?;
            } else {
                writeln!(f, "        {PUBLISHER}: {}", printable(&names))?;
                self.draw(f, edges, PUBLISHER, "        ")?;
            }
        }
        write!(f, "  pull  the {BYSTANDER}'s query found {}", self.found)?;
        self.fetched.map_or(Ok(()), |name| write!(f, ", and it fetched {}", printable(name)))
    }
}
