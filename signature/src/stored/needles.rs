//! What `contains()` and its like need of a document's bytes. Looking for that costs a tenth of parsing them.

use memchr::{memchr_iter, memchr2, memmem::Finder};
use netx_xpath::Filter;

use crate::filter::{Fact, Need, needs};

/// With more alternatives, parsing is the quicker.
const ALTERNATIVES_MAX: usize = 16;
const NEEDLE_BYTES: std::ops::RangeInclusive<usize> = 3..=32;

/// For each alternative of a filter, some ASCII letters and digits in lower case that a match has in a row.
pub struct Needles(Vec<Finder<'static>>);

fn longest<'a>(needs: &[Need<'a>]) -> Option<&'a str> {
    let texts = needs.iter().filter(|need| !need.is_word_or_area()).filter_map(|need| match need.fact {
        Fact::Has(_, text) => Some(text),
        _ => None,
    });
    let run = texts
        .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()))
        .max_by_key(|run| run.len())?;
    (run.len() >= *NEEDLE_BYTES.start()).then(|| &run[..run.len().min(*NEEDLE_BYTES.end())])
}

/// Whether tags may stand within a needle: then a text ends as it begins, and another begins as it ends.
fn may_be_parted(xml: &[u8], needle: &[u8]) -> bool {
    let cuts = || 1..needle.len();
    let is_inside = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    memchr_iter(b'<', xml).any(|at| {
        is_inside(xml[..at].last())
            && cuts().any(|cut| needle[cut - 1] == xml[at - 1] && xml[..at].ends_with(&needle[..cut]))
    }) && memchr_iter(b'>', xml)
        .any(|at| is_inside(xml.get(at + 1)) && cuts().any(|cut| xml[at + 1..].starts_with(&needle[cut..])))
}

impl Needles {
    /// None unless every alternative has one.
    pub fn of(filter: &Filter) -> Option<Self> {
        let needs = Some(needs(filter)).filter(|needs| needs.len() <= ALTERNATIVES_MAX)?;
        let finder =
            |needs: &Vec<Need>| Some(Finder::new(&longest(needs)?.to_ascii_lowercase()).into_owned());
        needs.iter().map(finder).collect::<Option<_>>().map(Self)
    }

    /// False only if the filter does not match the document with these bytes.
    pub fn may_match(&self, xml: &[u8]) -> bool {
        let xml = xml.to_ascii_lowercase();
        // References, CDATA, and encodings that are wide or that shift, can spell a needle in other bytes.
        let has = |pair: &[u8; 2]| memchr_iter(pair[1], &xml).any(|at| xml[..at].last() == Some(&pair[0]));
        has(b"&#")
            || has(b"<!")
            || memchr2(0, 0x1b, &xml).is_some()
            || self.0.iter().any(|finder| {
                finder.find(&xml).is_some()
                    || may_be_parted(&xml, finder.needle())
                    // `lower-case()` makes these two of letters outside ASCII.
                    || memchr2(b'i', b'k', finder.needle()).is_some() && !xml.is_ascii()
            })
    }
}
