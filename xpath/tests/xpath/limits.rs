use netx_xpath::{Context, Document, Limits, Undecided, explain};

use crate::{compile, context, document, holds, relaxed};

fn nest(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[track_caller]
fn refused(xml: &str, limit: &str) {
    let error = Document::parse(xml.as_bytes(), &Limits::default()).unwrap_err();
    assert!(error.is_limit() && error.to_string().contains(limit), "{error}");
}

#[test]
fn size_is_limited_before_and_after_expansion() {
    let limits = Limits { document_bytes_max: 4, ..Limits::default() };
    assert!(Document::parse(b"<r/>", &limits).is_ok());
    assert!(Document::parse(b"<r/> ", &limits).unwrap_err().is_limit());

    let big = format!("<!ENTITY e '{}'>", "x".repeat(100_000));
    let uses = "&e;".repeat(200);
    refused(&format!("<!DOCTYPE r [{big}]><r>{uses}</r>"), "document_bytes_max");
    refused(&format!("<!DOCTYPE r [{big}]><r k='{uses}'/>"), "document_bytes_max");
    refused(&format!("<!DOCTYPE r [<!ENTITY f '{uses}'>{big}]><r>&f;</r>"), "document_bytes_max");
    refused(
        &format!("<!DOCTYPE r [<!-- <!ENTITY e '' <!ENTITY e ' -->{big}]><r>{uses}</r>"),
        "document_bytes_max",
    );
    let within = document(&format!("<!DOCTYPE r [{big}]><r>{}</r>", "&e;".repeat(3)));
    assert!(holds("string-length(/r) = 300000", &within));
}

#[test]
fn attributes_and_namespaces_that_would_take_quadratic_time_are_refused() {
    let many = |name: &str, count| (0..count).map(|n| format!(" {name}{n}='>'")).collect::<String>();
    let cause = "too many attributes or namespaces";
    let crowded = format!("<r{}/>", many("a", 30_000));
    refused(&crowded, cause);
    refused(&format!("<!DOCTYPE r [<!ENTITY e '<!--'><!ELEMENT r '>]>{crowded}"), cause);
    refused(
        &format!("<r{}>{}</r>", many("xmlns:a", 2_000), "<a xmlns='u'><!--</a></r>--></a>".repeat(30_000)),
        cause,
    );
    refused(
        &format!("<!DOCTYPE r [<!ENTITY e \"<a{}/>\">]><r>{}</r>", many("a", 5_000), "&e;".repeat(50)),
        "entities",
    );

    let own_prefixes: String =
        (0..20_000).map(|n| format!("<p{n}:a xmlns:p{n}='u' k='1'></p{n}:a>")).collect();
    assert!(holds("count(/r/a) = 20000", &document(&format!("<r><![CDATA[{crowded}]]>{own_prefixes}</r>"))));
}

#[test]
fn element_depth_is_limited() {
    assert!(holds("count(//a) = 1024", &document(&nest("<a>", "x", "</a>", 1024))));
    refused(
        &nest("<a>", "", "</a>", 1025),
        "line 1, column 3073: elements are nested deeper than the limit of 1024",
    );
    let deep = nest("<a>", "&e;", "</a>", 1024);
    refused(&format!("<!DOCTYPE a [<!ENTITY e '<a/>'>]>{deep}"), "depth_max");
}

#[test]
fn xpath_size_and_depth_are_limited() {
    for (xpath, limit) in [
        ("a".repeat(65_537), "xpath_bytes_max"),
        (nest("(", "1", ")", 65), "xpath_depth_max"),
        (nest("a[", "1", "]", 5_000), "xpath_depth_max"),
        (nest("not(", "1", ")", 65), "xpath_depth_max"),
        (nest("", "1", "=1", 5_000), "xpath_depth_max"),
        (nest("(", "1", &format!("{})", "=1".repeat(20)), 20), "xpath_depth_max"),
        (format!("matches(a, '(?i){}')", r"[\s\S]".repeat(100)), "patterns"),
        ("matches(a, '((x{999}){999}){999}')".into(), "patterns"),
    ] {
        let error = compile(&xpath, false).unwrap_err();
        assert!(error.is_limit() && error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn the_largest_xpaths_fit_a_stack_of_two_megabytes() {
    let check = || {
        let document = document(&nest("<a>", "1", "</a>", 300));
        for xpath in [
            nest("(", "1", ")", 64),
            nest("a/a/a/a[", "1", "]", 64),
            nest("a[b or a and 1 = 1 < 1 + 1 * --b | a/", "a", "]", 64),
            nest("a[b or a and 1 = 1 < 1 + 1 * --b | a/../", "a[1]", "][1]", 63),
            nest("substring(1, 0 or 1 and 1 = 0 < 1 + 1 * --", "1", ")", 64),
            nest("", "1", "+1", 30_000),
            nest("-", "1", "", 60_000),
            nest("", ".", "/.", 30_000),
            nest("", "a", "[1]", 20_000),
            nest("b|", "a", "", 30_000),
            nest("a='x' or ", "a=1", "", 7_000),
        ] {
            assert!(holds(&xpath, &document), "{xpath:.60}");
            let failing = relaxed(&format!("{xpath} and 0"));
            assert!(!explain(&failing, &document, &context()).unwrap().matches);
        }
        let failing = relaxed(&nest("a[b or a and ", "b", "]", 64));
        assert!(!explain(&failing, &document, &context()).unwrap().matches);
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn ordinary_filters_take_linear_work() {
    const NODES: u64 = 4_000;
    let items: String = (0..NODES / 4).map(|n| format!("<a k='{n}'>v{n}</a><b>w{n}</b>")).collect();
    let wide = document(&format!("<r>{items}</r>"));
    let deep = document(&nest("<a k='1'><b/><b/>", "", "</a>", 1_000));
    let list: String = (0..1_000).map(|n| format!("@k = 'x{n}' or ")).collect();
    for xpath in [
        "//a//a//a//none",
        "//b/..//none",
        "//a/ancestor::a/none",
        "//a/following::b/preceding::a/none",
        "//*/following-sibling::*/preceding-sibling::*/none",
        "//b[following-sibling::*[1]/none]",
        "//a/@k = //b",
        "//a[@k = //b]",
        "//a[//b = string(@k)]",
        "//a[@k > count(//b) + sum(//@k)]",
        "//a[//b = 'none']",
        r"//b[matches(., '\w+\s\d{3}')]",
        &format!("//a[{list} none]"),
    ] {
        for document in [&wide, &deep] {
            let linear = Context { work_max: 60 * NODES, ..context() };
            assert_eq!(relaxed(xpath).matches(document, &linear), Ok(false), "{xpath:.60}");
        }
    }
}

#[test]
fn costly_filters_overrun() {
    let tight = Context { work_max: 100_000, ..context() };
    let counting: String = (0..2_000).map(|n| format!("{n:b}")).collect();
    let document = document(&format!("<r>{}{counting}</r>", "<a/>".repeat(100)));
    assert_eq!(relaxed("matches(/r, '2')").matches(&document, &tight), Ok(false));
    for xpath in
        ["//a[../a[../a[../none]]]", "//a[translate(.., '0', '1') = '']", "matches(/r, '1[01]{40}2')"]
    {
        assert_eq!(relaxed(xpath).matches(&document, &tight), Err(Undecided::Overrun), "{xpath}");
    }
}

#[test]
fn a_document_to_be_stored_has_a_limit_on_its_distinct_names() {
    let with_names =
        |count| format!("<r>{}</r>", String::from_iter((1..count).map(|n| format!("<e{n}/><r/>"))));
    let limits = Limits::default();
    assert!(Document::parse_for_storing(with_names(65_536).as_bytes(), &limits).is_ok());
    let error = Document::parse_for_storing(with_names(65_537).as_bytes(), &limits).unwrap_err();
    assert!(error.is_limit() && error.to_string().contains("65536 distinct names"), "{error}");
    assert!(Document::parse(with_names(65_537).as_bytes(), &limits).is_ok());
}

#[test]
fn a_union_of_many_steps_in_brackets_does_not_nest() {
    assert!(holds(&vec!["//(a | r)"; 200].join(" | "), &document("<r/>")));
}
