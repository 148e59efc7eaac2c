use netx_xpath::FilterSource;
use serde_json::json;

use crate::compile;

#[test]
fn a_caret_stands_under_the_fault() {
    assert_eq!(
        compile("/zürich[a=]", false).unwrap_err().to_string(),
        "expected a path, a value or a function, but found ']' (at character 11)\n  /zürich[a=]\n            ^"
    );
    let long = format!("{0}\n§{0}", "a or ".repeat(100));
    let message = compile(&long, false).unwrap_err().to_string();
    let [_, shown, caret] = message.lines().collect::<Vec<_>>()[..] else { panic!("{message}") };
    assert_eq!(shown.find('§'), caret.find('^'));
    assert!(shown.len() < 120);
}

#[test]
fn errors_name_their_cause() {
    for (xpath, cause) in [
        (" ", "the XPath is empty"),
        ("/r[a", "expected ']', but the XPath ends"),
        ("/r/", "expected a name"),
        ("/ /r", "expected a name"),
        ("a b", "expected an operator or the end, but found 'b'"),
        ("a = 'x", "never closed"),
        ("a = “x”", "curly quote"),
        ("a == 1", "writes == as ="),
        ("$a", "$a"),
        ("/cap:r", "the prefix 'cap' is not bound"),
        ("up::a", "expected an axis"),
        ("size(a)", "unknown function size()"),
        ("contains(a)", "contains() takes 2 arguments, not 1"),
        ("name('a')", "name() needs nodes, but this is a string"),
        ("a | 1", "| needs nodes, but this is a number"),
        ("a > '2016-01-01'", "seconds(a) > seconds(b)"),
        ("'x' <= a", "seconds(a) <= seconds(b)"),
        ("seconds('2016-13-01')", "not a time"),
        ("matches(a, '(')", "bad regular expression: unclosed group"),
        ("matches(a, 'x', 'g')", "the flag 'g'"),
        ("doc('a.xml')", "no file and no network"),
        ("map { 1: 2 }", "maps"),
        ("[1, 2]", "arrays"),
        ("for-each(a, name#1)", "function items"),
        ("a instance of xs:string", "instance of"),
        ("contains(a, 'b', 'urn:c')", "collations"),
        ("schema-element(a)", "schemas"),
        ("xs:gYear('2026')", "xs:gYear"),
    ] {
        let error = compile(xpath, false).unwrap_err();
        assert!(error.to_string().contains(cause) && !error.is_limit(), "{xpath}: {error}");
    }
}

#[test]
fn json_is_flattened_and_written_back() {
    let bound = json!({"xpath": "p:b", "namespaces": {"p": "urn:p"}, "strict": true});
    let source =
        FilterSource::from_json(&json!({"any": [{"any": [{"xpath": "a"}, bound]}, {"xpath": "c"}]})).unwrap();
    assert_eq!(source.to_json(), json!({"any": [{"xpath": "a"}, bound, {"xpath": "c"}]}));
    assert_eq!(FilterSource::from("a").to_json(), json!({"xpath": "a"}));
}

#[test]
fn bad_json_is_refused_by_field() {
    for (json, cause) in [
        (json!("//a"), "a JSON object"),
        (json!({}), r#"needs the field "xpath""#),
        (json!({"xpath": 1}), r#""xpath" must be a string"#),
        (json!({"xpath": "a", "strict": "yes"}), r#""strict" must be"#),
        (json!({"xpath": "a", "namespaces": {"p": 1}}), r#""namespaces" must be"#),
        (json!({"any": [{"xpath": "a", "only": 1}]}), r#"unknown field "only""#),
        (json!({"any": [{"xpath": "a"}], "strict": true}), r#""strict" beside "any""#),
        (json!({"any": []}), "at least one"),
    ] {
        let error = FilterSource::from_json(&json).unwrap_err().to_string();
        assert!(error.contains(cause), "{json}: {error}");
    }
}
