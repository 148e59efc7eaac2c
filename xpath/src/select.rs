//! The parts of a document that an XPath selects.

use roxmltree::Node;

use crate::{
    Context, Document, Filter, Limits, Overrun,
    eval::{Evaluator, Focus},
    split::{
        Entities,
        markup::{attributes, name, start_tag},
    },
    syntax::Type,
};

/// The value of each of a filter's expressions, node by node: XML for an element that has others in it, and text
/// for anything else.
pub fn select(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<String>, Overrun> {
    let mut evaluator = Evaluator::new(document, context);
    let mut parts = Vec::new();
    let mut entities = Entities::default();
    if document.text().contains("<!ENTITY") {
        // The document is within its limits, and so are they.
        entities
            .read(document.text().as_bytes(), &Limits { document_bytes_max: usize::MAX, ..Limits::default() })
            .ok();
    }
    for branch in filter.branches() {
        evaluator.strict = branch.strict;
        if branch.expr.value_type() != Type::Nodes {
            parts.push(evaluator.string(branch.expr, Focus::ROOT)?.into());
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
            parts.push(part);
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
