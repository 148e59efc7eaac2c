//! Hands tantivy words that are already split and hashed.

use netx_schemas::words::Word;
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

/// Cuts a text into terms of eight bytes.
#[derive(Clone, Default)]
pub(super) struct Eights(Token);

impl Eights {
    pub(super) const NAME: &str = "eights";

    /// The text that has these words as its terms.
    pub(super) fn spell(words: &[Word]) -> String {
        let ascii: Vec<_> = words.iter().map(|word| word.to_ascii()).collect();
        String::from_utf8(ascii.into_flattened()).expect("ASCII is UTF-8")
    }
}

pub(super) struct Terms<'a> {
    rest: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Eights {
    type TokenStream<'a> = Terms<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Terms<'a> {
        self.0.position = 0;
        Terms { rest: text, token: &mut self.0 }
    }
}

impl TokenStream for Terms<'_> {
    fn advance(&mut self) -> bool {
        let Some((term, rest)) = self.rest.split_at_checked(8) else { return false };
        term.clone_into(&mut self.token.text);
        self.rest = rest;
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
