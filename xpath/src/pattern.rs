//! The regular expressions of `matches()`.

use std::hash::{Hash, Hasher};

use regex_automata::meta::Regex;

use crate::FilterError;

#[derive(Debug)]
#[expect(dead_code)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn new(text: &str, flags: &str) -> Result<Self, FilterError> {
        let text = if flags.is_empty() { text.to_owned() } else { format!("(?{flags}){text}") };
        Regex::new(&text).map(Self).map_err(FilterError::invalid)
    }
}

// A pattern's text and flags are among its filter's strings, which are compared instead.
impl PartialEq for Pattern {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
