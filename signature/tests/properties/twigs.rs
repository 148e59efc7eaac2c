//! Twigs that are evaluated together get the verdicts that each would get alone.

use std::collections::BTreeMap;

use netx_signature::{Matcher, Verdict};
use netx_xpath::{Context, Document, Filter};

use crate::{
    CONTEXT, assert_no_match_is_lost,
    indexes::churn,
    matches,
    random::{Random, compile, parse},
    seeds,
};

fn with_all<'f>(filters: impl IntoIterator<Item = &'f Filter>) -> Matcher<usize> {
    let mut matcher = Matcher::default();
    filters.into_iter().enumerate().for_each(|(key, filter)| matcher.insert(key, filter.clone()));
    matcher
}

fn assert_as_alone(matcher: &Matcher<usize>, filters: &[Filter], document: &Document) -> usize {
    let due = (0..filters.len()).filter(|&key| matches(&filters[key], document));
    let due = Vec::from_iter(due.map(|key| (key, Verdict::Match)));
    assert_eq!(matcher.matches(document, &CONTEXT), due);
    due.len()
}

#[test]
fn no_match_is_lost_or_made_up() {
    for mut random in seeds().map(Random::new) {
        let twigs = Vec::from_iter((0..600).map(|_| random.twig()));
        let due = assert_no_match_is_lost(&twigs, (0..20).map(|_| random.document()));
        assert!(due > 1000, "only {due} pairs matched, which tests little");
    }
}

#[test]
fn verdicts_stay_right_while_twigs_come_and_go() {
    for mut random in seeds().map(Random::new) {
        let pool = Vec::from_iter((0..400).map(|_| random.twig()));
        let mut matcher = Matcher::default();
        let mut model = BTreeMap::new();
        churn(&mut random, |random, key, inserting, checking| {
            if inserting {
                let twig = &pool[random.below(pool.len())];
                matcher.insert(key, twig.1.clone());
                model.insert(key, twig);
            } else {
                assert_eq!(matcher.remove(&key), model.remove(&key).is_some());
            }
            if checking {
                let document = random.document();
                let due = model.iter().filter(|(_, (_, twig))| matches(twig, &document));
                let due = Vec::from_iter(due.map(|(&key, _)| (key, Verdict::Match)));
                assert_eq!(matcher.matches(&document, &CONTEXT), due);
            }
        });
    }
}

#[test]
fn the_limit_on_work_gives_a_filter_the_same_verdict_in_any_company() {
    let mut random = Random::new(3);
    let mut filters = Vec::from_iter((0..300).flat_map(|_| [random.twig().1, random.filter().1]));
    // These fill a fork, so that the later ones are filed otherwise than they would be alone.
    let names = (0..600).map(|n| format!("n{n}")).chain(["a".into(), "b".into()]);
    filters.extend(names.map(|name| compile(&format!("//*[. != 'x']/b/{name}"))));
    let together = with_all(&filters);
    let apart = Vec::from_iter(filters.iter().map(|filter| with_all([filter])));
    let mut overruns = 0;
    for work_max in [0, 3, 10, 30, 100].repeat(3) {
        let document = random.document();
        let context = Context { work_max, ..CONTEXT };
        let alone =
            |(key, matcher): (_, &Matcher<_>)| Some((key, matcher.matches(&document, &context).pop()?.1));
        let due = Vec::from_iter(apart.iter().enumerate().filter_map(alone));
        overruns += due.iter().filter(|(_, verdict)| *verdict == Verdict::Overrun).count();
        assert_eq!(together.matches(&document, &context), due);
    }
    assert!(overruns > 300, "{overruns}");
}

#[test]
fn thousands_of_names_at_one_fork_are_told_apart() {
    let shapes = |n| [format!("/r/e{n}"), format!("/r[@a{n}]//e{}", n + 1)];
    let filters = Vec::from_iter((0..1500).flat_map(shapes).map(|xpath| compile(&xpath)));
    let mut matcher = with_all(&filters);
    let document = parse("<r a7='' a900='' a1400=''><e8/><e600/><e1499><e901/></e1499></r>");
    assert_eq!(assert_as_alone(&matcher, &filters, &document), 5);
    (2000..filters.len()).for_each(|key| assert!(matcher.remove(&key)));
    assert_eq!(assert_as_alone(&matcher, &filters[..2000], &document), 4);
}

#[test]
fn more_sets_than_are_remembered_lose_nothing() {
    let filters =
        Vec::from_iter((0..300).map(|n| compile(&format!("/r/p[@n != {n}][a]/{}", ["a", "@n", "b"][n % 3]))));
    let document =
        parse(&format!("<r>{}</r>", String::from_iter((0..5000).map(|n| format!("<p n='{n}'><a/></p>")))));
    assert_eq!(assert_as_alone(&with_all(&filters), &filters, &document), 200);
}

#[test]
fn a_name_and_a_value_must_be_in_the_same_parameter() {
    let xpaths = [
        "//p[n = 'a' and v = 1]",
        "//p[n = 'b' and v = 1]",
        "//p[n = 'b']/v[. = 2 or . = 3]",
        "//p[v = '2'][n = 'b']",
    ];
    let filters = xpaths.map(compile);
    let matcher = with_all(&filters);
    let parameters = "<p><n>a</n><v>1</v></p><p><v>2</v><n>b</n></p>";
    assert_eq!(assert_as_alone(&matcher, &filters, &parse(&format!("<r>{parameters}</r>"))), 3);
    let crowded = format!("<p>{}<n>b</n><v>1</v></p>", "<n>x</n><v>7</v>".repeat(20));
    assert_eq!(assert_as_alone(&matcher, &filters, &parse(&crowded)), 1);
}
