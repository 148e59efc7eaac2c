//! The paths that occur in a document, each with some of its values.

use std::collections::{BTreeMap, BTreeSet};

use roxmltree::Node;

use crate::{Document, scalar::is_space};

/// What is past these is left out, so that an outline is small whatever the document.
const PATHS_MAX: usize = 1000;
const PATH_BYTES_MAX: usize = 500;
const VALUES_MAX: usize = 32;
const VALUE_BYTES_MAX: usize = 120;

/// The paths of one document.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Outline {
    /// Each is an XPath, with the start of each of its distinct values.
    pub paths: BTreeMap<String, BTreeSet<String>>,
    /// Whether some paths or values are left out.
    pub is_partial: bool,
}

impl Outline {
    fn add(&mut self, path: &str, value: Option<&str>) {
        if path.len() > PATH_BYTES_MAX || self.paths.len() == PATHS_MAX && !self.paths.contains_key(path) {
            self.is_partial = true;
            return;
        }
        let values = self.paths.entry(path.into()).or_default();
        let Some(value) = value.filter(|value| !value.trim_matches(is_space).is_empty()) else { return };
        let start = &value[..value.floor_char_boundary(VALUE_BYTES_MAX)];
        let shown = if start == value { value.into() } else { format!("{start}…") };
        if values.len() < VALUES_MAX {
            values.insert(shown);
        } else {
            self.is_partial |= !values.contains(&shown);
        }
    }

    /// Fields such as Windows' `<Data Name="User">` and VOEvent's `<Param name="z" value="1"/>` differ only by a name.
    fn add_named(&mut self, path: &str, element: Node, text: Option<&str>) {
        let is_name = |name: &str| ["Name", "name"].contains(&name);
        let Some(name) = element.attributes().find(|it| it.namespace().is_none() && is_name(it.name()))
        else {
            return;
        };
        let named = format!("{path}[@{} = '{}']", name.name(), name.value());
        match (element.attribute("value"), text) {
            _ if name.value().contains('\'') => {}
            (Some(value), _) => self.add(&format!("{named}/@value"), Some(value)),
            (None, Some(_)) => self.add(&named, text),
            (None, None) => {}
        }
    }
}

/// The paths of a document's elements and attributes, by their local names.
pub fn outline(document: &Document) -> Outline {
    let mut outline = Outline::default();
    let mut path = String::new();
    let mut open = Vec::new();
    for element in document.tree().descendants().filter(Node::is_element) {
        while let Some((_, start)) = open.pop_if(|(id, _)| Some(*id) != element.parent().map(|it| it.id())) {
            path.truncate(start);
        }
        open.push((element.id(), path.len()));
        path.extend(["/", element.tag_name().name()]);
        if path.len() > PATH_BYTES_MAX {
            outline.is_partial = true;
            continue;
        }
        let is_leaf = element.has_children() && !element.children().any(|child| child.is_element());
        let text = is_leaf.then(|| crate::scalar::string_value(element));
        outline.add(&path, text.as_deref());
        outline.add_named(&path, element, text.as_deref());
        for attribute in element.attributes() {
            let any_prefix = if attribute.namespace().is_some() { "*:" } else { "" };
            outline.add(&format!("{path}/@{any_prefix}{}", attribute.name()), Some(attribute.value()));
        }
    }
    outline
}
