//! The parts of a document that an XPath selects.

use std::{cmp::Ordering, fmt};

use roxmltree::Node;
use serde::{Deserialize, Serialize};

use crate::{
    Context, Document, Filter, Limits, Overrun,
    eval::{Evaluator, Focus},
    scalar::{number, number_text},
    split::{
        Entities,
        markup::{attributes, name, start_tag},
    },
    syntax::Type,
};

/// One value that an XPath gave. Booleans sort before numbers, and those before texts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scalar {
    /// True or false.
    Boolean(bool),
    /// A number.
    Number(f64),
    /// A string, or a node.
    Text(String),
}

impl Scalar {
    /// What `number()` makes of it, unless that is NaN.
    pub fn number(&self) -> Option<f64> {
        let number = match self {
            &Self::Boolean(truth) => truth.into(),
            &Self::Number(number) => number,
            Self::Text(text) => number(text, false),
        };
        (!number.is_nan()).then_some(number + 0.0)
    }
}

impl Ord for Scalar {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(own), Self::Boolean(other)) => own.cmp(other),
            (Self::Number(own), Self::Number(other)) => (own + 0.0).total_cmp(&(other + 0.0)),
            (Self::Text(own), Self::Text(other)) => own.cmp(other),
            (Self::Boolean(_), _) | (_, Self::Text(_)) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }
}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Scalar {}

/// As `string()` writes it.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(truth) => truth.fmt(f),
            &Self::Number(number) => number_text(number).fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// The text of each of a filter's [`values`].
pub fn select(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<String>, Overrun> {
    Ok(values(filter, document, context)?.iter().map(Scalar::to_string).collect())
}

/// The value of each of a filter's expressions, node by node: XML for an element that has others in it, and text
/// for any other node.
pub fn values(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<Scalar>, Overrun> {
    let mut evaluator = Evaluator::new(document, context);
    let mut parts = Vec::new();
    let mut entities = Entities::default();
    if document.text()[..document.tree().root_element().range().start].contains("<!ENTITY") {
        // The document is within its limits, and so are they.
        entities
            .read(document.text().as_bytes(), &Limits { document_bytes_max: usize::MAX, ..Limits::default() })
            .ok();
    }
    for branch in filter.branches() {
        evaluator.strict = branch.strict;
        if branch.expr.value_type() != Type::Nodes {
            parts.push(match branch.expr.value_type() {
                Type::Boolean => Scalar::Boolean(evaluator.boolean(branch.expr, Focus::ROOT)?),
                Type::Number => Scalar::Number(evaluator.number(branch.expr, Focus::ROOT)?),
                _ => Scalar::Text(evaluator.string(branch.expr, Focus::ROOT)?.into()),
            });
            continue;
        }
        for &item in evaluator.nodes(branch.expr, Focus::ROOT)?.iter() {
            let branching = evaluator
                .navigator
                .whole(item)
                .filter(|node| node.children().any(|child| child.is_element()));
            let part = match branching.and_then(|element| markup(element, &entities)) {
                Some(xml) => xml,
                None => evaluator.string_value(item)?.into(),
            };
            evaluator.work().spend(part.len())?;
            parts.push(Scalar::Text(part));
        }
    }
    Ok(parts)
}

/// As it was written, with the namespaces and entities that it needs. None if its tags are in different entities.
fn markup(element: Node, entities: &Entities) -> Option<String> {
    let written =
        element.document().input_text().get(element.range()).filter(|text| text.starts_with('<'))?;
    let Some(parent) = element.parent() else { return Some(written.into()) };
    let own = Vec::from_iter(attributes(start_tag(written.as_bytes())).map(|(name, _)| name));
    let (opening, rest) = written.split_at(1 + name(written.as_bytes()).len());
    let mut standalone = String::from(opening);
    for namespace in parent.namespaces() {
        let name = namespace.name().map_or("xmlns".into(), |prefix| format!("xmlns:{prefix}"));
        if !own.contains(&name.as_bytes()) {
            let uri = namespace.uri().replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
            standalone += &format!(" {name}=\"{uri}\"");
        }
    }
    String::from_utf8(entities.supply(&Entities::default(), (standalone + rest).into())).ok()
}
