//! Windows' QueryList as a filter.

mod comparisons;

use std::collections::BTreeMap;

use roxmltree::Node;

use crate::{Document, Expression, Filter, FilterError, FilterSource, Limits};

/// What the `Query` elements of a file ask for, by the line that they begin on.
pub fn query_list(bytes: &[u8], limits: &Limits) -> Result<BTreeMap<usize, FilterSource>, FilterError> {
    let mut filters = BTreeMap::new();
    let document = Document::parse(bytes, limits).map_err(FilterError::invalid)?;
    read(&document, false, 1 + document.lines_before(), limits, &mut filters)?;
    if filters.is_empty() {
        return Err(FilterError::invalid("this XML has no QueryList with a Select in it"));
    }
    Ok(filters)
}

fn read(
    document: &Document,
    is_inner: bool,
    mut line: usize,
    limits: &Limits,
    filters: &mut BTreeMap<usize, FilterSource>,
) -> Result<(), FilterError> {
    let mut counted = 0;
    for query in document.tree().descendants().filter(|node| node.has_tag_name("Query")) {
        let start = query.range().start.max(counted);
        line += document.text()[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        let placed = |cause: &dyn std::fmt::Display| {
            FilterError::invalid(format_args!("in the Query at line {line}: {cause}"))
        };
        // A forwarding subscription has its QueryList as text.
        let text = text_of(query);
        if text.trim_start().starts_with('<') && !is_inner {
            let inner = Document::parse(text.as_bytes(), limits).map_err(|cause| placed(&cause))?;
            read(
                &inner,
                true,
                line + text.matches('\n').count() - inner.text().matches('\n').count(),
                limits,
                filters,
            )?;
        } else if let any @ [_, ..] = &alternatives(query, limits).map_err(|cause| placed(&cause))?[..] {
            filters.entry(line).or_insert(FilterSource { any: Vec::new() }).any.extend_from_slice(any);
        }
    }
    Ok(())
}

fn text_of(element: Node) -> String {
    element.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// Each `Select`, less every `Suppress`.
fn alternatives(query: Node, limits: &Limits) -> Result<Vec<Expression>, FilterError> {
    let mut selects = Vec::new();
    let mut exclusions = String::new();
    for clause in query.children().filter(Node::is_element) {
        let xpath = comparisons::typed(text_of(clause).trim(), limits)?;
        // Alone first, so that a stray parenthesis cannot pair with one that is added here.
        Filter::compile(&xpath.as_str().into(), limits)?;
        let test =
            format!("{}({xpath})", channel_test(clause.attribute("Path").or(query.attribute("Path")))?);
        match clause.tag_name().name() {
            "Select" => selects.push(test),
            "Suppress" => exclusions += &format!(" and not({test})"),
            other => {
                return Err(FilterError::invalid(format_args!("{other} is neither Select nor Suppress")));
            }
        }
    }
    if selects.len().saturating_mul(exclusions.len()) > limits.document_bytes_max {
        let bytes_max = limits.document_bytes_max;
        return Err(FilterError::limit(format_args!(
            "as a filter, it is past the limit of {bytes_max} bytes"
        )));
    }
    Ok(selects.into_iter().map(|select| (select + &exclusions).as_str().into()).collect())
}

fn channel_test(path: Option<&str>) -> Result<String, FilterError> {
    match path.unwrap_or_default().trim().to_lowercase() {
        // Events in these keep the channel that they were first written to.
        path if path.is_empty() || path == "forwardedevents" || path.starts_with("file://") => {
            Ok(String::new())
        }
        path if path.contains('"') => Err(FilterError::invalid("no channel's name has a quotation mark")),
        path => Ok(format!("lower-case(/*/System/Channel) = \"{path}\" and ")),
    }
}
