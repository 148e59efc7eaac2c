//! Writes out in XPath what Windows means by a comparison, after MS-EVEN6, section 2.2.15.2.
//!
//! There, the form of a literal gives it a type, and the other side is converted to that. So `PATH = 'literal'`
//! becomes `(PATH)[test]`.

use std::ops::Range;

use crate::{
    Expression, Filter, FilterError, Limits,
    lexer::{Lexer, Token, unquoted},
    scalar::{bits, time},
    syntax::{Comparison, Type},
};

type Result<T> = std::result::Result<T, FilterError>;
type Placed<'a> = (Token<'a>, Range<usize>);
/// A part of an XPath, and what takes its place.
type Edit = (Range<usize>, String);

/// Windows writes these in decimal. They are compared as they stand, which keeps their values in the signature.
const DECIMAL_FIELDS: [&str; 9] =
    ["EventID", "EventRecordID", "Level", "Opcode", "ProcessID", "Qualifiers", "Task", "ThreadID", "Version"];
const GUID_PATTERN: &str = r"^\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?$";

pub(super) fn typed(xpath: &str, limits: &Limits) -> Result<String> {
    let xpath = edited(xpath, quoting_hex(&tokens(xpath)?, xpath));
    // That bounds the nesting, and so the recursion below.
    compile_strictly(&xpath, limits)?;
    let mut rewriter = Rewriter { xpath: &xpath, limits, edits: Vec::new() };
    rewriter.expression(&tokens(&xpath)?, "");
    Ok(edited(&xpath, rewriter.edits))
}

/// Strict mode lets a text be ordered.
fn compile_strictly(xpath: &str, limits: &Limits) -> Result<Filter> {
    Filter::compile(&Expression { strict: true, ..xpath.into() }.into(), limits)
}

fn tokens(xpath: &str) -> Result<Vec<Placed<'_>>> {
    let mut lexer = Lexer::new(xpath)?;
    let mut tokens = Vec::new();
    while lexer.token != Token::End {
        tokens.push((lexer.token, lexer.start..lexer.start + lexer.text().len()));
        lexer.advance()?;
    }
    Ok(tokens)
}

fn edited(xpath: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let mut text = String::new();
    let mut copied = 0;
    for (place, replacement) in edits {
        text.extend([&xpath[copied..place.start], &replacement]);
        copied = place.end;
    }
    text + &xpath[copied..]
}

/// To XPath, a bare `0x1f` is a number and then a name.
fn quoting_hex(tokens: &[Placed], xpath: &str) -> Vec<Edit> {
    let pairs = tokens.array_windows().filter(|[(first, _), _]| *first == Token::Number("0"));
    let places = pairs.map(|[(_, first), (_, second)]| first.start..second.end);
    places
        .filter(|place| is_hex(&xpath[place.clone()]))
        .map(|it| (it.clone(), format!("'{}'", &xpath[it])))
        .collect()
}

struct Rewriter<'a> {
    xpath: &'a str,
    limits: &'a Limits,
    edits: Vec<Edit>,
}

impl<'a> Rewriter<'a> {
    /// `context` is the name of the element that the expression is about.
    fn expression(&mut self, tokens: &[Placed<'a>], context: &'a str) {
        let mut start = 0;
        let mut depth = 0;
        let mut opening = 0;
        let mut operators = Vec::new();
        // The names of the last step and of the one before it.
        let mut names = ["", context];
        for (at, (token, _)) in tokens.iter().enumerate() {
            match *token {
                Token::Symbol("(" | "[") => {
                    opening = if depth == 0 { at } else { opening };
                    depth += 1;
                }
                Token::Symbol(closing @ (")" | "]")) => {
                    depth -= 1;
                    if depth == 0 {
                        self.expression(
                            &tokens[opening + 1..at],
                            if closing == "]" { names[1] } else { context },
                        );
                    }
                }
                _ if depth > 0 => {}
                Token::Symbol(",") | Token::Name { prefix: None, local: "and" | "or" } if at > start => {
                    self.comparison(&tokens[start..at], &std::mem::take(&mut operators), names);
                    start = at + 1;
                    names = ["", context];
                }
                Token::Symbol(symbol) => {
                    operators.extend(Comparison::spelled(symbol).map(|how| (at - start, how)))
                }
                Token::Name { local, .. } if local != "text" => names = [names[1], local],
                _ => {}
            }
        }
        self.comparison(&tokens[start..], &operators, names);
    }

    fn comparison(&mut self, term: &[Placed], operators: &[(usize, Comparison)], names: [&str; 2]) {
        let &[(at, how)] = operators else { return };
        let (path, how, literal) = match (&term[..at], &term[at + 1..]) {
            (path, [(literal @ (Token::Literal(_) | Token::Number(_)), _)]) => (path, how, literal),
            ([(literal @ (Token::Literal(_) | Token::Number(_)), _)], path) => (path, how.flipped(), literal),
            _ => return,
        };
        let span = |tokens: &[Placed]| Some(tokens.first()?.1.start..tokens.last()?.1.end);
        let (Some(whole), Some(path), Some(test)) = (span(term), span(path), test(how, *literal, names))
        else {
            return;
        };
        let operand = compile_strictly(&self.xpath[path.clone()], self.limits);
        if operand.is_ok_and(|it| it.branches().all(|branch| branch.expr.value_type() == Type::Nodes)) {
            self.edits.push((whole.start..path.start, "(".into()));
            self.edits.push((path.end..whole.end, format!(")[{test}]")));
        }
    }
}

/// What a node must meet, unless XPath compares it as Windows does.
fn test(how: Comparison, literal: Token, [owner, name]: [&str; 2]) -> Option<String> {
    let (text, written) = match literal {
        Token::Literal(written) => (&*unquoted(written), written),
        Token::Number(text) => (text, text),
        _ => return None,
    };
    let operator = how.as_str();
    let lower = text.to_lowercase();
    if is_hex(text) {
        Some(format!("compare-integers(., '{text}') {operator} 0"))
    } else if text.parse::<u64>().is_ok() {
        let is_hex = "starts-with(lower-case(.), '0x')";
        (!DECIMAL_FIELDS.contains(&name)).then(|| {
            format!("not({is_hex}) and . {operator} {written} or {is_hex} and compare-integers(., '{text}') {operator} 0")
        })
    } else if name == "SystemTime" || text.as_bytes().get(10) == Some(&b'T') && time(text).is_some() {
        let since = format!("timediff({written}, .)");
        Some(match how {
            Comparison::NotEqual => format!("{since} < 0 or {since} > 0"),
            _ => format!("{since} {operator} 0"),
        })
    } else if !how.is_equality() {
        None
    } else if let Some(guid) = guid(&lower) {
        let is_same = format!("lower-case(.) = '{{{guid}}}' or lower-case(.) = '{guid}'");
        Some(match how {
            Comparison::Equal => is_same,
            _ => format!("matches(., '{GUID_PATTERN}', 'i') and not({is_same})"),
        })
    } else {
        let is_sid = lower.strip_prefix("s-1-").is_some_and(|it| it.split('-').all(|it| bits(it).is_some()));
        (is_sid || owner == "Provider").then(|| format!("lower-case(.) {operator} {}", quoted(&lower)))
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn is_hex(text: &str) -> bool {
    (text.starts_with("0x") || text.starts_with("0X")) && bits(text).is_some()
}

/// A GUID without its braces.
fn guid(text: &str) -> Option<&str> {
    let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let is_guid = bare.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && bare.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_guid.then_some(bare)
}
