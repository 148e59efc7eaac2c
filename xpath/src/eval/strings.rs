//! The functions of XPath 1.0 that return a string. Each borrows from the document where it can.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::{Evaluator, Focus, Result};
use crate::scalar::{is_space, round};
use crate::syntax::{Expr, Exprs, Function};

impl<'a> Evaluator<'a> {
    pub(super) fn string_call(
        &self,
        call: Expr<'a>,
        function: Function,
        arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Cow<'a, str>> {
        match function {
            Function::String => self.string_or_context(arguments, focus),
            Function::LocalName | Function::NamespaceUri | Function::Name => {
                self.name(function, arguments, focus)
            }
            Function::Concat => self.concat(arguments, focus),
            Function::SubstringBefore | Function::SubstringAfter => self.split(function, arguments, focus),
            Function::Substring => self.substring(arguments, focus),
            Function::Translate => self.translate(arguments, focus),
            Function::LowerCase | Function::UpperCase | Function::NormalizeSpace => {
                self.rewrite(function, self.string_or_context(arguments, focus)?)
            }
            _ => self.xpath2_string_call(call, function, arguments, focus).map(Cow::Owned),
        }
    }

    /// The only argument, or the context node if there is none.
    pub(super) fn string_or_context(&self, mut arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        match arguments.next() {
            Some(argument) => self.string(argument, focus),
            None => {
                let text = self.string_value(focus.item)?;
                self.work().spend(text.len() / 8).map(|()| text)
            }
        }
    }

    fn name(&self, function: Function, mut arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let item = arguments.next().map_or(Ok(Some(focus.item)), |nodes| self.first(nodes, focus))?;
        let name = item.map_or(Ok(""), |item| match function {
            Function::LocalName => self.navigator.local_name(item),
            Function::NamespaceUri => self.navigator.namespace_uri(item),
            _ => self.navigator.qualified_name(item),
        });
        name.map(Cow::Borrowed)
    }

    fn concat(&self, arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let mut whole = Cow::Borrowed("");
        for argument in arguments {
            let part = self.string(argument, focus)?;
            // A unit for each byte, so that the work limit bounds memory too.
            self.work().spend(4 + part.len())?;
            whole += part;
        }
        Ok(whole)
    }

    fn split(&self, function: Function, mut arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let text = self.string(arguments.argument(), focus)?;
        let separator = self.string(arguments.argument(), focus)?;
        self.work().spend(4 + (text.len() + separator.len()) / 4)?;
        let range = match text.find(&*separator) {
            Some(start) if function == Function::SubstringBefore => 0..start,
            Some(start) => start + separator.len()..text.len(),
            None => 0..0,
        };
        Ok(slice(text, range))
    }

    fn substring(&self, mut arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let text = self.string(arguments.argument(), focus)?;
        let from = round(self.number(arguments.argument(), focus)?);
        let until = match arguments.next() {
            Some(length) => from + round(self.number(length, focus)?),
            None => f64::INFINITY,
        };
        self.work().spend(4 + text.len() / 2)?;
        let offset = |position: f64| {
            text.char_indices().nth((position - 1.0) as usize).map_or(text.len(), |(at, _)| at)
        };
        // Both are false if either is NaN.
        let range = if from < until { offset(from)..offset(until) } else { 0..0 };
        Ok(slice(text, range))
    }

    fn translate(&self, mut arguments: Exprs<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let text = self.string(arguments.argument(), focus)?;
        let from = self.string(arguments.argument(), focus)?;
        let to = self.string(arguments.argument(), focus)?;
        let per_byte = if from.is_ascii() { 1 } else { 4 };
        self.work().spend(16 + per_byte * (text.len() + from.len()))?;
        Ok(translate(&text, &from, &to).into())
    }

    fn rewrite(&self, function: Function, text: Cow<'a, str>) -> Result<Cow<'a, str>> {
        let is_slow = function != Function::NormalizeSpace && !text.is_ascii();
        self.work().spend(8 + if is_slow { 2 * text.len() } else { text.len() / 2 })?;
        Ok(match function {
            Function::LowerCase => text.to_lowercase().into(),
            Function::UpperCase => text.to_uppercase().into(),
            _ if !text.contains(is_space) => text,
            _ => normalize_space(&text).into(),
        })
    }
}

fn slice(text: Cow<'_, str>, range: Range<usize>) -> Cow<'_, str> {
    match text {
        Cow::Borrowed(text) => text[range].into(),
        Cow::Owned(text) => text[range].to_owned().into(),
    }
}

fn normalize_space(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for word in text.split(is_space).filter(|word| !word.is_empty()) {
        result.push_str(word);
        result.push(' ');
    }
    result.pop();
    result
}

fn translate(text: &str, from: &str, to: &str) -> String {
    // A character's first mention counts. Beyond the end of `to`, it is removed.
    let mut ascii = [None; 128];
    let mut others = BTreeMap::new();
    let mut replacements = to.chars();
    for c in from.chars() {
        let replacement = replacements.next();
        match ascii.get_mut(c as usize) {
            Some(slot) => slot.get_or_insert(replacement),
            None => others.entry(c).or_insert(replacement),
        };
    }
    let find = |c: char| ascii.get(c as usize).map_or_else(|| others.get(&c).copied(), |slot| *slot);
    text.chars().filter_map(|c| find(c).unwrap_or(Some(c))).collect()
}
