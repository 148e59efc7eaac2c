//! What XPath 2.0 adds, and what it leaves as it was.

use netx_xpath::{Context, Undecided, advice, select};

use crate::{context, document, relaxed};

const INVOICE: &str = "<invoice issued='2026-03-31' at='2026-03-31T23:30:00-02:00'>
    <line n='1'><price>0.10</price><by>Ada Smith</by><by>Bo Li</by></line>
    <line n='2'><price>0.20</price><by>Cy Jones</by><note/></line>
    <total>0.30</total><paid>false</paid></invoice>";

fn outcome(xpath: &str) -> Result<String, Undecided> {
    select(&relaxed(xpath), &document(INVOICE), &context()).map(|values| values.join("|"))
}

#[track_caller]
fn assert_values(cases: &[(&str, &str)]) {
    for (xpath, due) in cases {
        assert_eq!(outcome(xpath).as_deref(), Ok(*due), "{xpath}");
    }
}

#[test]
fn sequences_and_bindings() {
    assert_values(&[
        ("(1, (2, 3), (), 4 to 5)[. mod 2 = 1]", "1|3|5"),
        ("for $l in //line, $b in $l/by return $l/@n || ':' || tokenize($b)[1]", "1:Ada|1:Bo|2:Cy"),
        ("let $n := count(//by) return if ($n gt 2) then 'many' else 'few'", "many"),
        ("some $b in //by satisfies ends-with($b, 'Li')", "true"),
        ("every $l in //line satisfies exists($l/note)", "false"),
        ("//line/@n = (2, 3)", "true"),
        ("//(total | paid)/string()", "0.30|false"),
        ("(//by except //line[1]/by) ! upper-case(.)", "CY JONES"),
        ("count(//line/* intersect //price)", "2"),
        ("//total << //paid and //line[2] is //note/..", "true"),
        ("(: a (: nested :) comment :) 'it''s' => replace('(i)t', '$1f')", "if's"),
        ("7 idiv 2, head(//by)/string(), count(tail(//by))", "3|Ada Smith|2"),
        ("string-join(distinct-values(reverse(('a', 'b', 'a'))), '')", "ab"),
    ]);
}

#[test]
fn decimals_are_exact() {
    assert_values(&[
        ("sum(//price) = //total", "false"),
        ("sum(//line/xs:decimal(price)) = xs:decimal(//total)", "true"),
        ("round(xs:decimal('1.005') * 10 * 10) div 100", "1.01"),
        (
            "round(xs:decimal('-2.5')), round-half-to-even(xs:decimal('2.5')), abs(xs:decimal('-0.10'))",
            "-2|2|0.1",
        ),
        ("xs:integer('9007199254740993') + 1", "9007199254740994"),
        ("//total castable as xs:decimal, //paid castable as xs:decimal", "true|false"),
    ]);
}

#[test]
fn dates_and_durations() {
    assert_values(&[
        ("xs:date(/*/@issued) ge xs:date('2026-01-01')", "true"),
        ("xs:date(/*/@issued) - xs:yearMonthDuration('P1M')", "2026-02-28"),
        ("xs:dateTime(/*/@at) - xs:dateTime('2026-04-01T00:00:00Z')", "PT1H30M"),
        ("adjust-dateTime-to-timezone(xs:dateTime(/*/@at)) => month-from-dateTime()", "4"),
        ("current-dateTime() eq now(), year-from-date(current-date())", "true|2016"),
    ]);
}

#[test]
fn nodes_and_plain_values_keep_their_meaning() {
    assert_values(&[
        ("contains(//by, 'Li')", "false"),
        ("//paid = false()", "false"),
        ("xs:boolean(//paid) = false()", "true"),
        ("//by + 1", "NaN"),
        ("'2' < '10'", "true"),
        ("'2' lt '10'", "false"),
        ("count(//if | //for | //some | //to | //return)", "0"),
    ]);
}

#[test]
fn an_error_on_a_document_is_no_miss() {
    for xpath in [
        "xs:date(//total) ge xs:date('2026-01-01')",
        "//by eq 'Bo Li'",
        "xs:decimal(//total) div xs:decimal(0)",
    ] {
        assert!(matches!(outcome(xpath), Err(Undecided::Failed(_))), "{xpath}");
    }
    assert_values(&[("//*[. castable as xs:decimal and xs:decimal(.) gt 0.25]/name()", "total")]);
    let endless = relaxed("some $a in 1 to 1000000, $b in 1 to 1000000 satisfies $a + $b lt 0");
    assert_eq!(endless.matches(&document("<a/>"), &Context::at(0, 100_000)), Err(Undecided::Overrun));
}

#[test]
fn the_filter_that_was_probably_meant_is_given() {
    let invoice = document(INVOICE);
    let advise = |xpath| advice(&relaxed(xpath), Some(&invoice), &context());
    let [note] = &advise("//line[contains(by, 'Li')]")[..] else { panic!("expected one note") };
    let meant = note.lines().last().unwrap().trim();
    assert_eq!(meant, "//line[by[contains(., 'Li')]]");
    assert!(crate::holds(meant, &invoice) && advise(meant).is_empty());
    assert!(advise("//line[contains(price, '1')]").is_empty());
}

#[test]
fn atomized_nodes_and_times_are_numbers_where_one_is_wanted() {
    assert_values(&[
        ("max(distinct-values(//line/string(@n * 5))), min(data(//price))", "10|0.1"),
        ("max(//by/string()), max((xs:string('2'), xs:string('10')))", "Cy Jones|2"),
        ("abs(xs:dateTime(/*/@at) - seconds(/*/@at) - 5), number(xs:dateTime(/*/@at))", "5|NaN"),
    ]);
}

#[test]
fn a_failure_in_a_long_or_hides_no_match() {
    let ids = Vec::from_iter(('a'..='z').map(|id| format!("id = '{id}'"))).join(" or ");
    let items = document(&format!("<r>{}<item><v>n/a</v><id>a</id></item></r>", "<item/>".repeat(2000)));
    assert!(crate::holds(&format!("//item[v[xs:integer(.) > 0] = '1' or {ids}]"), &items));
}
