//! The parts of a document that an XPath selects.

use std::{cmp::Ordering, fmt};

use roxmltree::Node;
use serde::{Deserialize, Serialize};

use crate::{
    Context, Document, Filter, Limits, Stop, Undecided,
    atomic::Atomic,
    eval::{Evaluator, Focus, Item, Value},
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
pub fn select(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<String>, Undecided> {
    Ok(values(filter, document, context)?.iter().map(Scalar::to_string).collect())
}

/// The value of each of a filter's expressions, node by node: XML for an element that has others in it, and text
/// for any other node.
pub fn values(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<Scalar>, Undecided> {
    let mut evaluator = Evaluator::new(document, context);
    let values = gather(&mut evaluator, filter, document, scalar);
    evaluator.explained(values)
}

/// The first of a filter's [`values`], except that a date, a time or a duration is a number in the same order.
pub fn sort_value(
    filter: &Filter,
    document: &Document,
    context: &Context,
) -> Result<Option<Scalar>, Undecided> {
    let ordered =
        |value: Atomic| value.double().or(value.magnitude()).map_or_else(|| scalar(value), Scalar::Number);
    let mut evaluator = Evaluator::new(document, context);
    let values = gather(&mut evaluator, filter, document, ordered);
    Ok(evaluator.explained(values)?.into_iter().next())
}

/// A decimal that no double stands for stays exact, as text.
fn scalar(value: Atomic) -> Scalar {
    match (value.double(), value.exact().is_some(), value) {
        (_, _, Atomic::Boolean(truth)) => Scalar::Boolean(truth),
        (Some(number), false, _) => Scalar::Number(number),
        (number, _, value) => {
            let text = value.into_text();
            number
                .filter(|&number| number_text(number) == text)
                .map_or_else(|| Scalar::Text(text.into()), Scalar::Number)
        }
    }
}

fn gather<'a>(
    evaluator: &mut Evaluator<'a>,
    filter: &'a Filter,
    document: &Document,
    convert: fn(Atomic) -> Scalar,
) -> Result<Vec<Scalar>, Stop> {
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
        let of_node = |item: Item| {
            let branching = evaluator
                .navigator
                .whole(item)
                .filter(|node| node.children().any(|child| child.is_element()));
            let part = match branching.and_then(|element| markup(element, &entities)) {
                Some(xml) => xml,
                None => evaluator.string_value(item)?.into(),
            };
            evaluator.work().spend(part.len()).map(|()| Scalar::Text(part))
        };
        match branch.expr.value_type() {
            Type::Nodes => {
                for &item in evaluator.nodes(branch.expr, Focus::ROOT)?.iter() {
                    parts.push(of_node(item)?);
                }
            }
            Type::Number => parts.push(Scalar::Number(evaluator.number(branch.expr, Focus::ROOT)?)),
            _ => {
                for value in evaluator.items(branch.expr, Focus::ROOT)?.iter() {
                    parts.push(match value {
                        &Value::Node(item) => of_node(item)?,
                        Value::Atomic(_) => convert(evaluator.atomic(value)?),
                    });
                    if let Some(Scalar::Text(text)) = parts.last() {
                        evaluator.work().spend(text.len())?;
                    }
                }
            }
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
