//! The several words that one word of a query may stand for: those with a prefix, or those with a stem.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

use super::split::fold;
use crate::FilterError;

/// Those that have a Snowball stemmer (Porter), each with its ISO 639-1 code.
const LANGUAGES: [(&str, &str, Algorithm); 18] = [
    ("arabic", "ar", Algorithm::Arabic),
    ("danish", "da", Algorithm::Danish),
    ("dutch", "nl", Algorithm::Dutch),
    ("english", "en", Algorithm::English),
    ("finnish", "fi", Algorithm::Finnish),
    ("french", "fr", Algorithm::French),
    ("german", "de", Algorithm::German),
    ("greek", "el", Algorithm::Greek),
    ("hungarian", "hu", Algorithm::Hungarian),
    ("italian", "it", Algorithm::Italian),
    ("norwegian", "no", Algorithm::Norwegian),
    ("portuguese", "pt", Algorithm::Portuguese),
    ("romanian", "ro", Algorithm::Romanian),
    ("russian", "ru", Algorithm::Russian),
    ("spanish", "es", Algorithm::Spanish),
    ("swedish", "sv", Algorithm::Swedish),
    ("tamil", "ta", Algorithm::Tamil),
    ("turkish", "tr", Algorithm::Turkish),
];

/// Longer words have no other forms. Some stemmers take quadratic time.
const STEMMED_BYTES_MAX: usize = 128;

/// A place in [`LANGUAGES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(super) struct Language(usize);

impl Language {
    pub(super) fn named(wanted: &str) -> Result<Self, FilterError> {
        let is_it = |&(name, code, _): &(&str, &str, _)| {
            [name, code].iter().any(|it| it.eq_ignore_ascii_case(wanted))
        };
        LANGUAGES.iter().position(is_it).map(Self).ok_or_else(|| {
            let names = LANGUAGES.map(|(name, ..)| name).join(", ");
            FilterError::invalid(format_args!(
                "there is no stemmer for {wanted:?}; the languages are {names}"
            ))
        })
    }

    fn stem(self, written: &str) -> String {
        let mut folded = String::new();
        fold(&Stemmer::create(LANGUAGES[self.0].2).stem(written), &mut folded);
        folded
    }
}

/// A folded word in lower case with its accents, which stemmers need. `source` is the text that it came from.
pub fn as_written<'a>(folded: &'a str, source: &str) -> Cow<'a, str> {
    // Each of a source's many pieces would read it all again.
    if source.len() > STEMMED_BYTES_MAX || source.is_ascii() {
        return folded.into();
    }
    let source = String::from_iter(source.nfc()).to_lowercase();
    let mut buffer = String::new();
    let written = source.split(|c: char| !c.is_alphanumeric()).find(|piece| {
        fold(piece, &mut buffer);
        buffer == folded
    });
    written.map_or(folded.into(), |written| written.to_owned().into())
}

/// A set of words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Forms {
    start: String,
    /// With the word itself, folded, and its stem.
    stem: Option<(Language, String, String)>,
}

impl Forms {
    pub(super) fn with_prefix(start: String) -> Self {
        Self { start, stem: None }
    }

    /// None for what is no word of a language, such as a number.
    pub(super) fn of_word(folded: &str, written: &str, language: Language) -> Option<Self> {
        if folded.contains(char::is_numeric) || written.len() > STEMMED_BYTES_MAX {
            return None;
        }
        let stem = language.stem(written);
        let shared = stem.chars().zip(folded.chars()).take_while(|(a, b)| a == b).count();
        // Stemmers change up to two letters of what they keep, and that for Arabic also drops prefixes.
        let kept =
            if LANGUAGES[language.0].2 == Algorithm::Arabic { 0 } else { shared.saturating_sub(2).max(1) };
        Some(Self { start: folded.chars().take(kept).collect(), stem: Some((language, folded.into(), stem)) })
    }

    /// What they all begin with, when folded.
    pub fn start(&self) -> &str {
        &self.start
    }

    /// Whether a folded word is one of them. `written` gives it [`as_written`].
    pub fn includes<'a>(&self, folded: &str, written: impl FnOnce() -> Cow<'a, str>) -> bool {
        folded.starts_with(&self.start)
            && self.stem.as_ref().is_none_or(|(language, word, stem)| {
                folded == word || folded.len() <= STEMMED_BYTES_MAX && language.stem(&written()) == *stem
            })
    }
}
