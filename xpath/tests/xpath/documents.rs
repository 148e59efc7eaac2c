use netx_xpath::{Document, Limits, self_describing, text};

use crate::{document, holds};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn files_are_read_as_people_save_them() {
    let files: [&[u8]; _] = [
        "\u{feff}<r>Zürich</r>".as_bytes(),
        "\u{feff}\r\n<?xml version='1.0'?><r>Zürich</r>".as_bytes(),
        "<?xml\nversion='1.0'\n?>\r\n<r>Zürich</r>".as_bytes(),
        b"\n  <?xml version='1.0' encoding='iso-8859-1'?><r>Z\xfcrich</r>",
        &utf16("\u{feff}<?xml version='1.0' encoding='UTF-16'?><r>Zürich</r>"),
        &utf16("\u{feff}<?xml version='1.0' encoding='utf-8'?><r>Zürich</r>"),
        "\u{feff}<?xml version='1.0' encoding='windows-1252'?><r>Zürich</r>".as_bytes(),
        "<?xml version='1.0' encoding='utf-16'?><r>Zürich</r>".as_bytes(),
        "<?xml version='1.0' encoding='Unicode'?><r>Zürich</r>".as_bytes(),
        "\n\u{feff}<r>Zürich</r>".as_bytes(),
    ];
    for bytes in files {
        let document = Document::parse(bytes, &Limits::default()).unwrap();
        assert!(holds("/r = 'Zürich'", &document));
        assert_eq!(document.text(), "<r>Zürich</r>");
        assert_eq!(text(bytes).unwrap(), "<r>Zürich</r>");
    }
}

#[test]
fn a_stylesheet_is_not_a_declaration() {
    let xml = "<?xml-stylesheet href='a.xsl'?><r/>";
    assert_eq!(text(xml.as_bytes()).unwrap(), xml);
}

#[test]
fn internal_entities_work_and_an_external_dtd_is_ignored() {
    let dtd = "<!DOCTYPE r SYSTEM 'absent.dtd' [<!ENTITY co 'Acme'><!ENTITY name '<b>&co;</b> Ltd'>]>";
    assert!(holds(
        "/r[. = 'Acme Ltd' and @k = b and name(b) = 'b']",
        &document(&format!("{dtd}<r k='&co;'>&name;</r>"))
    ));
}

#[test]
fn parameter_entities_are_read_and_external_ones_passed_over() {
    for subset in [
        r#"<!ENTITY % x SYSTEM "x.ent"> %x; <!ELEMENT r (#PCDATA)> %x; <!-- ] --><!ENTITY co 'Acme'>"#,
        r#"<!ENTITY % own "<!ENTITY co 'Acme'>"> %own; %own; <!ENTITY co 'Other'>"#,
        r#"<!ENTITY % a "&#60;!ENTITY co 'Acme'> &#37;b;"><!ENTITY % b "&#37;a;">%b;"#,
        r#"<!ATTLIST r k CDATA "a > b"><!ENTITY co 'Acme'>"#,
    ] {
        assert!(holds("/r = 'Acme'", &document(&format!("<!DOCTYPE r [{subset}]><r>&co;</r>"))), "{subset}");
    }
}

#[test]
fn a_fallback_encoding_serves_only_a_document_that_names_none() {
    let read = |bytes: &[u8], encoding| text(&self_describing(bytes.into(), encoding).unwrap()).unwrap();
    assert_eq!(read(b"<r>\x80</r>", encoding_rs::WINDOWS_1252), "<r>€</r>");
    assert_eq!(
        read(&utf16("<?xml version='1.0' encoding='utf-16'?><r>€</r>"), encoding_rs::UTF_16LE),
        "<r>€</r>"
    );
    for named in ["\u{feff}<r>€</r>", "<?xml version='1.0' encoding='utf-8'?><r>€</r>"] {
        assert_eq!(read(named.as_bytes(), encoding_rs::WINDOWS_1252), "<r>€</r>");
    }
}

#[test]
fn any_space_parts_the_tokens_of_a_filter() {
    assert!(holds(
        "/r[a\u{a0}=\u{202f}'x\u{a0}y'\u{3000}and\u{200b} b]",
        &document("<r><a>x\u{a0}y</a><b/></r>")
    ));
}

#[test]
fn errors_name_their_cause_and_place() {
    let cases: [(&[u8], &str); _] = [
        (b" \n", "the document is empty"),
        (br#"{"a": 1}"#, "line 1, column 1: not XML"),
        (b"<r>\n<a>", "line 2, column 4: the document ends too soon"),
        (b"\n<?xml version='1.0'?><r></x>", "line 2, column 25: expected 'r' tag, not 'x'"),
        (b"<?xml version='1.0'?>\n<r>\nR & D</r>", "line 3, column 3: '&' starts no entity"),
        (b"<r/><r/>", "line 1, column 5: unexpected text or markup"),
        (b"<!DOCTYPE r [<!ENTITY e SYSTEM 'Cargo.toml'>]><r>&e;</r>", "&e; is not defined"),
        (b"<r>\n Z\xfc</r>", "line 2, column 3: the text is not valid UTF-8"),
        (&utf16("<r/>"), "UTF-16 needs a byte order mark"),
        (b"<?xml version='1.0' encoding='Shift_JIS'?><r>\x81</r>", "not valid Shift_JIS"),
        (b"<!DOCTYPE r [\n%outside;\n]>\n<r></x>", "line 4, column 4: expected 'r'"),
        (b"<?xml version='1.0' encoding='x'?><r/>", "unknown encoding \"x\""),
    ];
    for (bytes, expected) in cases {
        let error = Document::parse(bytes, &Limits::default()).unwrap_err();
        assert!(error.to_string().contains(expected) && !error.is_limit(), "{error}");
    }
}

#[test]
fn documents_and_filters_can_be_shared_between_threads() {
    let document = document("<r/>");
    let filter = crate::relaxed("matches(name(*), 'r')");
    let matched =
        std::thread::scope(|scope| scope.spawn(|| filter.matches(&document, &crate::context())).join());
    assert_eq!(matched.unwrap(), Ok(true));
}
