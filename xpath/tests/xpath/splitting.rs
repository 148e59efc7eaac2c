//! Cutting a stream into records.

use std::io::BufReader;

use netx_xpath::{
    Document, Limits, declared_encoding,
    split::{Entities, Piece, Pieces},
};

fn cut_with(name: &str, input: &str, entities: &Entities, document_bytes_max: usize) -> Vec<String> {
    let limits = Limits { document_bytes_max, ..Limits::default() };
    let shown = |Piece { line, xml, .. }| match xml {
        Ok(xml) => String::from_utf8(xml).unwrap(),
        Err(cause) => format!("{line}: {cause}"),
    };
    let [trickled, whole] = [1, 1 << 20].map(|capacity| {
        let input = BufReader::with_capacity(capacity, input.as_bytes());
        Vec::from_iter(Pieces::new(input, vec![name.into()], entities.clone(), limits).map(shown))
    });
    assert_eq!(trickled, whole);
    whole
}

fn cut(name: &str, input: &str) -> Vec<String> {
    cut_with(name, input, &Entities::default(), 1 << 20)
}

#[test]
fn only_real_tags_bound_a_record() {
    let record = r#"<e a="/>" b='"'><![CDATA[</e>]]><!-- </e> --><?p </e>?><e>in</e></e>"#;
    assert_eq!(cut("e", &format!("<r><!-- <e/> -->{record}<ee/><e/></r>")), [record, "<e/>"]);
    assert_eq!(cut("e", "<r><:e></e></:r>"), ["<:e></e>"]);
    assert_eq!(cut("*", "<r><a><b/></a>text<b/></r>"), ["<a><b/></a>", "<b/>"]);
    assert_eq!(cut("e", "<e>1</e>\r\n<?xml version='1.0'?><e>2</e >"), ["<e>1</e>", "<e>2</e >"]);
}

#[test]
fn a_record_keeps_the_nearest_namespaces_and_language() {
    let feed =
        "<f xmlns='u' xmlns:p = 'v' xml:lang='en' id='1'><g xmlns:p='w'><p:e xmlns=''/></g><e>x</e></f>";
    let due = ["<p:e xmlns:p='w' xml:lang='en' xmlns=''/>", "<e xmlns='u' xmlns:p = 'v' xml:lang='en'>x</e>"];
    assert_eq!(cut("e", feed), due);
    assert_eq!(cut("p:e", feed), due[..1]);
}

#[test]
fn a_record_declares_the_entities_that_it_uses() {
    let dtd = r#"<!ENTITY % p "x"><!-- <!ENTITY uuml "no"> --><!ENTITY uuml "&#252;"><!ENTITY who "dtd">
        <!ENTITY lt "&#38;#60;"><!ENTITY file SYSTEM "secret.txt"><!ENTITY unused "y">"#;
    let mut entities = Entities::default();
    assert_eq!(entities.read(dtd.as_bytes(), &Limits::default()), Ok(4));
    let dump = r#"<!DOCTYPE d SYSTEM "d.dtd" [<!ENTITY who '<e>"J&uuml;rgen"</e>'>]>
        <d><e>&who;&lt;</e><e>&amp;</e><e>&file;</e></d>"#;
    let records = cut_with("e", dump, &entities, 1000);
    assert_eq!(records[1..], ["<e>&amp;</e>", "<e>&file;</e>"]);
    let document = Document::parse(records[0].as_bytes(), &Limits::default()).unwrap();
    let texts = document.tree().descendants().filter(|node| node.is_text()).filter_map(|node| node.text());
    assert_eq!(texts.collect::<String>(), "\"Jürgen\"<");
    assert!(!records[0].contains("unused"));
}

#[test]
fn damage_costs_only_its_own_record() {
    for bad in [
        "<e>a < b's</e>",
        "<e><i>x</e>",
        "<e k=\"1><i/></e>",
        "<e></i></e>",
        "<e>x<y it's</e>",
        "<e><!--</e>",
        "<e><!y it's</e>",
    ] {
        assert_eq!(
            cut("e", &format!("<r>{bad}<e>it's \"1\"</e><e/></r>")),
            [bad, "<e>it's \"1\"</e>", "<e/>"]
        );
    }
    assert_eq!(cut("e", "<r>\n<e>\n<e>2</e><e/></r>"), ["2: the record has no end tag", "<e>2</e>", "<e/>"]);
    assert_eq!(cut("e", "<r>e>1</e><e/></r>"), ["1: a record ends here that has no start tag", "<e/>"]);
    assert_eq!(
        cut("e", "<r><e/>\n<e>"),
        ["<e/>", "2: the record has no end tag", "2: the input ends too soon"]
    );
}

#[test]
fn a_record_past_the_limit_is_named_and_passed_over() {
    let refusal = "1: the record does not end within 100 bytes (document_bytes_max)";
    for large in [format!("<e>{}</e>", "x".repeat(500)), "<e>".into()] {
        let records =
            cut_with("e", &format!("<r>{large}{}</r>", "<e>1</e>".repeat(40)), &Entities::default(), 100);
        assert_eq!((&records[0][..], &records[1..]), (refusal, &vec![String::from("<e>1</e>"); 40][..]));
    }
}

#[test]
fn the_declared_encoding_is_read() {
    assert_eq!(
        declared_encoding(b"\n<?xml version='1.0' encoding = \"latin1\"?>"),
        Ok(Some(encoding_rs::WINDOWS_1252))
    );
    assert_eq!(declared_encoding(b"<r encoding='latin1'>"), Ok(None));
}

#[test]
fn missing_end_tags_cost_nothing_more_however_many_and_whatever_the_names() {
    let due = ["<a>1</a>", "1: the record has no end tag", "<a>3</a>", "<b>4</b>"];
    assert_eq!(cut("*", "<r><a>1</a><a><t/><a>3</a><b>4</b></r>"), due);
    assert_eq!(cut("*", "<r><a><a/><b/></a></r>"), ["<a><a/><b/></a>"]);
    for (damage, refusals) in [("<a>", 5000), ("<br>", 0)] {
        let records = cut("a", &format!("<r>{}</r>", format!("<a><t>1</t></a>{damage}").repeat(5000)));
        let sound = records.iter().filter(|record| *record == "<a><t>1</t></a>").count();
        assert_eq!((sound, records.len() - sound), (5000, refusals));
    }
}

#[test]
fn forbidden_characters_are_made_visible() {
    let record = "<e a='\x01'>\0\x1b\t&#2;&#x1F;&#xD800;\u{ffff}&#10;¿<![CDATA[&#2;\x02]]>&#3;</e>";
    assert_eq!(cut("e", record), ["<e a='␁'>␀␛\t␂␟\u{fffd}\u{fffd}&#10;¿<![CDATA[&#2;␂]]>␃</e>"]);
}

#[test]
fn a_record_gets_the_entities_of_a_parameter_entity() {
    let dump = r#"<!DOCTYPE r [<!ENTITY % own "<!ENTITY co 'Acme'>"> %own;]><r><e>&co;</e></r>"#;
    assert_eq!(cut("e", dump), [r#"<!DOCTYPE e [<!ENTITY co "Acme">]><e>&co;</e>"#]);
}
