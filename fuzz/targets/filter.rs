//! An XPath or a JSON filter, and after a zero byte perhaps a document.

#![no_main]

use libfuzzer_sys::fuzz_target;
use netx_fuzz::{CONTEXT, LIMITS, SAMPLE, assert_never_missed, halves};
use netx_signature::describe;
use netx_xpath::{Document, Expression, Filter, FilterSource, Limits, explain};

fuzz_target!(|input: &[u8]| {
    let Some((text, xml)) = halves(input) else { return };
    let own = Document::parse(xml, &LIMITS);
    let document = own.as_ref().unwrap_or(&SAMPLE);
    if let Ok(Ok(source)) = serde_json::from_str(text).map(|json| FilterSource::from_json(&json)) {
        assert_eq!(FilterSource::from_json(&source.to_json()).unwrap(), source);
        check(&source, document);
    } else {
        let namespaces = [("p".into(), "u".into())].into();
        let source = Expression { namespaces, strict: text.ends_with(' '), ..text.into() }.into();
        if let Some(filter) = check(&source, document) {
            assert_prints_as_itself(&filter, document);
        }
    }
});

fn check(source: &FilterSource, document: &Document) -> Option<Filter> {
    let filter = Filter::compile(source, &LIMITS).map_err(|error| error.to_string()).ok()?;
    assert!(!describe(&filter).is_empty());
    if let (Ok(explained), Ok(matches)) =
        (explain(&filter, document, &CONTEXT), filter.matches(document, &CONTEXT))
    {
        assert_eq!(explained.matches, matches);
    }
    assert_never_missed(&filter, document);
    Some(filter)
}

fn assert_prints_as_itself(filter: &Filter, document: &Document) {
    let branch = filter.branches().next().unwrap();
    let printed = branch.expr.to_string();
    // A name in a namespace is printed as `{uri}name`, and `*:name` as `name`, for people to read.
    if printed.contains('{') || branch.strict {
        return;
    }
    let again = Filter::compile(&printed.as_str().into(), &Limits::default());
    let again = again.unwrap_or_else(|error| panic!("{printed}: {error}"));
    if let (Ok(first), Ok(second)) = (filter.matches(document, &CONTEXT), again.matches(document, &CONTEXT)) {
        assert_eq!(first, second, "{printed}");
    }
}
