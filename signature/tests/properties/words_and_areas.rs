//! Words and areas rule documents out, and lose no match.

use netx_signature::{Divisor, DocumentSignature, FilterSignature, IndexEntry, Matcher, describe};
use netx_xpath::{Expression, Filter, Limits};
use rand::RngExt;

use crate::{
    CONTEXT, assert_no_match_is_lost,
    random::{Random, compile, parse},
    seeds,
};

fn with_words(xpath: &str, words: &str) -> Option<Filter> {
    let expression = Expression { words: Some(words.into()), ..xpath.into() };
    Filter::compile(&expression.into(), &Limits::default()).ok()
}

/// Most lie near a pole, the equator or the 180th meridian.
fn point(random: &mut Random, [latitude, longitude]: [f64; 2]) -> [f64; 2] {
    let spread = [0.0, 0.01, 3.0, 3.0, 100.0][random.below(5)];
    let mut near = |it: f64| it + spread * random.0.random_range(-1.0..1.0);
    let latitude = near(latitude).clamp(-90.0, 90.0);
    let longitude = near(longitude);
    [latitude, if longitude > 180.0 && random.below(4) > 0 { longitude - 360.0 } else { longitude }]
}

fn points(random: &mut Random, count: usize, between: &str) -> String {
    let centre = [[0.0, 88.0, -90.0, 54.0][random.below(4)], [180.0, -180.0, 0.0, 10.0][random.below(4)]];
    let written = (0..count).map(|_| point(random, centre).map(|it| format!("{it:.3}")).join(between));
    Vec::from_iter(written).join(" ")
}

fn cap_area(random: &mut Random) -> String {
    match random.below(3) {
        0 => points(random, 1, ","),
        1 => format!("{} {}", points(random, 1, ","), random.pick(&["1", "20", "300", "4000", "25000"])),
        _ => {
            let count = 3 + random.below(3);
            points(random, count, ",")
        }
    }
}

fn shape(random: &mut Random) -> String {
    let area = cap_area(random);
    match random.below(10) {
        0 => format!("<g:box>{}</g:box>", points(random, 2, " ")),
        1 => format!(
            "<g:where><LineString><posList>{}</posList></LineString></g:where>",
            points(random, 3, " ")
        ),
        2 => format!("<g:point>{}</g:point><g:radius>90000</g:radius>", points(random, 1, " ")),
        3 => format!("<lat>{}</long>", points(random, 1, "</lat><long>")),
        4 => format!("<p at='{}'/>", if random.below(2) == 0 { area } else { points(random, 3, " ") }),
        5 => format!("<p>{}</p>", area.replacen(',', "<b>,</b>", 1)),
        6 => format!("<p>{area}<b>here</b></p>"),
        _ => format!("<{0}>{area}</{0}>", random.pick(&["polygon", "circle", "p"])),
    }
}

#[test]
fn no_area_is_lost_at_the_poles_or_the_180th_meridian() {
    for mut random in seeds().map(Random::new) {
        let mut filter = |_| {
            let nodes = random.pick(&["//polygon | //circle", "//*", "//@*", "//text()", "/r/*", "/"]);
            let mut xpath = format!("intersects({nodes}, '{}')", cap_area(&mut random));
            if random.below(5) == 0 {
                xpath += &format!(" and intersects('{}', //*)", cap_area(&mut random));
            }
            let filter = compile(&xpath);
            (xpath, filter)
        };
        let filters = Vec::from_iter((0..60).map(&mut filter));
        let document = |_| {
            let shapes = String::from_iter((0..=random.below(2)).map(|_| shape(&mut random)));
            parse(&format!("<r xmlns:g='http://www.georss.org/georss'>{shapes}</r>"))
        };
        let due = assert_no_match_is_lost(&filters, (0..40).map(document));
        assert!(due > 100, "only {due} pairs matched, which tests little");
    }
}

#[test]
fn no_word_is_lost() {
    for mut random in seeds().map(Random::new) {
        let mut filter = |_| {
            let terms = ["x", "flood", "river", "5", "-x", "\"warning for\"", "(y OR flood)", "(k OR -i)"];
            let words = [(); 2].map(|()| random.pick(&terms)).join(" ");
            Some((words.clone(), with_words(random.pick(&["/", "/*", "//a", "//b = 5"]), &words)?))
        };
        let filters = Vec::from_iter((0..100).filter_map(&mut filter));
        let due = assert_no_match_is_lost(&filters, (0..30).map(|_| random.document()));
        assert!(due > 50, "only {due} pairs matched, which tests little");
    }
}

#[test]
fn they_rule_documents_out_unless_the_filter_is_sealed() {
    let document = parse("<alert>Flood <circle>54.3,10.1 5</circle></alert>");
    let signature = DocumentSignature::of(&document);
    let far = compile("intersects(//circle, '48.1,11.6 20')");
    assert!(describe(&far).contains("an area that reaches latitudes 47.917 to 48.283"), "{}", describe(&far));
    assert!(!Divisor::of(&far).admits(&IndexEntry::of(&document)));
    for (filter, plain) in [(far, "//circle"), (with_words("/alert", "flood fire").unwrap(), "/alert")] {
        assert!(!signature.is_divisible_by(&FilterSignature::of(&filter)));
        assert_eq!(FilterSignature::without_words_and_areas(&filter), FilterSignature::of(&compile(plain)));
    }
}

#[test]
fn a_document_with_thousands_of_areas_reaches_each_and_one_that_has_gone_is_not_reported() {
    let place = |n: i32| format!("{},{}", n / 30, n % 30 * 10 - 150);
    let mut matcher = Matcher::default();
    (0..2000).for_each(|n| matcher.insert(n, compile(&format!("intersects(//p, '{} 1')", place(n)))));
    (0..2000).filter(|n| n % 100 > 1).for_each(|n| assert!(matcher.remove(&n)));
    let points = String::from_iter((0..2000).step_by(2).map(|n| format!("<p>{}</p>", place(n))));
    let found = matcher.matches(&parse(&format!("<r>{points}</r>")), &CONTEXT);
    assert!(found.into_iter().map(|(key, _)| key).eq((0..2000).step_by(100)));
}

#[test]
fn the_terms_of_an_or_give_their_filter_one_verdict() {
    let mut matcher = Matcher::default();
    for (key, place) in ["54,10", "48,11"].into_iter().enumerate() {
        matcher.insert(key, compile(&format!("intersects(//circle, '{place}') or not(//circle) or //all")));
    }
    let found = |matcher: &Matcher<_>, xml| {
        Vec::from_iter(matcher.matches(&parse(xml), &CONTEXT).iter().map(|it| it.0))
    };
    assert_eq!(found(&matcher, "<a><circle>48,11 5</circle></a>"), [1]);
    assert_eq!(found(&matcher, "<all/>"), [0, 1]);
    assert!(matcher.remove(&0) && !matcher.remove(&0));
    assert_eq!((found(&matcher, "<all/>"), matcher.len()), (vec![1], 1));
}

#[test]
fn a_prefix_rules_out_documents_with_no_such_word() {
    let mut matcher = Matcher::default();
    let filter = with_words("", "mimi* ran").unwrap();
    assert_eq!(describe(&filter).matches("starts with").count(), 1);
    matcher.insert(1, filter.clone());
    assert_eq!(matcher.matches(&parse("<a b='C:/Mimikatz.exe'>ran</a>"), &CONTEXT).len(), 1);
    assert!(matcher.matches(&parse("<a>ran mim</a>"), &netx_xpath::Context::at(0, 0)).is_empty());
    let document = parse("<a>ran mimikatz</a>");
    assert!(DocumentSignature::of(&document).is_divisible_by(&FilterSignature::of(&filter)));
    assert!(Divisor::of(&filter).admits(&IndexEntry::of(&document)));
}
