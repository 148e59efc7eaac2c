//! The piece of a document that is shown with a hit.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

use netx_xpath::{Context, Document, Undecided, words::Query};

/// The query's words must come within this many bytes to be shown together.
const WINDOW_BYTES: usize = 120;
const SNIPPET_BYTES: usize = 200;

/// Plain text on one line, from the first place where the most of a query's words come together. It also gives those of
/// the words that the document has, by their places.
pub(super) fn snippet(
    document: &Document,
    query: &Query,
    context: &Context,
) -> Result<(String, BTreeSet<usize>), Undecided> {
    let finder = query.finder();
    let mut seen = BTreeSet::new();
    let mut best = (0, String::new());
    query.each_passage(document, context, |passage| {
        let mut window = VecDeque::new();
        passage.each_folded(|folded, place| {
            for word in finder.places(folded, passage, place.clone()) {
                seen.insert(word);
                window.retain(|&(other, start)| other != word && start + WINDOW_BYTES >= place.end);
                window.push_back((word, place.start));
                let found = window[0].1..place.end;
                // Of two texts with as many, one that says more than the words themselves is the better.
                let merit = 2 * window.len() + usize::from(passage.text().trim_ascii().len() > found.len());
                if merit > best.0 {
                    best = (merit, around(passage.text(), found));
                }
            }
        });
    })?;
    Ok((best.1, seen))
}

fn around(text: &str, found: Range<usize>) -> String {
    let margin = SNIPPET_BYTES.saturating_sub(found.len()) / 2;
    let start = text.ceil_char_boundary(found.start.saturating_sub(margin));
    let end = text.floor_char_boundary(start + SNIPPET_BYTES);
    // Cuts fall between words, where the script has spaces.
    let space = |c: char| c.is_whitespace();
    let start = start + text[start..found.start].find(space).filter(|_| start > 0).unwrap_or(0);
    let last_space = text.get(found.end..end).and_then(|tail| tail.rfind(space)).filter(|_| end < text.len());
    let end = last_space.map_or(end, |space| found.end + space);
    let mark = |cut: &str| if cut.trim_ascii().is_empty() { "" } else { "…" };
    let words: Vec<_> = text[start..end].split_whitespace().collect();
    format!("{}{}{}", mark(&text[..start]), words.join(" "), mark(&text[end..]))
}

#[cfg(test)]
mod tests {
    use netx_xpath::Limits;

    use super::*;

    fn shown(xml: &str, query: &str) -> String {
        let limits = Limits::default();
        let document = Document::parse(xml.as_bytes(), &limits).unwrap();
        snippet(&document, &Query::parse(query, &limits).unwrap(), &Context::at(0, 99)).unwrap().0
    }

    #[test]
    fn it_shows_where_the_words_come_together() {
        let filler = "and so on ".repeat(50);
        let text = shown(
            &format!("<a><b>Flood</b><c>flood {filler} a FLOOD\n warning {filler}</c></a>"),
            "flood warning",
        );
        assert!(
            text.starts_with('…') && text.ends_with('…') && text.contains(" a FLOOD warning and "),
            "{text}"
        );
        assert_eq!(shown("<a z='North Coast'><b>coast</b></a>", "coast"), "North Coast");
    }

    #[test]
    fn it_is_short_whatever_the_text() {
        let han = "東京".repeat(300);
        let long = "é".repeat(500);
        assert!(shown(&format!("<a>{han}洪水{han}</a>"), "洪水").contains("京洪水東"));
        assert!(shown(&format!("<a>x {long} y</a>"), &long).len() <= SNIPPET_BYTES + 6);
    }
}
