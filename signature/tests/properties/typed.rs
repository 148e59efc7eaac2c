//! Signatures of XPath 2.0 and of cones.

use netx_signature::{DocumentSignature, FilterSignature, Matcher, Verdict};
use netx_xpath::{Expression, Filter, Limits};

use crate::{
    CONTEXT, assert_no_match_is_lost,
    random::{Random, compile, parse},
    seeds,
};

const TYPES: &[&str] = &["xs:decimal", "xs:integer", "xs:double", "xs:string", "xs:boolean", "xs:dateTime"];

impl Random {
    fn typed_condition(&mut self, depth: usize, top: bool) -> String {
        let nodes = self.nodes(0, top);
        let word = self.pick(&["eq", "eq", "ne", "lt", "le", "gt", "ge"]);
        let sign = self.pick(&["=", "=", "!=", "<", ">="]);
        let cast = self.pick(TYPES);
        let [one, other] = [self.constant(), self.constant()];
        match self.below(20) {
            0 => format!("{}({nodes})", self.pick(&["exists", "empty"])),
            1 | 2 => format!("{nodes} {sign} ({one}, {other})"),
            3 => format!("{nodes}[. {word} {one}]"),
            4 => format!("{} {word} {one}", self.operand(0, top)),
            5 => format!("{nodes}[{cast}(.) {word} {cast}({one})]"),
            6 => format!("{nodes}/{cast}(.) {sign} {one}"),
            7 => format!("{nodes}[. castable as {cast} and {one} {word} (. cast as {cast})]"),
            8 | 9 => {
                let quantifier = self.pick(&["some", "some", "every"]);
                format!(
                    "({quantifier} $v in {nodes} satisfies $v{} {sign} {one})",
                    self.pick(&["", "/a", "/@k", "/.."])
                )
            }
            10 => format!("(some $v in ({one}, {other}) satisfies {nodes} = $v)"),
            11 => format!("(let $v := {nodes} return $v/{} {sign} {one})", self.step(0)),
            12 => format!("{nodes}/({} | {}) {sign} {one}", self.path(0), self.path(0)),
            13 => format!(
                "({nodes} {} {}) {sign} {one}",
                self.pick(&["intersect", "except", ",", "!"]),
                self.nodes(0, top)
            ),
            14 => format!("{nodes} {sign} (1 to 5)"),
            15 => format!("(for $v in {nodes} return string($v)) {sign} {one}"),
            16 if depth > 0 => {
                let [test, then, otherwise] = [(); 3].map(|()| self.typed_condition(depth - 1, top));
                format!("(if ({test}) then {then} else {otherwise})")
            }
            17 if depth > 0 => format!("{nodes}[{}]", self.typed_condition(depth - 1, false)),
            18 if depth > 0 => {
                let left = self.typed_condition(depth - 1, top);
                format!("({left} {} {})", self.pick(&["and", "or"]), self.typed_condition(depth - 1, top))
            }
            18 => format!("not({})", self.typed_condition(0, top)),
            _ => self.condition(0, top),
        }
    }

    fn typed_filter(&mut self) -> (String, Filter) {
        loop {
            let xpath = self.typed_condition(2, true);
            let namespaces = [("p".into(), "urn:p".into())].into();
            let source = Expression { xpath, namespaces, strict: self.below(4) == 0, words: None }.into();
            if let Ok(filter) = Filter::compile(&source, &Limits::default()) {
                return (source.to_string(), filter);
            }
        }
    }
}

#[test]
fn no_typed_match_is_lost() {
    for mut random in seeds().map(Random::new) {
        let filters: Vec<_> = (0..400).map(|_| random.typed_filter()).collect();
        let due = assert_no_match_is_lost(&filters, (0..30).map(|_| random.document()));
        assert!(due > 1000, "only {due} pairs matched, which tests little");
    }
}

#[test]
fn common_forms_prune_as_their_twins_do() {
    let misses = ["<r><a>z</a><n>1</n></r>", "<r><c>x</c></r>"].map(|xml| DocumentSignature::of(&parse(xml)));
    for xpath in [
        "exists(//b)",
        "some $a in //a satisfies $a = 'x'",
        "/r[a eq 'x']",
        "//a = ('x', 'y')",
        "//(a | b) = 'x'",
        "/r[xs:decimal(b) gt 5]",
    ] {
        let signature = FilterSignature::of(&compile(xpath));
        assert!(!misses.iter().any(|miss| miss.is_divisible_by(&signature)), "{xpath}");
    }
}

#[test]
fn a_failed_cast_is_reported_though_no_value_is_in_range() {
    let mut matcher = Matcher::default();
    matcher.insert(0, compile("/r[xs:decimal(n) gt 5]"));
    matcher.insert(1, compile("/r[xs:date(n) eq xs:date('2026-01-01')]"));
    let verdicts = |xml| {
        let mut verdicts = matcher.matches(&parse(xml), &CONTEXT);
        verdicts.sort_by_key(|&(key, _)| key);
        verdicts
    };
    assert_eq!(verdicts("<r><n>n/a</n></r>"), [(0, Verdict::Failed), (1, Verdict::Failed)]);
    assert_eq!(verdicts("<r><n>1</n><n>9</n></r>"), [(0, Verdict::Failed), (1, Verdict::Failed)]);
    assert_eq!(verdicts("<r><n>7</n></r>"), [(0, Verdict::Match), (1, Verdict::Failed)]);
    assert_eq!(verdicts("<r/>"), []);
}

#[test]
fn no_event_in_a_cone_is_lost() {
    for mut random in seeds().map(Random::new) {
        let mut place = || {
            (
                random.below(3600) as f64 / 10.0,
                random.below(1801) as f64 / 10.0 - 90.0,
                random.below(300) as f64 / 10.0,
            )
        };
        let cones = (0..200).map(|_| place()).map(|(ra, dec, radius)| format!("cone({ra}, {dec}, {radius})"));
        let filters = Vec::from_iter(cones.map(|xpath| (xpath.clone(), compile(&xpath))));
        let events = (0..50).map(|_| place()).map(|(ra, dec, error)| {
            parse(&format!("<VOEvent><Position2D><Value2><C1>{ra}</C1><C2>{dec}</C2></Value2><Error2Radius>{error}</Error2Radius></Position2D></VOEvent>"))
        });
        assert!(assert_no_match_is_lost(&filters, events) > 300);
    }
}
