//! The parts of a document that an XPath selects.

use roxmltree::Node;

use crate::{
    Context, Document, Filter, Overrun,
    eval::{Evaluator, Focus},
    split::markup::{attributes, name, start_tag},
    syntax::Type,
};

/// The value of each of a filter's expressions, node by node: XML for an element that has others in it, and text
/// for anything else.
pub fn select(filter: &Filter, document: &Document, context: &Context) -> Result<Vec<String>, Overrun> {
    let (mut evaluator, mut parts) = (Evaluator::new(document, context), Vec::new());
    for branch in filter.branches() {
        evaluator.strict = branch.strict;
        if branch.expr.value_type() != Type::Nodes {
            parts.push(evaluator.string(branch.expr, Focus::ROOT)?.into());
            continue;
        }
        for &item in evaluator.nodes(branch.expr, Focus::ROOT)?.iter() {
            let branching =
                evaluator.whole(item).filter(|node| node.children().any(|child| child.is_element()));
            let part = match branching {
                Some(element) => markup(element),
                None => evaluator.string_value(item)?.into(),
            };
            evaluator.work.spend(part.len())?;
            parts.push(part);
        }
    }
    Ok(parts)
}

/// As it was written, with the namespaces that it inherits.
fn markup(element: Node) -> String {
    let written = &element.document().input_text()[element.range()];
    let Some(parent) = element.parent_element() else { return written.into() };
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
    standalone + rest
}
