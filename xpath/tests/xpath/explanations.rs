use netx_xpath::explain;

use crate::{compile, context, document};

fn reasons(xpath: &str, strict: bool) -> String {
    let document = document("<r xmlns='urn:one'><a k='1'><b>x</b></a><a k='2'><b>y</b></a></r>");
    let explanation = explain(&compile(xpath, strict).unwrap(), &document, &context()).unwrap();
    assert_eq!(explanation.matches, explanation.reasons.is_empty());
    explanation.reasons.join("\n")
}

#[test]
fn it_finds_the_first_step_that_selects_nothing() {
    assert_eq!(reasons("/r/a/b", false), "");
    assert_eq!(reasons("/r and /r/c/b", false), "`/r/c` selects nothing");
    assert_eq!(reasons("//c | (//a)[3]/b", false), "`//c` selects nothing\n`(//a)[3]` selects nothing");
}

#[test]
fn it_shows_the_values_that_fail_a_predicate() {
    let expected = "\
`//a[@k > 1 and b = 'x']` selects nothing
  `a` finds 2 nodes, and the predicates keep none
  with 1 node left by the conditions before it:
  `b = 'x'` is false
    `b` is \"y\"";
    assert_eq!(reasons("//a[@k>1 and b='x']/b", false), expected);
    assert_eq!(reasons("count(//a) > 2", false), "`count(//a) > 2` is false\n  `count(//a)` is 2");
}

#[test]
fn it_points_out_a_name_in_another_namespace() {
    assert_eq!(
        reasons("/r/a", true),
        "`/r` selects nothing\n  there is `r`, but in the namespace \"urn:one\""
    );
}

#[test]
fn an_infinite_number_is_shown_as_a_number() {
    assert_eq!(reasons("1 > 1e99999", false), "`1 > 1e999` is false");
}
