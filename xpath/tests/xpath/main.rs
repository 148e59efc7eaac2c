//! The crate as its users see it.

mod areas;
mod documents;
mod errors;
mod evaluation;
mod explanations;
mod limits;
mod properties;
mod query_lists;
mod selecting;
mod splitting;
mod typed;
mod words;

use netx_xpath::{Context, Document, Expression, Filter, FilterError, Limits};

fn document(xml: &str) -> Document {
    Document::parse(xml.as_bytes(), &Limits::default()).unwrap()
}

/// Compiles with the prefixes `one` and `two` bound.
fn compile(xpath: &str, strict: bool) -> Result<Filter, FilterError> {
    let namespaces = ["one", "two"].map(|prefix| (prefix.into(), format!("urn:{prefix}"))).into();
    Filter::compile(
        &Expression { xpath: xpath.into(), namespaces, strict, words: None }.into(),
        &Limits::default(),
    )
}

fn relaxed(xpath: &str) -> Filter {
    compile(xpath, false).unwrap_or_else(|error| panic!("{error}"))
}

/// Published at 2016-01-01T00:00:00Z.
fn context() -> Context {
    Context::at(1_451_606_400_000, Limits::default().work_max)
}

fn holds(xpath: &str, document: &Document) -> bool {
    relaxed(xpath).matches(document, &context()).unwrap()
}
