//! A keyword query, and after a zero byte some text to look in.

#![no_main]

use std::collections::BTreeSet;

use libfuzzer_sys::fuzz_target;
use netx_fuzz::{CONTEXT, LIMITS, SAMPLE, halves};
use netx_xpath::{
    Context, Document, Expression, Filter,
    words::{Query, split},
};

fuzz_target!(|input: &[u8]| {
    let Some((text, prose)) = halves(input) else { return };
    let mut words = Vec::new();
    split(text, |word, place| {
        assert!(!word.is_empty() && text.get(place).is_some());
        words.push(word.to_owned());
    });
    let Ok(query) = Query::parse(text, &LIMITS).map_err(|error| error.to_string()) else { return };
    assert!(query.root().needs_a_word());

    let own = Document::parse(&[b"<r>", prose, b"</r>"].concat(), &LIMITS);
    let document = own.as_ref().ok().filter(|_| !prose.is_empty()).unwrap_or(&SAMPLE);
    let matches = query.matches(document, &Context::at(0, u64::MAX)).unwrap();
    let source = Expression { words: Some(text.into()), ..Expression::default() }.into();
    assert_ne!(Filter::compile(&source, &LIMITS).unwrap().matches(document, &CONTEXT), Ok(!matches));

    // Otherwise no posting list would lead to it.
    let mut indexed = BTreeSet::new();
    document.each_word(|word| _ = indexed.insert(word));
    assert!(!matches || !query.is_plain() || query.words().iter().any(|(word, _)| indexed.contains(word)));

    // Any text is found by quoting it.
    if !text.contains(['"', '“', '”', '„', '<', '&', '*'])
        && let Ok(phrase) = Query::parse(&format!("\"{text}\""), &LIMITS)
        && let Ok(holder) = Document::parse(format!("<r>{text}</r>").as_bytes(), &LIMITS)
    {
        assert_eq!(phrase.matches(&holder, &Context::at(0, u64::MAX)), Ok(true), "{words:?}");
    }
});
