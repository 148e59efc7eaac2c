//! Finds the markup in a stream, and finds its feet again after damage.
//!
//! A parser reads `a < b's</x><y>` as one tag that runs to the next apostrophe, records and all. No tag may
//! hold a `<`, so here one always ends there.

use std::{
    io::{self, BufRead},
    ops::Range,
};

use memchr::{memchr, memchr_iter, memchr2, memmem};

/// A longer tag is not measured again after every read, or it would take quadratic time.
const SHORT_BYTES: usize = 64 << 10;

const CLOSINGS: [&str; 3] = ["-->", "]]>", "?>"];

/// The declarations that may have a `<` in quotes.
const QUOTING: [&[u8]; 4] = [b"DOCTYPE", b"ENTITY", b"ATTLIST", b"NOTATION"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Start,
    Empty,
    End,
    /// Such as `<!ENTITY ...>`, or a DOCTYPE up to its `[`.
    Declaration,
    /// Only the `<` of something that does not end within the input or the limit.
    Unended,
    /// Text, a comment and the like.
    Other,
}

pub(crate) struct Markup {
    pub(crate) kind: Kind,
    pub(crate) place: Range<u64>,
    pub(crate) line: u64,
}

/// Places are offsets in the whole stream.
pub(crate) struct Scanner<R> {
    input: R,
    /// It has ended, by this error if by any.
    ending: Option<io::Result<()>>,
    window: Vec<u8>,
    window_start: u64,
    next: u64,
    line: u64,
    bytes_max: usize,
    /// Each of the [`CLOSINGS`] is known not to begin between the next place and this one.
    searched: [u64; 3],
}

impl<R: BufRead> Scanner<R> {
    pub(crate) fn new(input: R, bytes_max: usize) -> Self {
        let (ending, window, [window_start, next], searched) = Default::default();
        Self { input, ending, window, window_start, next, line: 1, bytes_max, searched }
    }

    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    pub(crate) fn take_error(&mut self) -> Option<io::Error> {
        self.ending.replace(Ok(()))?.err()
    }

    pub(crate) fn bytes(&self, place: Range<u64>) -> &[u8] {
        &self.from(place.start)[..(place.end - place.start) as usize]
    }

    fn from(&self, place: u64) -> &[u8] {
        &self.window[(place - self.window_start) as usize..]
    }

    /// The next piece. What lies before `kept`, or else before that piece, may be forgotten.
    pub(crate) fn next(&mut self, kept: Option<u64>) -> Option<Markup> {
        let dead = (kept.unwrap_or(self.next) - self.window_start) as usize;
        if dead > self.window.len() / 2 {
            self.window.drain(..dead);
            self.window_start += dead as u64;
        }
        let (kind, length) = loop {
            if let Some(measured) = self.measure() {
                break measured;
            }
            let pending = self.from(self.next).len();
            if pending > self.bytes_max || !self.read(if pending < SHORT_BYTES { 1 } else { pending / 4 }) {
                break (pending > 0).then_some((Kind::Unended, 1))?;
            }
        };
        let markup = Markup { kind, place: self.next..self.next + length as u64, line: self.line };
        self.line += memchr_iter(b'\n', self.bytes(markup.place.clone())).count() as u64;
        self.next = markup.place.end;
        Some(markup)
    }

    /// Whether anything came.
    fn read(&mut self, wanted: usize) -> bool {
        let before = self.window.len();
        while self.ending.is_none() && self.window.len() - before < wanted {
            match self.input.fill_buf() {
                Ok([]) => self.ending = Some(Ok(())),
                Ok(bytes) => {
                    let count = bytes.len().min(SHORT_BYTES);
                    self.window.extend_from_slice(&bytes[..count]);
                    self.input.consume(count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.ending = Some(Err(error)),
            }
        }
        self.window.len() > before
    }

    /// None until all of the next piece has come.
    fn measure(&mut self) -> Option<(Kind, usize)> {
        let rest = self.from(self.next);
        match rest {
            [] | b"<" | b"<!" | b"<!-" => None,
            [b'<', b'!', b'-', b'-', ..] => self.through(0, "<!--"),
            [b'<', b'!', b'[', ..] => self.through(1, "<!["),
            [b'<', b'?', ..] => self.through(2, "<?"),
            [b'<', b'!', word @ ..] if QUOTING.iter().any(|it| it.iter().zip(word).all(|(a, b)| a == b)) => {
                Some((Kind::Declaration, unquoted_end(rest, b"<>[")?))
            }
            [b'<', b'/', ..] => Some((Kind::End, tag_length(rest)?)),
            [b'<', b'a'..=b'z' | b'A'..=b'Z' | b'_' | b':' | 0x80.., ..] => {
                let length = tag_length(rest)?;
                Some((if rest[..length].ends_with(b"/>") { Kind::Empty } else { Kind::Start }, length))
            }
            [_, text @ ..] => Some((Kind::Other, 1 + memchr(b'<', text).unwrap_or(text.len()))),
        }
    }

    fn through(&mut self, closing: usize, opening: &str) -> Option<(Kind, usize)> {
        let start = self.searched[closing].max(self.next + opening.len() as u64);
        let rest = self.from(start);
        let needle = CLOSINGS[closing];
        let Some(offset) = memmem::find(rest, needle.as_bytes()) else {
            self.searched[closing] = start + rest.len().saturating_sub(needle.len()) as u64;
            return None;
        };
        Some((Kind::Other, (start - self.next) as usize + offset + needle.len()))
    }
}

fn tag_length(rest: &[u8]) -> Option<usize> {
    let stop = 1 + memchr2(b'<', b'>', &rest[1..])?;
    if memchr2(b'"', b'\'', &rest[..stop]).is_none() {
        return Some(stop + usize::from(rest[stop] == b'>'));
    }
    let next_tag = memchr(b'<', &rest[stop..]).map(|offset| stop + offset);
    unquoted_end(&rest[..next_tag.unwrap_or(rest.len())], b">").or(next_tag)
}

/// The length up to the first of `stops` outside quotes, and with it unless it is a `<`.
fn unquoted_end(markup: &[u8], stops: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match *markup.get(at)? {
            quote @ (b'"' | b'\'') => at += 2 + memchr(quote, &markup[at + 1..])?,
            stop if stops.contains(&stop) => return Some(at + usize::from(stop != b'<')),
            _ => at += 1,
        }
    }
}

pub(crate) fn start_tag(element: &[u8]) -> &[u8] {
    &element[..tag_length(element).unwrap_or(element.len())]
}

/// The name in a start or an end tag.
pub(crate) fn name(tag: &[u8]) -> &[u8] {
    let rest = tag.strip_prefix(b"</").unwrap_or(&tag[1..]);
    rest.split(|byte| byte.is_ascii_whitespace() || b"/>".contains(byte)).next().unwrap_or_default()
}

/// The name and the whole text of each attribute in a start tag, up to any damage.
pub(crate) fn attributes(tag: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = &tag[1 + name(tag).len()..];
    std::iter::from_fn(move || {
        let opening = memchr2(b'"', b'\'', rest)?;
        let (whole, after) = rest.split_at(opening + 2 + memchr(rest[opening], &rest[opening + 1..])?);
        rest = after;
        Some((whole[..memchr(b'=', whole)?].trim_ascii(), whole.trim_ascii()))
    })
}
