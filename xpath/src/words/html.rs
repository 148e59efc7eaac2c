//! HTML that is escaped within a text, as in feeds.
//!
//! An HTML parser would take `<anna@example.org>` or `a<b or c>d` for a tag, and their words would be lost. Here a
//! tag is only what is well-formed and has one of HTML's names.

use memchr::{memchr, memchr_iter};

pub(super) enum Piece<'a> {
    /// With its entities still in it.
    Text(&'a str),
    /// A tag that ends a word.
    Break,
    /// An attribute's value.
    Value(&'a str),
}

const BLOCKS: &str = "address article aside audio blockquote body br button caption center col colgroup dd details \
    div dl dt embed figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img input li link \
    main meta nav noscript object ol option p picture pre script section select source style summary table tbody \
    td tfoot th thead title tr ul video";
const INLINES: &str = "a abbr acronym b bdi bdo big cite code del dfn em font i ins kbd label mark o:p q s samp \
    small span strike strong sub sup time tt u var wbr";
/// These need no end tag.
const LONE: &str = "br hr img li p";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether an element of this name, in real markup, ends the word before it.
pub(super) fn is_block(name: &str) -> bool {
    matches!(name, "br" | "p" | "div" | "li" | "td" | "th" | "tr" | "hr" | "h1" | "h2" | "h3" | "h4")
}

struct Tag<'a> {
    name: &'a str,
    is_end: bool,
    values: Vec<&'a str>,
    length: usize,
}

impl<'a> Tag<'a> {
    /// Reads the tag that a text begins with.
    fn read(text: &'a str) -> Option<Self> {
        let split_name = |text: &'a str| {
            text.split_at(
                text.find(|c: char| !c.is_ascii_alphanumeric() && !"-:_".contains(c)).unwrap_or(text.len()),
            )
        };
        // No tag holds a `<`, which keeps the work linear.
        let inside = &text[1..1 + memchr(b'<', &text.as_bytes()[1..]).unwrap_or(text.len() - 1)];
        let is_end = inside.starts_with('/');
        let (name, mut rest) = split_name(&inside[usize::from(is_end)..]);
        let mut values = Vec::new();
        loop {
            let trimmed = rest.trim_start();
            if let Some(after) = trimmed.strip_prefix('>').or(trimmed.strip_prefix("/>")) {
                let is_known = is_among(INLINES, name) || is_among(BLOCKS, name);
                return is_known.then(|| Self {
                    name,
                    is_end,
                    values,
                    length: 1 + inside.len() - after.len(),
                });
            }
            let (attribute, after) = split_name(trimmed);
            rest = match after.trim_start().strip_prefix('=').map(str::trim_start) {
                _ if attribute.is_empty() => return None,
                // A flag such as `controls`. With no real attribute before it, it is more likely a word.
                None if values.is_empty() => return None,
                None => after,
                Some(value) => {
                    let (value, after) = match value.chars().next()? {
                        quote @ ('"' | '\'') => value[1..].split_once(quote)?,
                        _ => value.split_at(value.find(|c: char| c.is_whitespace() || c == '>')?),
                    };
                    values.push(value);
                    after
                }
            };
        }
    }
}

/// Calls `take` with the pieces of a text, which is one piece unless it is HTML.
pub(super) fn read<'a>(text: &'a str, mut take: impl FnMut(Piece<'a>)) {
    let tags =
        || memchr_iter(b'<', text.as_bytes()).filter_map(|start| Some((start, Tag::read(&text[start..])?)));
    let mut copied = 0;
    // Start tags alone are placeholders, as in `copy <source> <input>`.
    if tags().any(|(_, tag)| tag.is_end || !tag.values.is_empty() || is_among(LONE, tag.name)) {
        for (start, tag) in tags() {
            take(Piece::Text(&text[copied..start]));
            if is_among(BLOCKS, tag.name) {
                take(Piece::Break);
            }
            copied = start + tag.length;
            tag.values.into_iter().for_each(|value| take(Piece::Value(value)));
        }
    }
    take(Piece::Text(&text[copied..]));
}
