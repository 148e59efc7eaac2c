//! From text to folded words.
//!
//! Boundaries are those of Unicode's UAX #29, tailored so that a part is found by itself: punctuation also splits
//! between letters (`l'eau`, `cmd.exe`), a comma splits a list of numbers, and Katakana and Hangul fall into
//! characters as Han does. Korean writes particles onto their nouns.

use std::ops::Range;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

/// Calls `take` with each word of a text, folded, and with the part of the text that it came from.
pub fn split(text: &str, mut take: impl FnMut(&str, Range<usize>)) {
    let bytes = text.as_bytes();
    let folded = &mut String::new();
    let mut end = 0;
    let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    while let Some(skipped) = bytes[end..].iter().position(is_inside) {
        let start = end + skipped;
        end = start + 1;
        while bytes.get(end).is_some_and(|byte| is_inside(byte) || is_within_number(bytes, end)) {
            end += 1;
        }
        let run = &text[start..end];
        if run.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            take(run, start..end);
        } else if run.is_ascii() {
            run.clone_into(folded);
            folded.make_ascii_lowercase();
            take(folded, start..end);
        } else {
            for (offset, segment) in run.unicode_word_indices() {
                fold(segment, folded);
                pieces(folded, |piece| take(piece, start + offset..start + offset + segment.len()));
            }
        }
    }
}

/// The point of `3.14`, or the comma of `1,000`.
fn is_within_number(bytes: &[u8], at: usize) -> bool {
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    matches!(bytes[at], b'.' | b',')
        && is_digit(at.wrapping_sub(1))
        && is_digit(at + 1)
        && (bytes[at] == b'.' || !is_in_list(bytes, at))
}

/// Whether a comma between digits parts two things, such as addresses, and is not within one number.
fn is_in_list(bytes: &[u8], comma: usize) -> bool {
    const NUMBER_BYTES_MAX: usize = 40;
    let is_numeric = |at: &usize| bytes[*at].is_ascii_digit() || b".,".contains(&bytes[*at]);
    let start = (0..comma).rev().take(NUMBER_BYTES_MAX).take_while(is_numeric).last().unwrap_or(comma);
    let end = (comma..bytes.len()).take(NUMBER_BYTES_MAX).take_while(is_numeric).last().unwrap_or(comma) + 1;
    // As in IPv6 and MAC addresses.
    let is_between_colons = bytes[..start].iter().rev().take(5).find(|byte| !byte.is_ascii_hexdigit())
        == Some(&b':')
        && bytes[end..].iter().take(5).find(|byte| !byte.is_ascii_hexdigit()) == Some(&b':');
    let number = str::from_utf8(&bytes[start..end]).unwrap_or_default().trim_matches(['.', ',']);
    let is_grouped = |separator, point| {
        let (whole, fraction) = number.split_once(point).unwrap_or((number, ""));
        let mut groups = whole.split(separator);
        let first = groups.next().unwrap_or_default();
        fraction.bytes().all(|byte| byte.is_ascii_digit())
            && groups.all(|it| it.len() == 3 && first.len() <= 3)
    };
    is_between_colons || !is_grouped(',', '.') && !is_grouped('.', ',')
}

pub(super) fn fold(segment: &str, folded: &mut String) {
    folded.clear();
    // Down, up and down again takes ẞ and ß to ss, and ς to σ.
    let plain = segment.nfkd().filter(|&c| !is_accent_or_invisible(c));
    for c in plain.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase) {
        // Unicode does not decompose these.
        match c {
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'đ' => folded.push('d'),
            'ħ' => folded.push('h'),
            'ł' => folded.push('l'),
            'ø' => folded.push('o'),
            _ => folded.push(c),
        }
    }
}

/// Other marks, such as Indic vowels and the voicing of kana, tell words apart and are kept.
fn is_accent_or_invisible(c: char) -> bool {
    match u32::from(c) {
        0x300..=0x36f | 0x1ab0..=0x1aff | 0x1dc0..=0x1dff | 0xfe20..=0xfe2f => true,
        // Hebrew and Arabic points, which writers mostly leave out, and Arabic's filler.
        0x591..=0x5c7 | 0x64b..=0x65f | 0x670 => is_combining_mark(c),
        0x640 => true,
        // Soft hyphen, joiners, direction marks and variation selectors.
        0xad | 0x200c..=0x200f | 0x202a..=0x202e | 0x2060..=0x2069 | 0xfeff => true,
        0xfe00..=0xfe0f | 0xe0100..=0xe01ef => true,
        _ => false,
    }
}

fn pieces(folded: &str, mut take: impl FnMut(&str)) {
    let mut start = None;
    let mut was_hangul = false;
    for (at, c) in folded.char_indices() {
        if is_combining_mark(c) || is_within_number(folded.as_bytes(), at) {
            continue;
        }
        // Folding has taken each Hangul syllable apart, and it begins with one of these consonants.
        let begins_syllable = matches!(c, '\u{1100}'..='\u{115f}');
        let is_hangul = matches!(c, '\u{1100}'..='\u{11ff}');
        let leaves_hangul = std::mem::replace(&mut was_hangul, is_hangul) && !is_hangul;
        let is_katakana = matches!(c, '\u{30a0}'..='\u{30ff}' | '\u{31f0}'..='\u{31ff}');
        if (!c.is_alphanumeric() || begins_syllable || leaves_hangul || is_katakana)
            && let Some(start) = start.take()
        {
            take(&folded[start..at]);
        }
        if c.is_alphanumeric() {
            start.get_or_insert(at);
        }
    }
    if let Some(start) = start {
        take(&folded[start..]);
    }
}
