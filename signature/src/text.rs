//! Text as signatures see it. Both sides fold it alike, so texts that XPath finds equal stay equal.

use netx_xpath::syntax;
use xxhash_rust::xxh3::xxh3_64;

use crate::feature::mix;

/// A folded text longer than this gives no value.
pub(crate) const VALUE_BYTES_MAX: usize = 128;

/// Appends `text` with each run of white space as one space and ASCII letters in lower case, stopping once
/// `out` is `enough` bytes long.
pub(crate) fn fold_into(out: &mut String, text: &str, enough: usize) {
    let mut after_space = out.ends_with(' ');
    for c in text.chars() {
        let space = syntax::is_space(c);
        match c {
            _ if space && after_space => {}
            _ if space => out.push(' '),
            // The only two others from which `lower-case()` makes an ASCII letter.
            '\u{212a}' => out.push('k'),
            '\u{130}' => out.push_str("i\u{307}"),
            _ => out.push(c.to_ascii_lowercase()),
        }
        after_space = space;
        if out.len() >= enough {
            break;
        }
    }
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
    TooLong,
    /// Too long to read, yet it may be a number, and so any number.
    LongNumber,
}

impl Reading {
    pub(crate) fn of(folded: &str) -> Self {
        if folded.len() > VALUE_BYTES_MAX {
            let numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'+' | b'-');
            let may_be_number = folded.as_bytes()[..VALUE_BYTES_MAX].iter().all(numeric);
            return if may_be_number { Self::LongNumber } else { Self::TooLong };
        }
        // Whatever strict mode reads as a number, relaxed mode reads as the same.
        let number = syntax::number(folded, false);
        if number.is_nan() { Self::Text(xxh3_64(folded.as_bytes())) } else { Self::Number(number) }
    }

    pub(crate) fn hash(self) -> Option<u64> {
        match self {
            // Adding zero makes -0 into 0.
            Self::Number(number) => Some(mix((number + 0.0).to_bits(), 2)),
            Self::Text(hash) => Some(hash),
            Self::TooLong | Self::LongNumber => None,
        }
    }
}
