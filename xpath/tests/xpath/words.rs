//! Words, and keyword queries.

use netx_xpath::{
    Context, Document, Filter, FilterSource, Limits, Undecided, explain,
    words::{Query, split},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

fn words(text: &str) -> String {
    let mut words = Vec::new();
    split(text, |word, _| words.push(word.to_owned()));
    words.join(" ")
}

fn parsed(xml: &str) -> Document {
    Document::parse(xml.as_bytes(), &Limits::default()).unwrap()
}

fn meets(xml: &str, query: &str) -> bool {
    Query::parse(query, &Limits::default()).unwrap().matches(&parsed(xml), &Context::at(0, u64::MAX)).unwrap()
}

#[test]
fn case_and_accents_are_folded_and_punctuation_splits() {
    for (text, expected) in [
        ("Flood-WARNING, cmd.exe a_b", "flood warning cmd exe a b"),
        ("M6.4 at 1,000 m. 3. 4", "m6.4 at 1,000 m 3 4"),
        ("Zürich Zu\u{308}rich STRAẞE Straße İzmir", "zurich zurich strasse strasse izmir"),
        ("ΟΔΌΣ οδός Łódź Tromsø", "οδοσ οδοσ lodz tromso"),
        ("l’été—ﬁn\u{a0}Ｆｕｌｌ ３．１４ co\u{ad}op", "l ete fin full 3.14 coop"),
        ("東京タワーへ、abc", "東 京 タ ワ ー へ abc"),
        ("कुल कल שָׁלוֹם", "कुल कल שלום"),
    ] {
        assert_eq!(words(text), expected);
    }
    assert_eq!(words("ｶﾞｽ"), words("ガス"));
    assert_ne!(words("カス"), words("ガス"));
}

#[test]
fn queries_combine_words_and_phrases() {
    let xml = r#"<alert area="North Coast"><!-- secret --><event>Flood</event><level>warning</level>
        <p>Rivers <b>rise</b> <i>fast</i>: e-mail f(x) 5" 北京大学の洪水警報</p></alert>"#;
    for query in [
        "flood WARNING coast",
        "flood AND warning",
        "storm OR flood",
        "storm hail OR flood",
        "(storm OR flood)(coast)",
        "flood -storm -(warning hail)",
        "flood (storm OR -hail)",
        r#""rivers rise fast" “north coast” -"coast north""#,
        r#"e-mail (f(x)) 5" & - flood"#,
        "大学 洪水警報",
    ] {
        assert!(meets(xml, query), "{query}");
    }
    for query in [
        "floods",
        "alert OR area OR secret",
        "storm (hail OR flood)",
        "flood or warning",
        "flood -coast",
        r#""flood warning""#,
        "mail-e",
        "学大",
    ] {
        assert!(!meets(xml, query), "{query}");
    }
}

#[test]
fn a_comma_splits_a_list_and_not_a_number() {
    for (text, expected) in [
        ("10.1.2.7,10.9.9.9", "10.1.2.7 10.9.9.9"),
        ("10.1.2.7:80,10.0.0.0/8,192.168.100.200,1.1.1.1", "10.1.2.7 80 10.0.0.0 8 192.168.100.200 1.1.1.1"),
        ("2001:db8::1,2001:db8::2", "2001 db8 1 2001 db8 2"),
        ("54.3,10.1 22,80,8080", "54.3 10.1 22 80 8080"),
        ("1,000,000.5 and 6,4, or 1.000,50.", "1,000,000.5 and 6,4 or 1.000,50"),
    ] {
        assert_eq!(words(text), expected);
    }
}

#[test]
fn words_are_found_as_a_reader_sees_them() {
    let escaped = "<![CDATA[<P class=lead>A flood <strong>warn</strong>ing for Z&uuml;rich<br/>now\
                   <img src='weir.png' hidden></p>]]>";
    for (content, found, absent) in [
        ("under CO<sub>2</sub> load", r#"CO2 "CO2 load" "CO 2 load" CO"#, "sub"),
        ("rivers<sup>2</sup> rise<br/>fast", "rivers rise fast", "risefast"),
        (escaped, r#""flood warning" zürich now weir"#, "strong OR uuml OR img OR class OR zurichnow"),
        ("&lt;p&gt;Mail &lt;anna@example.org&gt; if a&lt;b or c&gt;d&lt;/p&gt;", "anna b c", "p"),
        ("copy &lt;source&gt; ?a=1&amp;region=2", "source region", "lt"),
        ("시립 도서관을 PC를 2026년에", "도서관 시립 pc 2026년", "서도"),
    ] {
        let xml = format!("<r>{content}</r>");
        assert!(meets(&xml, found) && !meets(&xml, absent), "{content}");
    }
}

#[test]
fn a_malformed_query_is_refused_at_its_fault() {
    let deep = format!("{}a{}", "(".repeat(65), ")".repeat(65));
    for (query, cause, character) in [
        ("a (b OR c", "'(' is never closed", 3),
        ("a b) c", "')' closes nothing", 4),
        ("é \"b c", "quote is never closed", 3),
        ("OR a", "OR needs a word", 1),
        ("a OR OR b", "OR needs a word", 6),
        ("a OR", "a word is expected", 5),
        ("a AND", "AND needs a word", 3),
        ("a ()", "a word is expected", 4),
        ("?!", "a word is expected", 1),
        ("a \"\"", "no word in it", 3),
        ("a -", "'-' needs the word", 3),
        ("a OR -b", "only excludes", 6),
        (&deep, "xpath_depth_max", 65),
    ] {
        let message = Query::parse(query, &Limits::default()).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains(&format!("character {character})")), "{message}");
    }
}

#[test]
fn a_filter_takes_words_beside_or_in_place_of_an_xpath() {
    let json = json!({"any": [{"words": "storm"}, {"xpath": "/a[@n > 1]", "words": "flood -test"}]});
    let source = FilterSource::from_json(&json).unwrap();
    assert_eq!(source.to_json(), json);
    let filter = Filter::compile(&source, &Limits::default()).unwrap();
    let context = Context::at(0, 1000);
    let verdicts = ["<b>Storm</b>", "<a n='2'>flood</a>", "<a n='1'>flood</a>", "<a n='2'>flood test</a>"]
        .map(|xml| filter.matches(&parsed(xml), &context).unwrap());
    assert_eq!(verdicts, [true, true, false, false]);
    assert!(explain(&filter, &parsed("<a n='2'/>"), &context).unwrap().to_string().contains("keyword"));
}

#[test]
fn phrases_count_as_work() {
    let document = parsed(&format!("<a>{} b</a>", "a ".repeat(10_000)));
    let query = Query::parse(r#""b a""#, &Limits::default()).unwrap();
    assert_eq!(
        [1000, 10_000].map(|work| query.matches(&document, &Context::at(0, work))),
        [Err(Undecided::Overrun), Ok(false)]
    );
}

fn meets_with(xml: &str, filter: serde_json::Value) -> bool {
    let filter = Filter::compile(&FilterSource::from_json(&filter).unwrap(), &Limits::default()).unwrap();
    filter.matches(&parsed(xml), &Context::at(0, u64::MAX)).unwrap()
}

#[test]
fn a_star_ends_a_prefix_and_stands_nowhere_else() {
    let xml = r"<a ip='10.1.2.33'>Ran C:\Tools\Mimikatz.exe in Zürich</a>";
    for query in [
        "mimi*",
        "MIMIKATZ*",
        "zür*",
        "10.1.2.*",
        "10.*",
        r"tools\mi*",
        r"c:\tools\*",
        "\"ran* c\"",
        "ran -x*",
    ] {
        assert!(meets(xml, query), "{query}");
    }
    for query in ["mimi", "katz*", "10.1.3.*", "10.1.2.33.*", "1.2.*", r"ran\mi*", "tool.*", "ran -mim*"] {
        assert!(!meets(xml, query), "{query}");
    }
    assert!(!meets("<a>10.1.22.3</a>", "10.1.2.*"));
    for query in ["*", "*katz", "mi*katz", "mimi**", "a *", "10.*.2", "\"a *\"", "-*"] {
        assert!(Query::parse(query, &Limits::default()).unwrap_err().to_string().contains("'*'"), "{query}");
    }
}

#[test]
fn a_stem_finds_other_forms_with_their_accents() {
    for (stem, words, text, expected) in [
        ("english", "flood", "Flooding", true),
        ("en", "\"rivers flooded\"", "the river floods", true),
        ("english", "die", "dying", true),
        ("english", "flood", "floor", false),
        ("english", "river -floods", "river flooding", false),
        ("spanish", "inundaciones", "Inundación", true),
        ("french", "aimer", "l’aimée", true),
        ("german", "Haus", "Häuser", true),
        ("russian", "красная", "красный", true),
    ] {
        assert_eq!(
            meets_with(&format!("<a>{text}</a>"), json!({ "words": words, "stem": stem })),
            expected,
            "{words}"
        );
    }
}

#[test]
fn words_can_be_confined_to_some_nodes() {
    let xml = "<a><b n='image'>flood <i k='deep'>warning</i></b><c>test</c></a>";
    for (within, words, expected) in [
        ("//b", "\"flood warning\" deep -test", true),
        ("//b", "flood test", false),
        ("//b | //c", "flood test", true),
        ("//b", "image", false),
        ("//b | //@n", "ima*", true),
        ("//c/text()", "test", true),
        ("//d", "flood", false),
    ] {
        assert_eq!(meets_with(xml, json!({ "words": words, "in": within })), expected, "{words} in {within}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_a_query_or_an_error(text in r#"( |OR|AND|[-*()"“a1.é東ｶﾞ\u{301}]|\PC){0,12}"#) {
        if let Ok(query) = Query::parse(&text, &Limits::default()) {
            prop_assert!(query.root().needs_a_word());
        }
    }
}
