//! What signatures rule out, since one that ruled out nothing would lose no match either.

use netx_signature::{
    Divisor, DocumentSignature, FilterSignature, IndexEntry, describe, describe_polynomials,
};
use netx_xpath::{Expression, Filter, Limits};

use crate::random::{compile, parse};

const ALERT: &str =
    "<alert id='7'><info><event>Flood</event><zone k='x'>05</zone></info><zone>9</zone></alert>";

#[test]
fn signatures_tell_these_filters_from_a_match() {
    let document = DocumentSignature::of(&parse(ALERT));
    for xpath in [
        "/info",
        "//storm",
        "/alert/event",
        "//event = 'Fire'",
        "//event = 'flood'",
        "//event = ' Flood'",
        "//info[zone = 9]",
        "//zone[@k = 'y']",
        "//event/@k",
        "//event[text() = 'Fire' or . = 'Storm']",
        "(//event | //zone) = 'Fire'",
        "//*[local-name() = 'storm']",
        "//event[lower-case(normalize-space()) = 'fire']",
        "count(//storm) > 0",
        "//storm + 1 > 0",
        "contains(//storm, 'x')",
        "//event/parent::alert",
        "//* = 'Fire'",
        "//@* = 8",
        "//zone > 10",
        "//zone[. > 1 and . < 4]",
    ] {
        assert!(!document.is_divisible_by(&FilterSignature::of(&compile(xpath))), "{xpath}");
    }
}

#[test]
fn a_namespace_that_no_element_has_rules_a_document_out() {
    let document = parse("<alert xmlns='urn:cap:1.2'/>");
    let admits = |namespaces: &[(&str, &str)], xpath: &str| {
        let namespaces = namespaces.iter().map(|&(prefix, uri)| (prefix.into(), uri.into())).collect();
        let source = Expression { namespaces, strict: true, ..xpath.into() }.into();
        let filter = Filter::compile(&source, &Limits::default()).unwrap();
        let is_pushed = DocumentSignature::of(&document).is_divisible_by(&FilterSignature::of(&filter));
        assert_eq!(Divisor::of(&filter).admits(&IndexEntry::of(&document)), is_pushed);
        is_pushed
    };
    assert!(admits(&[("c", "urn:cap:1.2")], "/c:alert"));
    assert!(!admits(&[("c", "urn:cap:1.1")], "/c:alert") && !admits(&[], "/alert"));
}

#[test]
fn the_stored_index_tells_spellings_apart_unless_the_filter_does_not() {
    let entry = IndexEntry::of(&parse(ALERT));
    let admitted = [
        "//event = 'flood'",
        "//event = 'Flood'",
        "lower-case(//event) = 'flood'",
        "lower-case(//event) = 'fire'",
    ]
    .map(|xpath| Divisor::of(&compile(xpath)).admits(&entry));
    assert_eq!(admitted, [false, true, true, false]);
}

#[test]
fn needs_are_put_in_words() {
    assert_eq!(
        describe(&compile("/alert/info[event = 'Flood' and zone > 3 and not(x)]")),
        "A matching document has:\n  the root element <alert>\n  an element <info> in <alert>\n  \
         an element <event> in <info> with the value \"Flood\"\n  \
         an element <zone> in <info> with a number of at least 3"
    );
    assert!(describe(&compile("not(//a)")).contains("needs nothing"));
}

#[test]
fn the_remainder_is_shown_with_the_factor_to_blame() {
    let shown = |xpath| describe_polynomials(&compile(xpath), Some(&parse(ALERT)));
    assert!(shown("//event = 'Flood'").ends_with("remainder  0x0, so the document is a candidate"));
    let refused = shown("//event = 'Fire'");
    assert!(refused.contains("\"Fire\" (missing)") && refused.ends_with("no candidate"), "{refused}");
}

#[test]
fn needles_rule_out_only_what_no_spelling_of_the_text_could_match() {
    let may_match = |xpath, xml: &[u8]| netx_signature::Needles::of(&compile(xpath)).unwrap().may_match(xml);
    let wide = Vec::from_iter("\u{feff}<a>mimikatz</a>".encode_utf16().flat_map(u16::to_le_bytes));
    assert!(may_match("contains(/a, 'mimikatz')", &wide));
    for xml in [
        "<a>MimiKatz</a>",
        "<a>mi<b x='>'>mika</b><?c?>tz</a>",
        "<a>&#109;imikatz</a>",
        "<a>mimi<![CDATA[katz]]></a>",
        "<!DOCTYPE a [<!ENTITY k 'katz'>]><a>mimi&k;</a>",
        "<a>mimi\u{212a}atz</a>",
    ] {
        let xpath = "contains(lower-case(/a), 'mimikatz')";
        assert!(
            compile(xpath).matches(&parse(xml), &crate::CONTEXT).unwrap() && may_match(xpath, xml.as_bytes()),
            "{xml}"
        );
    }
    assert!(!may_match(
        "contains(/a, 'mimikatz') or starts-with(/a, 'x lsass')",
        b"<a>mimi katz <b>system</b></a>"
    ));
    assert!(netx_signature::Needles::of(&compile("not(contains(/a, 'mimikatz'))")).is_none());
}
