//! The bytes of a document: encodings, entities and the limits on them.

#![no_main]

use libfuzzer_sys::fuzz_target;
use netx_fuzz::{LIMITS, assert_never_missed};
use netx_xpath::{Document, Filter, Limits, text};

fuzz_target!(|input: &[u8]| {
    let Ok(document) = Document::parse(input, &LIMITS).map_err(|error| error.to_string()) else { return };
    assert_eq!(text(input).unwrap(), document.text());

    let mut expanded = 0;
    for node in document.tree().descendants() {
        assert!(node.ancestors().filter(|it| it.is_element()).count() <= LIMITS.depth_max);
        expanded += if node.is_element() { "<a/>".len() } else { node.text().map_or(0, str::len) };
        expanded += node.attributes().map(|attribute| attribute.value().len()).sum::<usize>();
    }
    // Decoding alone may make three bytes of one.
    assert!(expanded <= LIMITS.document_bytes_max.max(3 * input.len()), "it expands to {expanded} bytes");
    document
        .each_passage(|passage| passage.each_word(|_, place| assert!(passage.text().get(place).is_some())));

    // Filters made of its own contents, which are likely to match.
    let last = document.tree().descendants().rfind(|node| node.is_element()).unwrap();
    let name = last.tag_name().name();
    let value = last.text().unwrap_or_default();
    for xpath in [format!("//{name}[. = '{value}']"), format!("//{name}[. >= {value}]")] {
        if let Ok(filter) = Filter::compile(&xpath.as_str().into(), &Limits::default()) {
            assert_never_missed(&filter, &document);
        }
    }
});
