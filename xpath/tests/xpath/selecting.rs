//! Selecting parts of a document.

use netx_xpath::{Context, Document, Filter, Limits, select};

#[test]
fn leaves_give_their_text_and_other_elements_xml_that_stands_alone() {
    let (limits, xml) =
        (Limits::default(), "<r xmlns='u' xmlns:p='a&amp;b'><a k='1' xmlns='v'><b>x&lt;y</b><p:b/></a></r>");
    let document = Document::parse(xml.as_bytes(), &limits).unwrap();
    for (xpath, due) in [
        ("//b", &["x<y", ""][..]),
        ("//@k", &["1"]),
        ("count(//b) + 1", &["3"]),
        ("//none", &[]),
        ("/", &[xml]),
        ("//a", &["<a xmlns:p=\"a&amp;b\" k='1' xmlns='v'><b>x&lt;y</b><p:b/></a>"]),
    ] {
        let (filter, context) =
            (Filter::compile(&xpath.into(), &limits).unwrap(), Context { published_ms: 0, work_max: 9999 });
        assert_eq!(select(&filter, &document, &context).unwrap(), due, "{xpath}");
    }
}
