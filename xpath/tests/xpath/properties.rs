use netx_xpath::{Document, Limits, explain};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{compile, context, document, holds, relaxed};

fn soup(pieces: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces.split('~').collect::<Vec<_>>()), 0..10)
        .prop_map(|pieces| pieces.concat())
}

fn xml() -> impl Strategy<Value = String> {
    let leaf = select(&["1", "x", "<a/>", "<b k='1'/>", "<!--c-->"][..]).prop_map(String::from);
    let tree = leaf.prop_recursive(4, 24, 4, |inner| {
        (select(&["a", "b"][..]), prop::collection::vec(inner, 1..4))
            .prop_map(|(name, children)| format!("<{name} k='2'>{}</{name}>", children.concat()))
    });
    prop::collection::vec(tree, 1..4).prop_map(|trees| format!("<a>{}</a>", trees.concat()))
}

fn step() -> impl Strategy<Value = String> {
    let axes = "ancestor ancestor-or-self attribute child descendant descendant-or-self following \
                following-sibling namespace parent preceding preceding-sibling self";
    let predicates = ["", "", "", "[1]", "[last()]", "[@k]", "[a][2]", "[. = //@k]"];
    (
        select(axes.split(' ').collect::<Vec<_>>()),
        select(&["a", "*", "node()"][..]),
        select(predicates.to_vec()),
    )
        .prop_map(|(axis, test, predicate)| format!("{axis}::{test}{predicate}"))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_xpath_panics_and_each_prints_as_itself(
        xpath in soup("a~é~*~*:~:~::~/~//~.~..~@~[~]~[1]~(~)~,~|~-~=~<~ ~ or ~ div ~1~1e~'~'1'~not(~id(~text()~self::"),
    ) {
        if let Ok(filter) = compile(&xpath, true) {
            let document = document("<a a='1'>1<é/></a>");
            let explanation = explain(&filter, &document, &context()).unwrap();
            let printed = filter.branches().next().unwrap().expr.to_string();
            prop_assert_eq!(holds(&printed, &document), explanation.matches, "{}", printed);
        }
    }

    #[test]
    fn no_document_panics(
        dtd in soup("<!ENTITY e '~<!ENTITY~'>~&e;~<a>~</a>~é~ "),
        body in soup("<a>~</a>~<a ~k='~'~>~&e;~&~;~é~\n~<!--~<?xml ~?>~<![CDATA[~]]>"),
    ) {
        for xml in [format!("<!DOCTYPE a [{dtd}]><a>{body}</a>"), body] {
            if let Ok(document) = Document::parse(xml.as_bytes(), &Limits::default()) {
                prop_assert!(holds("//*[name() = 'a']", &document));
            }
        }
    }

    /// A predicate that asks for the position turns off the shortcuts over whole sets.
    #[test]
    fn every_strategy_selects_the_same_nodes(xml in xml(), steps in prop::collection::vec(step(), 1..4)) {
        let path = format!("//{}", steps.join("/"));
        let plain = format!("//{}[position()]", steps.join("[position()]/"));
        let same = relaxed(&format!(
            "count({path}) = count({plain}) and count({path} | {plain}) = count({plain}) \
             and boolean({path}) = (count({plain}) > 0) \
             and concat(name({path}), {path}) = concat(name(({plain})[1]), ({plain})[1])"
        ));
        prop_assert_eq!(same.matches(&document(&xml), &context()), Ok(true));
    }
}
