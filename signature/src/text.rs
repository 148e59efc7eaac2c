//! Text as signatures see it. Both sides fold it alike, so texts that XPath finds equal stay equal.

use netx_xpath::syntax;
use xxhash_rust::xxh3::xxh3_64;

use crate::feature::mix;

/// A value is known by this many bytes of its folded text.
const VALUE_BYTES_MAX: usize = 128;
/// A number is read if it is no longer than this.
const NUMBER_BYTES_MAX: usize = 1024;

fn is_numeric(byte: &u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-' | ..=b' ')
}

/// How much of this text, folded, settles the value of whatever contains it, even with a space at both ends.
pub(crate) fn enough_for_a_value(text: &str) -> usize {
    let may_be_number = text.as_bytes().get(..VALUE_BYTES_MAX).is_none_or(|head| head.iter().all(is_numeric));
    3 + if may_be_number { NUMBER_BYTES_MAX } else { VALUE_BYTES_MAX }
}

/// Appends `text` with each run of white space as one space and ASCII letters in lower case, stopping once
/// it has added `enough` bytes.
pub(crate) fn fold_into(out: &mut String, text: &str, enough: usize) {
    let start = out.len();
    let mut after_space = out.ends_with(' ');
    if let Some(head) = text.get(..enough.min(text.len()))
        && is_plain(head.as_bytes())
    {
        out.push_str(head);
        out[start..].make_ascii_lowercase();
        return;
    }
    for c in text.chars() {
        let space = syntax::is_space(c);
        match c {
            _ if space && after_space => continue,
            _ if space => out.push(' '),
            // The only two others from which `lower-case()` makes an ASCII letter.
            '\u{212a}' => out.push('k'),
            '\u{130}' => out.push_str("i\u{307}"),
            _ => out.push(c.to_ascii_lowercase()),
        }
        after_space = space;
        if out.len() - start >= enough {
            break;
        }
    }
}

/// Whether it is ASCII with no white space but single spaces after its start. With no early exit, it vectorises.
fn is_plain(text: &[u8]) -> bool {
    let Some((first, rest)) = text.split_first() else { return true };
    let fits = |(&before, &byte): (&u8, &u8)| (byte as i8 > 32) | ((byte == b' ') & (before != b' '));
    first.is_ascii_graphic() && text.iter().zip(rest).fold(true, |plain, pair| plain & fits(pair))
}

/// Folds and trims a whole text.
pub(crate) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    fold_into(&mut folded, text.trim_matches(syntax::is_space), usize::MAX);
    folded
}

/// What a folded, trimmed text gives.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// A text that spells a number stands for that number, so `05` and `5.0` are one value.
    Number(f64),
    Text(u64),
    /// Too long to read, yet it may be a number, and so any number.
    LongNumber(u64),
}

impl Reading {
    /// Only an empty CDATA section makes one, so it is told apart from the empty value that is so common.
    pub(crate) const EMPTY_TEXT_NODE: Self = Self::Text(0);

    pub(crate) fn of(folded: &str) -> Self {
        let head = &folded.as_bytes()[..folded.len().min(VALUE_BYTES_MAX)];
        if folded.len() > NUMBER_BYTES_MAX {
            let may_be_number = head.iter().all(|byte| is_numeric(byte) && *byte != b' ');
            return if may_be_number { Self::LongNumber(xxh3_64(head)) } else { Self::Text(xxh3_64(head)) };
        }
        // Whatever strict mode reads as a number, relaxed mode reads as the same.
        let number = syntax::number(folded, false);
        if number.is_nan() { Self::Text(xxh3_64(head)) } else { Self::Number(number) }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Text(_))
    }

    pub(crate) fn hash(self) -> u64 {
        match self {
            // Adding zero makes -0 into 0.
            Self::Number(number) => mix((number + 0.0).to_bits(), 2),
            Self::Text(hash) | Self::LongNumber(hash) => hash,
        }
    }
}
