//! Reads a keyword query.
//!
//! Syntax counts only at the edges of a word. `e-mail`, `f(x)` and `5"` are text, and stand for the phrase
//! of the words in them.

use std::collections::BTreeMap;

use super::{Forms, Query, Term, Word, as_written, forms::Language, split};
use crate::{Expression, Filter, FilterError, Keywords, Limits, syntax::Type};

type Result<T> = std::result::Result<T, FilterError>;

const QUOTES: [char; 4] = ['"', '“', '”', '„'];

impl Query {
    /// Reads words, `OR`, parentheses, `-word`, `word*` and `"phrases"`, within the limits on an XPath.
    pub fn parse(text: &str, limits: &Limits) -> Result<Self> {
        parse(text, None, limits)
    }

    /// Reads an expression's keywords, with their options.
    pub fn compile(expression: &Expression, limits: &Limits) -> Result<Self> {
        let Keywords { query, within, stem } = expression.words.clone().unwrap_or_default();
        let mut query = parse(&query, stem.as_deref().map(Language::named).transpose()?, limits)?;
        if let Some(xpath) = within {
            let within =
                Filter::compile(&Expression { xpath, words: None, ..expression.clone() }.into(), limits)?;
            if within.branches().any(|branch| branch.expr.value_type() != Type::Nodes) {
                return Err(FilterError::invalid("the XPath that words must lie in has to select nodes"));
            }
            query.within = Some(within);
        }
        Ok(query)
    }
}

fn parse(text: &str, language: Option<Language>, limits: &Limits) -> Result<Query> {
    if text.len() > limits.xpath_bytes_max {
        return Err(FilterError::limit(format_args!(
            "the query has {} bytes, over the limit of {} (xpath_bytes_max)",
            text.len(),
            limits.xpath_bytes_max
        )));
    }
    if text.trim().is_empty() {
        return Err(FilterError::invalid("the query is empty"));
    }
    let mut parser = Parser {
        text,
        at: 0,
        depth: 0,
        depth_max: limits.xpath_depth_max,
        language,
        words: Vec::new(),
        forms: Vec::new(),
        places: BTreeMap::new(),
    };
    let root = parser.any()?;
    match parser.rest() {
        "" => Ok(Query { words: parser.words, forms: parser.forms, within: None, root }),
        _ => Err(parser.error(parser.at, "this ')' closes nothing")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    depth_max: usize,
    language: Option<Language>,
    words: Vec<(Word, String)>,
    forms: Vec<(usize, Forms)>,
    places: BTreeMap<Word, usize>,
}

fn joined(mut terms: Vec<Term>, join: fn(Vec<Term>) -> Term) -> Term {
    if terms.len() == 1 { terms.remove(0) } else { join(terms) }
}

impl<'a> Parser<'a> {
    fn error(&self, at: usize, cause: &str) -> FilterError {
        FilterError::invalid(cause).at(self.text, at)
    }

    /// Skips white space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn is_at(&mut self, operator: &str) -> bool {
        let is_edge = |c: char| c.is_whitespace() || c == '(' || c == ')' || QUOTES.contains(&c);
        self.rest().strip_prefix(operator).is_some_and(|after| after.chars().next().is_none_or(is_edge))
    }

    fn is_at_end_of_terms(&mut self) -> bool {
        self.rest().is_empty() || self.rest().starts_with(')') || self.is_at("OR")
    }

    fn any(&mut self) -> Result<Term> {
        let mut terms = Vec::new();
        loop {
            self.rest();
            let start = self.at;
            let term = self.all()?;
            if self.depth == 0 && !term.needs_a_word() {
                return Err(self.error(start, "this only excludes: add a word that documents must have"));
            }
            terms.push(term);
            if !self.is_at("OR") {
                return Ok(joined(terms, Term::Any));
            }
            self.at += "OR".len();
        }
    }

    fn all(&mut self) -> Result<Term> {
        let start = self.at;
        let mut terms = Vec::new();
        while !self.is_at_end_of_terms() {
            if self.is_at("AND") {
                let operator = self.at;
                self.at += "AND".len();
                if terms.is_empty() || self.is_at_end_of_terms() || self.is_at("AND") {
                    return Err(self.error(operator, "AND needs a word on each side"));
                }
            }
            terms.extend(self.signed()?);
        }
        match () {
            () if !terms.is_empty() => Ok(joined(terms, Term::All)),
            () if self.is_at("OR") => Err(self.error(self.at, "OR needs a word on each side")),
            () => Err(self.error(start, "a word is expected here, with a letter or a digit in it")),
        }
    }

    fn signed(&mut self) -> Result<Option<Term>> {
        let Some(after) = self.rest().strip_prefix('-') else { return self.term() };
        let sign = self.at;
        self.at += 1;
        if !after.starts_with(char::is_whitespace) && !self.is_at_end_of_terms() {
            return Ok(self.term()?.map(|term| Term::Not(term.into())));
        }
        match self.is_at_end_of_terms() {
            true => Err(self.error(sign, "'-' needs the word to exclude right after it")),
            // A dash between words, as in a pasted title.
            false => Ok(None),
        }
    }

    /// None for mere punctuation.
    fn term(&mut self) -> Result<Option<Term>> {
        let rest = self.rest();
        let start = self.at;
        if rest.starts_with('(') {
            return self.group().map(Some);
        }
        let Some(quoted) = rest.strip_prefix(QUOTES) else {
            let word = &rest[..word_end(rest, self.depth > 0)];
            self.at += word.len();
            return self.phrase(word, start);
        };
        let (inside, after) =
            quoted.split_once(QUOTES).ok_or_else(|| self.error(start, "this quote is never closed"))?;
        self.at = self.text.len() - after.len();
        let phrase = self.phrase(inside, start + rest.len() - quoted.len())?;
        phrase.map(Some).ok_or_else(|| self.error(start, "this phrase has no word in it"))
    }

    fn group(&mut self) -> Result<Term> {
        let start = self.at;
        if self.depth == self.depth_max {
            let cause = format!("the query is nested deeper than {} (xpath_depth_max)", self.depth_max);
            return Err(FilterError::limit(cause).at(self.text, start));
        }
        self.at = start + 1;
        self.depth += 1;
        let term = self.any()?;
        if self.rest().is_empty() {
            return Err(self.error(start, "this '(' is never closed"));
        }
        self.at += 1;
        self.depth -= 1;
        Ok(term)
    }

    /// `text` begins at the byte `start` of the query.
    fn phrase(&mut self, text: &str, start: usize) -> Result<Option<Term>> {
        let mut words = Vec::new();
        split(text, |folded, place| words.push((folded.to_owned(), place, false)));
        for (star, _) in text.match_indices('*') {
            let ends_token = text[star + 1..].chars().next().is_none_or(char::is_whitespace);
            let last = words.iter_mut().rfind(|(_, place, _)| place.end <= star);
            let last = last
                .filter(|(_, place, _)| ends_token && !text[place.end..star].contains(char::is_whitespace));
            let Some((folded, place, is_prefix)) = last else {
                return Err(self.error(start + star, "a '*' may only end a word, as in mimi* or 10.1.2.*"));
            };
            // Other punctuation has ended the word already.
            let between = &text[place.end..star];
            *is_prefix =
                between.is_empty() || between == "." && folded.ends_with(|c: char| c.is_ascii_digit());
            folded.extend(is_prefix.then_some(between));
        }
        let place = |(folded, place, is_prefix): (String, std::ops::Range<usize>, bool)| {
            if is_prefix {
                return self.place(format!("{folded}*"), Some(Forms::with_prefix(folded)));
            }
            let written = as_written(&folded, &text[place]);
            let forms = self.language.and_then(|language| Forms::of_word(&folded, &written, language));
            self.place(folded, forms)
        };
        let phrase = Vec::from_iter(words.into_iter().map(place));
        Ok((!phrase.is_empty()).then_some(Term::Phrase(phrase)))
    }

    fn place(&mut self, text: String, forms: Option<Forms>) -> usize {
        let word = Word::of(&text);
        *self.places.entry(word).or_insert_with(|| {
            self.forms.extend(forms.map(|forms| (self.words.len(), forms)));
            self.words.push((word, text));
            self.words.len() - 1
        })
    }
}

/// A word ends at white space, or at a `)` that it did not open unless that stands between its letters.
fn word_end(rest: &str, is_in_group: bool) -> usize {
    let mut open = 0usize;
    for (at, c) in rest.char_indices() {
        match c {
            '(' => open += 1,
            ')' if open > 0 => open -= 1,
            ')' if is_in_group || !rest[at + 1..].starts_with(char::is_alphanumeric) => return at,
            _ if c.is_whitespace() => return at,
            _ => {}
        }
    }
    rest.len()
}
