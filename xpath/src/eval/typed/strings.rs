//! XPath 2.0's functions on strings and regular expressions.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use regex_automata::{hybrid::dfa::Cache, util::captures::Captures};
use unicode_normalization::UnicodeNormalization;

use super::{Atomic, Evaluator, Focus, Result, Sequence, Value};
use crate::{
    eval::item::namespaces,
    pattern::Pattern,
    program::{Node, Operation},
    scalar::is_space,
    syntax::{Expr, Exprs, Function, Kind},
};

const OUTSIDE_URI_PARTS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const OUTSIDE_URIS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'<')
    .add(b'>')
    .add(b'"')
    .add(b'{')
    .add(b'}')
    .add(b'|')
    .add(b'\\')
    .add(b'^')
    .add(b'`');

/// Appends a replacement, in which `$1` is a group and a backslash escapes `$` or itself. None if it is malformed.
fn expand(
    replacement: &str,
    text: &str,
    groups: &Captures,
    mut push: impl FnMut(&str) -> Option<()>,
) -> Option<()> {
    let mut rest = replacement;
    while let Some(at) = rest.find(['$', '\\']) {
        push(&rest[..at])?;
        let length = match rest.as_bytes()[at..] {
            [b'\\', b'$' | b'\\', ..] => push(&rest[at + 1..at + 2]).map(|()| 1)?,
            [b'$', b'0'..=b'9', ..] => {
                // Further digits count for as long as there is such a group.
                let group = |length| {
                    rest.get(at + 1..=at + length).filter(|it| !it.contains('+'))?.parse::<usize>().ok()
                };
                let length = 1
                    + (2..8)
                        .take_while(|&length| group(length).is_some_and(|it| it < groups.group_len()))
                        .count();
                push(groups.get_group(group(length)?).map_or("", |span| &text[span.range()]))
                    .map(|()| length)?
            }
            _ => return None,
        };
        rest = &rest[at + 1 + length..];
    }
    push(rest)
}

impl<'a> Evaluator<'a> {
    fn flags(&self, call: Expr<'a>, focus: Focus) -> Result<String> {
        let Kind::Call(function, mut arguments) = call.kind() else { unreachable!("only calls have flags") };
        let flags = function.flags_argument().and_then(|at| arguments.nth(at));
        flags.map_or(Ok(String::new()), |flags| self.string(flags, focus).map(String::from))
    }

    /// `run` must evaluate nothing.
    pub(in crate::eval) fn with_pattern<T>(
        &self,
        call: Expr<'a>,
        focus: Focus,
        run: impl FnOnce(&Pattern, &mut Cache) -> Result<T>,
    ) -> Result<T> {
        let patterns = &self.memo().patterns;
        match (call.node(), call.kind()) {
            (Node::Parent { operation: Operation::CallWithPattern(_, index), .. }, _) => {
                patterns.borrow_mut().run(index, call.program.pattern(index), self.work(), run)
            }
            (_, Kind::Call(function, mut arguments)) => {
                let [_, pattern] = [arguments.argument(), arguments.argument()];
                let source = (function, self.string(pattern, focus)?.into(), self.flags(call, focus)?);
                patterns.borrow_mut().run_computed(source, self.work(), run)
            }
            _ => unreachable!("only calls have patterns"),
        }
    }

    /// A unit for each byte, so that the work limit bounds memory too.
    fn append(&self, whole: &mut String, part: &str) -> Result<()> {
        self.work().spend(1 + part.len()).map(|()| whole.push_str(part))
    }

    /// Those that give one string.
    pub(in crate::eval) fn xpath2_string_call(
        &self,
        call: Expr<'a>,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<String> {
        let first = arguments.argument();
        let mut whole = String::new();
        match function {
            Function::StringJoin => {
                let separator =
                    arguments.next().map(|it| self.string(it, focus)).transpose()?.unwrap_or_default();
                for (at, value) in self.atomized(first, focus)?.into_iter().enumerate() {
                    self.append(&mut whole, if at == 0 { "" } else { &separator })?;
                    self.append(&mut whole, &value.into_text())?;
                }
            }
            Function::CodepointsToString => {
                for value in self.atomized(first, focus)? {
                    let code = Some(value.number(self.strict)).filter(|code| code.fract() == 0.0);
                    let is_allowed =
                        |&c: &char| (c >= ' ' || is_space(c)) && !matches!(c, '\u{fffe}' | '\u{ffff}');
                    let character = code.and_then(|code| char::from_u32(code as u32)).filter(is_allowed);
                    whole.push(self.or_fail(
                        character.ok_or_else(|| format!("{} is no character of XML", value.described())),
                    )?);
                }
            }
            Function::Replace => {
                self.replace(call, [first, arguments.argument(), arguments.argument()], &mut whole, focus)?
            }
            _ => {
                let text = self.string(first, focus)?;
                self.work().spend(12 * text.len())?;
                match function {
                    Function::EncodeForUri => whole.extend(utf8_percent_encode(&text, OUTSIDE_URI_PARTS)),
                    Function::IriToUri => whole.extend(utf8_percent_encode(&text, OUTSIDE_URIS)),
                    Function::EscapeHtmlUri => whole.extend(utf8_percent_encode(&text, CONTROLS)),
                    _ => whole = self.normalize_unicode(&text, arguments.next(), focus)?,
                }
            }
        }
        Ok(whole)
    }

    fn normalize_unicode(&self, text: &str, form: Option<Expr<'a>>, focus: Focus) -> Result<String> {
        let form = form.map_or(Ok("NFC".into()), |form| self.string(form, focus))?;
        Ok(match &*form.trim_matches(is_space).to_ascii_uppercase() {
            "" => text.into(),
            "NFC" => text.nfc().collect(),
            "NFD" => text.nfd().collect(),
            "NFKC" => text.nfkc().collect(),
            "NFKD" => text.nfkd().collect(),
            other => {
                return Err(self
                    .work()
                    .fail(format_args!("{other:.20} is not one of NFC, NFD, NFKC and NFKD")));
            }
        })
    }

    fn replace(
        &self,
        call: Expr<'a>,
        [text, _, replacement]: [Expr<'a>; 3],
        whole: &mut String,
        focus: Focus,
    ) -> Result<()> {
        let text = self.string(text, focus)?;
        let replacement = self.string(replacement, focus)?;
        let is_literal = self.flags(call, focus)?.contains('q');
        let mut end = 0;
        self.with_pattern(call, focus, |pattern, cache| {
            pattern.each_match(&text, cache, self.work(), |found, groups| {
                self.append(whole, &text[std::mem::replace(&mut end, found.end)..found.start])?;
                if is_literal {
                    return self.append(whole, &replacement);
                }
                let mut outcome = Ok(());
                let push = |part: &str| {
                    outcome = self.append(whole, part);
                    outcome.ok()
                };
                let expanded = expand(&replacement, &text, groups, push);
                outcome?;
                expanded.ok_or_else(|| {
                    self.work().fail(r"in a replacement, $ is followed by a digit, and \ by $ or \")
                })
            })
        })?;
        self.append(whole, &text[end..])
    }

    /// Those that give a sequence.
    pub(super) fn text_call(
        &self,
        call: Expr<'a>,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let first = arguments.argument();
        let plain = |text: &str| Value::Atomic(Atomic::plain(text.to_owned()));
        match function {
            Function::Tokenize if arguments.is_empty() => self.collect(
                self.string(first, focus)?.split(is_space).filter(|word| !word.is_empty()).map(plain),
            ),
            Function::Tokenize => {
                let text = self.string(first, focus)?;
                let mut tokens = Vec::new();
                let mut end = 0;
                self.with_pattern(call, focus, |pattern, cache| {
                    pattern.each_match(&text, cache, self.work(), |found, _| {
                        self.extend(
                            &mut tokens,
                            [plain(&text[std::mem::replace(&mut end, found.end)..found.start])],
                        )
                    })
                })?;
                self.extend(&mut tokens, (!text.is_empty()).then(|| plain(&text[end..])))
                    .map(|()| tokens.into())
            }
            Function::StringToCodepoints => self.collect(
                self.string(first, focus)?.chars().map(|c| Value::Atomic(Atomic::integer(u32::from(c)))),
            ),
            Function::InScopePrefixes => {
                let element = self.first(first, focus)?.map(|item| self.navigator.node(item));
                self.collect(element.into_iter().flat_map(namespaces).map(|(prefix, _)| plain(prefix)))
            }
            Function::NamespaceUriForPrefix => {
                let wanted = self.string(first, focus)?;
                let element = self.first(arguments.argument(), focus)?.map(|item| self.navigator.node(item));
                self.work().spend(element.map_or(0, |it| it.namespaces().len()))?;
                let found = element.into_iter().flat_map(namespaces).find(|&(prefix, _)| prefix == wanted);
                Ok(found.map(|(_, uri)| Atomic::plain(uri)).into())
            }
            _ => {
                let both = self.single(first, focus)?.zip(self.single(arguments.argument(), focus)?);
                let typed = |order: std::cmp::Ordering| match function {
                    Function::Compare => Atomic::integer(order as i8),
                    _ => Atomic::Boolean(order.is_eq()),
                };
                Ok(both.map(|(a, b)| typed(a.into_text().cmp(&b.into_text()))).into())
            }
        }
    }
}
