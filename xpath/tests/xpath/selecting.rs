//! Selecting parts of a document.

use netx_xpath::{Context, Document, Filter, Limits, select};

#[test]
fn leaves_give_their_text_and_other_elements_xml_that_stands_alone() {
    let limits = Limits::default();
    let xml = "<r xmlns='u' xmlns:p='a&amp;b'><a k='1' xmlns='v'><b>x&lt;y</b><p:b/></a></r>";
    let document = Document::parse(xml.as_bytes(), &limits).unwrap();
    for (xpath, due) in [
        ("//b", &["x<y", ""][..]),
        ("//@k", &["1"]),
        ("count(//b) + 1", &["3"]),
        ("//none", &[]),
        ("/", &[xml]),
        ("//a", &["<a xmlns:p=\"a&amp;b\" k='1' xmlns='v'><b>x&lt;y</b><p:b/></a>"]),
    ] {
        let filter = Filter::compile(&xpath.into(), &limits).unwrap();
        let context = Context::at(0, 9999);
        assert_eq!(select(&filter, &document, &context).unwrap(), due, "{xpath}");
    }
}

#[test]
fn entities_are_declared_and_one_that_closes_an_element_does_no_harm() {
    let limits = Limits::default();
    let context = Context::at(0, 9999);
    let filter = Filter::compile(&"//t".into(), &limits).unwrap();
    for (xml, due) in [
        (
            "<!DOCTYPE a [<!ENTITY u 'ü'>]><a><t><n>M&u;</n></t></a>",
            "<!DOCTYPE t [<!ENTITY u \"ü\">]><t><n>M&u;</n></t>",
        ),
        ("<!DOCTYPE a [<!ENTITY o '<n>x</n></t>'>]><a><t>&o;</a>", "x"),
    ] {
        assert_eq!(
            select(&filter, &Document::parse(xml.as_bytes(), &limits).unwrap(), &context).unwrap(),
            [due]
        );
    }
}
