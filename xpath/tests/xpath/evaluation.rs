use netx_xpath::syntax::seconds;
use netx_xpath::{Filter, FilterSource, Limits};
use serde_json::json;

use crate::{compile, context, document, holds, relaxed};

/// Each expression must have the string value beside it.
#[track_caller]
fn values(xml: &str, cases: &[(&str, &str)]) {
    let document = document(xml);
    for (xpath, value) in cases {
        assert!(holds(&format!("string({xpath}) = '{value}'"), &document), "{xpath} is not {value:?}");
        assert!(!holds(&format!("string({xpath}) = '{value}?'"), &document), "{xpath} is anything");
    }
}

#[test]
fn axes_select_in_document_order() {
    let document = document("<r><a><b/><c/></a><d k='1' l='2'><e><f/></e><g/></d><h><i/></h></r>");
    for (xpath, names) in [
        ("//d/*", "eg"),
        ("//d//*", "efg"),
        ("//d/descendant-or-self::*", "defg"),
        ("//f/ancestor::*", "rde"),
        ("//f/ancestor::*[1]", "e"),
        ("(//f/ancestor::*)[1]", "r"),
        ("//f/ancestor-or-self::*[last()]", "r"),
        ("//e/following::*", "ghi"),
        ("//e/preceding::*", "abc"),
        ("//e/preceding::*[1]", "c"),
        ("//*/following-sibling::*", "cdgh"),
        ("//h/preceding-sibling::*[2]", "a"),
        ("//*/preceding-sibling::*", "abde"),
        ("//*/parent::*", "radeh"),
        ("//*[1]", "rabefi"),
        ("//*[*][last()]", "reh"),
        ("//*[last()][*]", "rh"),
        ("/descendant::*[2]", "a"),
        ("//@*", "kl"),
        ("//@k/..", "d"),
        ("//@k/following::*", "efghi"),
        ("//@k/preceding::*", "abc"),
        ("//@k/following-sibling::node()", ""),
        ("//@k/self::*", ""),
        ("//@k/descendant-or-self::node()", "k"),
        ("//i | //e | //@l | //d | //e", "dlei"),
        ("//*[1.5] | //*[0]", ""),
    ] {
        assert!(holds(&format!("count({xpath}) = {}", names.len()), &document), "{xpath}");
        assert!(holds(&format!("name({xpath}) = '{names:.1}'"), &document), "{xpath}");
        for (index, name) in names.chars().enumerate() {
            assert!(holds(&format!("name(({xpath})[{index} + 1]) = '{name}'"), &document), "{xpath}: {name}");
        }
    }
}

#[test]
fn the_first_node_is_first_in_the_document_when_matches_nest() {
    values("<a><a><b>inner</b></a><b>outer</b></a>", &[("//a/b", "inner"), ("//b[1]", "inner")]);
}

#[test]
fn numbers() {
    values(
        "<div><div>6</div><mod> 4 </mod><e>1.2e-08</e></div>",
        &[
            ("1 + 2 * 3 - 4 div 8", "6.5"),
            ("10 - 2 - 3", "5"),
            ("-5 mod 2", "-1"),
            ("--'3'", "3"),
            ("div/div div div/mod", "1.5"),
            ("*/* * */mod", "24"),
            ("1 div 0", "Infinity"),
            ("1 div -0", "-Infinity"),
            ("0 div 0", "NaN"),
            ("-0", "0"),
            ("1e21", "1000000000000000000000"),
            ("number(//e)", "0.000000012"),
            (".5 + 5.", "5.5"),
            ("round(2.5)", "3"),
            ("round(-2.5)", "-2"),
            ("round(0.49999999999999994)", "0"),
            ("1 div round(-0.2)", "-Infinity"),
            ("floor(-1.5) * ceiling(1.5)", "-4"),
            ("sum(/div/div | //mod)", "10"),
            (
                "concat(number('inf'), number(''), number('.'), number('0x1'), number('--1'))",
                "NaNNaNNaNNaNNaN",
            ),
        ],
    );
}

#[test]
fn strings() {
    values(
        "<?go far?><r> a <![CDATA[<b>]]><!--note--><i>c\t</i>&#100;</r>",
        &[
            ("normalize-space()", "a <b>c d"),
            ("/r/text()", " a <b>"),
            ("//comment()", "note"),
            ("concat(name(/node()), /processing-instruction('go'))", "gofar"),
            ("substring('12345', 1.5, 2.6)", "234"),
            ("substring('12345', 0, 3)", "12"),
            ("substring('12345', 0 div 0, 3)", ""),
            ("substring('12345', -42, 1 div 0)", "12345"),
            ("substring('12345', -1 div 0, 1 div 0)", ""),
            ("substring('東京😀x', 3)", "😀x"),
            ("string-length('東京😀')", "3"),
            ("substring-before('1999/04/01', '/')", "1999"),
            ("substring-after('1999/04/01', '/')", "04/01"),
            ("substring-after('ab', '')", "ab"),
            ("translate('--aäa--', 'aäa-', 'XYZ')", "XYX"),
            ("concat(upper-case('straße'), lower-case('ÜB'))", "STRASSEüb"),
            ("ends-with(/r, 'd') and starts-with(//none, '') and contains(/r, '>c')", "true"),
        ],
    );
}

#[test]
fn comparisons() {
    let document = document("<r><a>1</a><a>2</a><b>2</b><b>x</b><c>05</c></r>");
    for xpath in [
        "//a = 1 and //a != 1",
        "//a = //b and //a != //a",
        "//a < //b and //b <= //a",
        "3 > //a",
        "//b != 2",
        "//c = 5",
        "//none = false() and //a > false()",
        "'x' = true() and 2 = true() and '1.0' = 1",
        "1 < 2 = 2 > 1",
        "//a[. = //b][//b = .][string() = //b] = 2",
        "//a[//b > .] = 1",
        "//a[. = sum(//a) - count(//a)] = 1",
    ] {
        assert!(holds(xpath, &document), "{xpath}");
    }
    for xpath in
        ["//c = '5'", "//a > //b", "//c != //c", "//none != 1", "//none != //a", "3 > 2 > 1", "'10' < '9'"]
    {
        assert!(!holds(xpath, &document), "{xpath}");
    }
}

#[test]
fn the_modes_differ_in_names_signs_and_orderings() {
    let document = document("<r xmlns='urn:one' xmlns:p='urn:two'><p:a p:k='1'>+12.5</p:a><b xmlns=''/></r>");
    for (xpath, when_relaxed, when_strict) in [
        ("/r/a", true, false),
        ("/one:r/two:*/@two:k", true, true),
        ("/*:r/*:a/@*:k", true, true),
        ("/two:r", false, false),
        ("//@k", false, false),
        ("//b", true, true),
        ("//two:a = 12.5", true, false),
        ("name(//two:a) = 'p:a' and name(//@*) = 'p:k' and namespace-uri(//@*) = 'urn:two'", true, true),
        (
            "count(/*/namespace::*) = 3 and count(//b/namespace::*) = 2 and /*/namespace::p = 'urn:two'",
            true,
            true,
        ),
    ] {
        for (strict, expected) in [(false, when_relaxed), (true, when_strict)] {
            assert_eq!(
                compile(xpath, strict).unwrap().matches(&document, &context()),
                Ok(expected),
                "{xpath}"
            );
        }
    }
    assert_eq!(compile("/* < '2016-01-01'", true).unwrap().matches(&document, &context()), Ok(false));
}

#[test]
fn each_alternative_keeps_its_own_mode() {
    let matches = |strict: [bool; 2]| {
        let json = json!({"any": [{"xpath": "/r = 2", "strict": strict[0]}, {"xpath": "/r = 1", "strict": strict[1]}]});
        let filter = Filter::compile(&FilterSource::from_json(&json).unwrap(), &Limits::default()).unwrap();
        filter.matches(&document("<r>+1</r>"), &context()).unwrap()
    };
    assert!(matches([true, false]));
    assert!(!matches([false, true]));
}

#[test]
fn ids_and_languages() {
    values(
        "<!DOCTYPE r [<!ATTLIST a note CDATA #IMPLIED key ID #REQUIRED>]>\
         <r xml:lang='en-GB'><a key='x'>y z</a><b xml:id='y' xml:lang='eng'/><c key='z' id='z'/></r>",
        &[
            ("name(id('y x'))", "a"),
            ("count(id(' x\ty z x'))", "2"),
            ("name(id(//a))", "b"),
            ("count(//*[lang('EN')])", "3"),
            ("count(//*[lang('en-US')])", "0"),
        ],
    );
}

#[test]
fn times() {
    values(
        "<r>soon</r>",
        &[
            ("seconds('2016-01-01')", "1451606400"),
            ("seconds(' 2016-01-01T00:00:00.5 ')", "1451606400.5"),
            ("seconds('2015-12-31T19:00:00-05:00')", "1451606400"),
            ("seconds('2016-01-01 00:00:00 UTC')", "1451606400"),
            ("seconds('Fri, 01 Jan 2016 01:00:00 +0100')", "1451606400"),
            ("seconds('1969-12-31T23:59:59Z')", "-1"),
            ("seconds(/r)", "NaN"),
            ("timediff('2015-12-31T23:59:58.5000000Z')", "1500"),
            ("timediff('2016-01-02', '2016-01-01')", "-86400000"),
        ],
    );
}

#[test]
fn band_keeps_all_64_bits() {
    values(
        "<r>0x8000000000000001</r>",
        &[
            ("band(/r, 9007199254740993)", "true"),
            ("band(/r, 9007199254740992)", "false"),
            ("band(/r, 9223372036854775808)", "true"),
            ("band(/r, -2)", "true"),
            ("band('-9223372036854775808', /r)", "true"),
            ("band(2 + 2, '12')", "true"),
            ("band('x', 1) or band(1.5, 1) or band(//none, -1)", "false"),
        ],
    );
}

#[test]
fn regular_expressions() {
    values(
        "<r>Zürich floods\n2016</r>",
        &[
            (r"matches(/r, '^Z\w+ fl.*s\s\d{4}$')", "true"),
            ("matches(/r, 'ZÜR')", "false"),
            ("matches(/r, 'ZÜR', 'i')", "true"),
            ("matches(/r, 's$')", "false"),
            ("matches(/r, 's$', 'm') and matches(/r, 's.2', 's')", "true"),
            (r"matches(/r, '\bfloods\b')", "true"),
            (r"matches(/r, '\brich')", "false"),
            ("matches(//none, '^$') and matches(/r, '')", "true"),
        ],
    );
}

#[test]
fn a_long_list_means_the_same_once_it_is_grouped() {
    let filler = "<n k='none'>none</n>".repeat(500);
    let terms: String = (1..20).map(|n| format!(". = 'v{n}' or {n} = @k or ")).collect();
    let xpath = format!("//n[{terms} @k = 0 or x]");
    for (last, expected) in [
        ("<n>v19</n>", true),
        ("<n k='07.0'/>", true),
        ("<n k='-0'/>", true),
        ("<n><x/></n>", true),
        ("<n k='v1'>7</n>", false),
    ] {
        assert_eq!(holds(&xpath, &document(&format!("<r>{filler}{last}</r>"))), expected, "{last}");
    }
}

#[test]
fn filters_are_equal_when_they_compile_alike() {
    assert_eq!(relaxed("//a[ @k=\"x\" ]"), relaxed("/descendant::a[(attribute::k) = 'x']"));
    assert_ne!(relaxed("matches(a, 'x')"), relaxed("matches(a, 'y')"));
    assert_ne!(relaxed("one:a"), relaxed("two:a"));
    assert_ne!(relaxed("1"), compile("1", true).unwrap());
}

#[test]
fn a_time_is_read_in_each_of_its_spellings() {
    let noon = 1_772_625_600.0;
    for text in [
        "2026-03-04T12:00:00Z",
        "\n 2026-03-04T13:00:00+01:00\t",
        "20260304T120000Z",
        "2026-03-04T12:00:00.0000000000001Z",
        "2026-03-05+12:00",
        "2026-03-04-12:00",
        "2026-03-04T24:00:00.000+12:00",
        "2026-03-04T12:00:00+00:0",
        "2026-03-04 13:00:00 +0100",
        "2026-03-04 13:00:00 +0100 CET",
        "2026/3/4 21:00 JST",
        "Wed, 04 Mar 2026 13:00:00 CET",
        "Wed, 04 Mar 2026 14:00:00 cest",
        "Wed, 04 Mar 2026 13:00:00 BST",
        "Wed, 04 Mar 2026 22:00:00 AEST",
        "Wed, 04 Mar 2026 21:30:00 ACST",
        "Wed, 04 Mar 2026 06:00:00 CST",
        "WED,04 MAR 2026 12:00:00",
        "04Mar2026 12:00:00UTC",
        "Mon, 4 Mar 2026 4:00 -0800",
        "mar, 04 mar 2026 12:00:00 -0000",
        "Wednesday, 4 March 2026 13:00:00 +01:00",
        "Wednesday, 04-Mar-26 12:00:00 GMT",
        "Wed, 04 Mar 2026 13:00:00 GMT+1",
        "Wed, 04 Mar 2026 17:30:00 UTC +5:30",
        "Wed, 04 Mar 2026 13:00:00 (CET)",
        "Wed Mar 04 2026 13:00:00 GMT+0100 (Central European (Standard) Time)",
        "Wed Mar  4 13:00:00 CET 2026",
        "Wed, Mar 4 2026 12:00:00 PM",
        "March 4th, 2026 at 7:00 a.m. EST",
        "Thurs., 5 Mar. 2026 12:00 AM NZST",
    ] {
        assert_eq!(seconds(text), noon, "{text}");
    }
    for (text, due) in [
        ("1970-01-02Z", 86_400.0),
        ("1 Sept 70", 243.0 * 86_400.0),
        ("1970-01-01T00:00:00.250000000000Z", 0.25),
        ("31 Dec 1969 23:59:60 GMT", -1.0),
        ("10000-01-01T00:00:00Z", 253_402_300_800.0),
        ("0000-01-01", -62_167_219_200.0),
        ("-0001-12-31T24:00:00Z", -62_167_219_200.0),
        ("-10000-01-01", -377_736_739_200.0),
    ] {
        assert_eq!(seconds(text), due, "{text}");
    }
}

#[test]
fn a_time_that_is_in_doubt_is_not_a_number() {
    for zone in ["IST", "AST", "XYZ", "A", "ET", "(Kiel time)", "+2500", "+0175", "+", "CET+5", "GMT soon"] {
        assert!(seconds(&format!("Wed, 04 Mar 2026 12:00:00 {zone}")).is_nan(), "{zone}");
    }
    for text in [
        "",
        "2026",
        "03/04/2026",
        "30 Feb 2026",
        "4 Mar 12:00",
        "10100-02-29",
        "2026-03-04T24:00:01",
        "2026-03-04T12:00:00[Europe/Berlin]",
        "4 Mar 2026 13:00 AM",
        "before 4 Mar 2026",
        "99999999999999999999-01-01",
    ] {
        assert!(seconds(text).is_nan(), "{text}");
    }
}
