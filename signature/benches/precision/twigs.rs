//! Filters made of paths and equalities, each shaped after one document so that it has a match.

use netx_xpath::{Document, roxmltree::Node, syntax::string_value};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};

const LITERAL_BYTES_MAX: usize = 400;

pub(crate) fn draw(documents: &[Document], count: usize) -> Vec<String> {
    let rng = &mut StdRng::seed_from_u64(1);
    (0..count * 10).filter_map(|_| twig(documents.iter().choose(rng)?, rng)).take(count).collect()
}

/// The path to an element, with some steps left to `//` or `*`. It ends in an equality, and may have more.
fn twig(document: &Document, rng: &mut StdRng) -> Option<String> {
    let target = document.tree().descendants().filter(Node::is_element).choose(rng)?;
    let mut xpath = format!("/{}[{}", target.tag_name().name(), equality(target, rng)?);
    if rng.random_bool(0.2) {
        xpath += &format!(" and {}", equality(target, rng)?);
    }
    xpath.push(']');
    for ancestor in target.ancestors().skip(1).filter(Node::is_element) {
        if rng.random_bool(0.3) {
            xpath = format!("//{}", xpath.trim_start_matches('/'));
            continue;
        }
        let name = if rng.random_bool(0.06) { "*" } else { ancestor.tag_name().name() };
        let test = rng.random_bool(0.2).then(|| equality(ancestor, rng)).flatten();
        xpath = format!("/{name}{}{xpath}", test.map(|test| format!("[{test}]")).unwrap_or_default());
    }
    Some(xpath)
}

/// One that is true of the element: of an attribute, a child or its own text.
fn equality(element: Node, rng: &mut StdRng) -> Option<String> {
    let attribute = element.attributes().filter(|attribute| attribute.namespace().is_none()).choose(rng);
    let (operand, value) = match (attribute, element.children().filter(Node::is_element).choose(rng)) {
        (Some(attribute), _) if rng.random_bool(0.6) => {
            (format!("@{}", attribute.name()), attribute.value().into())
        }
        (_, Some(child)) => (child.tag_name().name().into(), string_value(child)),
        _ => (".".into(), string_value(element)),
    };
    (value.len() <= LITERAL_BYTES_MAX && !value.contains('\'')).then(|| format!("{operand} = '{value}'"))
}
