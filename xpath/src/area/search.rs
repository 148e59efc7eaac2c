//! Finds every element, attribute and text of a document that `intersects()` or `cone()` would read as an area.

use std::collections::HashSet;

use roxmltree::{Document, Node, NodeId};

use super::{Area, Bounds, georss, sky};
use crate::{Stop, work::Work};

/// Areas within areas are read again and again. A document that needs more work than this is taken to be everywhere.
const WORK_PER_BYTE: u64 = 8;

pub(crate) fn bounds_in(tree: &Document) -> Vec<Bounds> {
    let work = Work::new(WORK_PER_BYTE * (tree.input_text().len() as u64 + 1024));
    let mut search = Search { work, found: Vec::new(), last_shape: None, climbed: HashSet::new() };
    match tree.descendants().try_for_each(|node| search.visit(node)) {
        Ok(()) => search.found,
        Err(Stop) => vec![Bounds::EARTH],
    }
}

struct Search {
    work: Work,
    found: Vec<Bounds>,
    /// The last element that was read as a shape, and so is not read by its text.
    last_shape: Option<NodeId>,
    /// The elements whose string value has been tried.
    climbed: HashSet<NodeId>,
}

fn is_numeric(text: &str) -> bool {
    text.chars().all(|c| matches!(c, '0'..='9' | '.' | ',' | '-' | '+' | 'e' | 'E') || c.is_whitespace())
}

impl Search {
    fn add(&mut self, area: Option<Area>) {
        self.found.extend(area.iter().flat_map(Area::bounds));
    }

    fn visit(&mut self, node: Node) -> Result<(), Stop> {
        if node.is_element() {
            if let Some(shape) = georss::shape_marked_by(node) {
                let area = georss::read_shape(shape, &self.work)?;
                self.last_shape = area.as_ref().map(|_| shape.id());
                self.add(area);
            }
            self.add(sky::position(node, &self.work)?);
            for value in node.attributes().map(|attribute| attribute.value()) {
                if is_numeric(value) && value.contains(|c: char| c == ',' || c.is_whitespace()) {
                    self.add(Area::read(value));
                }
            }
        } else if let Some(text) = node.text().filter(|text| is_numeric(text) && text.contains(',')) {
            // An only child says nothing that its parent does not.
            if node.has_siblings() {
                self.add(Area::of_cap(text));
            }
            self.climb(node)?;
        }
        Ok(())
    }

    /// The texts of several nodes can spell an area between them, in the string value of an ancestor.
    fn climb(&mut self, from: Node) -> Result<(), Stop> {
        for ancestor in from.ancestors().skip(1) {
            if !self.climbed.insert(ancestor.id()) {
                break;
            }
            let mut value = String::new();
            for node in ancestor.descendants() {
                let text = node.text().filter(|_| node.is_text()).unwrap_or_default();
                if !is_numeric(text) {
                    return Ok(());
                }
                self.work.spend(1 + text.len() / 4)?;
                value += text;
            }
            if Some(ancestor.id()) != self.last_shape {
                self.add(Area::of_cap(&value));
            }
        }
        Ok(())
    }
}
