//! Splits an XPath into tokens. The parser decides whether `*` or `div` is a name or an operator.

use std::borrow::Cow;

use crate::FilterError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A name or `*`, either of which may also be the prefix.
    Name {
        prefix: Option<&'a str>,
        local: &'a str,
    },
    /// `Q{uri}local`
    Expanded {
        uri: &'a str,
        local: &'a str,
    },
    /// With its quotes.
    Literal(&'a str),
    Number(&'a str),
    Symbol(&'a str),
    End,
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    pub(crate) xpath: &'a str,
    pub(crate) token: Token<'a>,
    /// The byte at which `token` starts.
    pub(crate) start: usize,
    end: usize,
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(xpath: &'a str) -> Result<Self, FilterError> {
        let mut lexer = Self { xpath, token: Token::End, start: 0, end: 0 };
        lexer.advance()?;
        Ok(lexer)
    }

    /// The current token as it was written.
    pub(crate) fn text(&self) -> &'a str {
        &self.xpath[self.start..self.end]
    }

    /// The text from the next token on.
    pub(crate) fn rest(&self) -> &'a str {
        let mut rest = self.xpath[self.end..].trim_start_matches(is_blank);
        while let Some(length) = comment_length(rest) {
            rest = rest[length..].trim_start_matches(is_blank);
        }
        rest
    }

    pub(crate) fn advance(&mut self) -> Result<(), FilterError> {
        let rest = self.rest();
        self.start = self.xpath.len() - rest.len();
        let (token, length) =
            token(rest).map_err(|cause| FilterError::invalid(cause).at(self.xpath, self.start))?;
        self.token = token;
        self.end = self.start + length;
        Ok(())
    }
}

/// Any space, since a filter that is pasted from a web page has no-break and zero-width ones.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{200b}'
}

/// That of the comment that `text` starts with, if it is closed. Comments nest.
#[inline]
fn comment_length(text: &str) -> Option<usize> {
    let mut rest = text.as_bytes().strip_prefix(b"(:")?;
    let mut open = 1;
    while open > 0 {
        (open, rest) = match rest {
            [b'(', b':', rest @ ..] => (open + 1, rest),
            [b':', b')', rest @ ..] => (open - 1, rest),
            _ => (open, rest.get(1..)?),
        };
    }
    Some(text.len() - rest.len())
}

/// What a [`Token::Literal`] says. Its own quote is written twice within it.
pub(crate) fn unquoted(literal: &str) -> Cow<'_, str> {
    let (quote, text) = literal[..literal.len() - 1].split_at(1);
    if text.contains(quote) { text.replace(&quote.repeat(2), quote).into() } else { text.into() }
}

/// The token that `text` starts with, and its length.
fn token(text: &str) -> Result<(Token<'_>, usize), String> {
    let symbol = |length| (Token::Symbol(&text[..length]), length);
    Ok(match text.as_bytes() {
        [] => (Token::End, 0),
        [quote @ (b'"' | b'\''), ..] => {
            let mut length = 0;
            while let [first, rest @ ..] = &text.as_bytes()[length..]
                && first == quote
            {
                length += 2 + memchr::memchr(*quote, rest).ok_or("this quote is never closed")?;
            }
            (Token::Literal(&text[..length]), length)
        }
        [b'Q', b'{', ..] => {
            let (uri, rest) = text[2..].split_once('}').ok_or("this brace is never closed")?;
            let local = name(rest).ok_or("a name must follow the namespace in braces")?;
            (Token::Expanded { uri, local }, "Q{}".len() + uri.len() + local.len())
        }
        [b'(', b':', ..] => return Err("this comment is never closed".into()),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let length = number_length(text.as_bytes());
            (Token::Number(&text[..length]), length)
        }
        [b'=', b'=', ..] => return Err("XPath writes == as =".into()),
        [b'&', b'&', ..] => return Err("XPath writes && as and".into()),
        [b'/', b'/', ..] | [b'.', b'.', ..] | [b'|', b'|', ..] | [b':', b':' | b'=', ..] => symbol(2),
        [b'!' | b'<' | b'>', b'=', ..] | [b'<', b'<', ..] | [b'>' | b'=', b'>', ..] => symbol(2),
        [
            b'/' | b'.' | b'(' | b')' | b'[' | b']' | b'@' | b',' | b'|' | b'+' | b'-' | b'=' | b'<' | b'>'
            | b'!' | b'$' | b'?',
            ..,
        ] => symbol(1),
        _ => {
            let first = name(text).ok_or_else(|| stray(text))?;
            match text[first.len()..].strip_prefix(':').and_then(name) {
                Some(local) => (Token::Name { prefix: Some(first), local }, first.len() + 1 + local.len()),
                None => (Token::Name { prefix: None, local: first }, first.len()),
            }
        }
    })
}

fn stray(text: &str) -> String {
    match text.chars().next().unwrap_or_default() {
        '{' => "maps and arrays are not supported".into(),
        '#' => "function items are not supported".into(),
        '‘' | '’' | '“' | '”' => "this is a curly quote; write ' or \" instead".into(),
        '&' => "unexpected '&'; write < and > themselves, not &lt; and &gt;".into(),
        other => format!("unexpected character {other:?}"),
    }
}

fn number_length(bytes: &[u8]) -> usize {
    let digits_end =
        |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits_end(0);
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_end(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_end(end + 2),
        _ => end,
    }
}

/// The `*` or the name without a colon that `text` starts with.
fn name(text: &str) -> Option<&str> {
    match text.chars().next()? {
        '*' => Some("*"),
        first if starts_name(first) => Some(&text[..text.find(|c| !continues_name(c)).unwrap_or(text.len())]),
        _ => None,
    }
}

/// `NameStartChar` of XML 1.0, fifth edition, without the colon.
fn starts_name(c: char) -> bool {
    matches!(c,
        'a'..='z' | 'A'..='Z' | '_' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}' | '\u{F8}'..='\u{2FF}'
        | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{2070}'..='\u{218F}'
        | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}' | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}'
        | '\u{10000}'..='\u{EFFFF}')
}

fn continues_name(c: char) -> bool {
    starts_name(c)
        || matches!(c, '0'..='9' | '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}' | '\u{2040}')
}
