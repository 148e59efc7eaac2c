//! Sequences of nodes and typed values, and how they become the four types of XPath 1.0.

mod constructs;
mod equality;
mod numbers;
mod sequences;
mod strings;
mod times;

use std::{borrow::Cow, ops::Deref, rc::Rc};

use super::{Evaluator, Focus, Item, Result, sets::Collector};
use crate::{
    atomic::{self, Atomic},
    program::Node,
    syntax::{Comparison, Expr, Exprs, Function, Kind, Target, Type},
};

/// The work of keeping a value in a sequence. It is its bytes, so that the work limit bounds memory too.
const STORE: usize = size_of::<Value>();

/// The work of one operation on typed values.
const OPERATION: usize = 16;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Node(Item),
    Atomic(Atomic<'a>),
}

impl Value<'_> {
    pub(crate) fn node(&self) -> Option<Item> {
        if let Self::Node(item) = *self { Some(item) } else { None }
    }

    fn owned_bytes(&self) -> usize {
        match self {
            Self::Atomic(Atomic::Plain(Cow::Owned(text)) | Atomic::String(Cow::Owned(text))) => text.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Sequence<'a> {
    /// Most are these, and need no allocation.
    AtMostOne(Option<Value<'a>>),
    Many(Rc<Vec<Value<'a>>>),
}

impl Sequence<'_> {
    const EMPTY: Self = Self::AtMostOne(None);
}

impl<'a> Deref for Sequence<'a> {
    type Target = [Value<'a>];

    fn deref(&self) -> &[Value<'a>] {
        match self {
            Self::AtMostOne(value) => value.as_slice(),
            Self::Many(values) => values,
        }
    }
}

impl<'a> From<Option<Atomic<'a>>> for Sequence<'a> {
    fn from(value: Option<Atomic<'a>>) -> Self {
        Self::AtMostOne(value.map(Value::Atomic))
    }
}

impl<'a> From<Atomic<'a>> for Sequence<'a> {
    fn from(value: Atomic<'a>) -> Self {
        Some(value).into()
    }
}

impl<'a> From<Vec<Value<'a>>> for Sequence<'a> {
    fn from(values: Vec<Value<'a>>) -> Self {
        Self::Many(values.into())
    }
}

/// Whether a number of XPath 1.0 comes from counts and literals alone, and so would be a decimal in 2.0.
fn is_exact(expr: Expr) -> bool {
    match expr.kind() {
        Kind::Number(_) => !matches!(expr.node(), Node::Double(_)),
        Kind::Negate(operand) => is_exact(operand),
        Kind::Arithmetic(first, mut terms) => is_exact(first) && terms.all(|(_, term)| is_exact(term)),
        Kind::Call(Function::Round | Function::Floor | Function::Ceiling, mut arguments) => {
            arguments.all(is_exact)
        }
        Kind::Call(function, _) => {
            matches!(function, Function::Count | Function::Position | Function::Last | Function::StringLength)
        }
        _ => false,
    }
}

impl<'a> Evaluator<'a> {
    /// The value of any expression.
    pub(crate) fn items(&self, expr: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let items = self.remember(|memo| &memo.items, expr, || self.evaluate(expr, focus))?;
        // A single value has been copied.
        self.work().spend(items.first().map_or(0, Value::owned_bytes) / 8).map(|()| items)
    }

    fn evaluate(&self, expr: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        match (expr.value_type(), expr.kind()) {
            (_, Kind::Construct(construct, operands)) => self.construct(construct, operands, focus),
            (Type::Nodes, _) => self.sequence_of_nodes(&self.nodes(expr, focus)?),
            (Type::Boolean, _) => Ok(Atomic::Boolean(self.boolean(expr, focus)?).into()),
            (Type::String, _) => Ok(Atomic::Plain(self.string(expr, focus)?).into()),
            (Type::Number, _) => self.plain_number(expr, focus).map(Sequence::from),
            (_, Kind::Negate(operand)) => self.on_number(operand, focus, Self::negated),
            (_, Kind::Arithmetic(first, terms)) => self.typed_arithmetic(first, terms, focus),
            (_, Kind::Call(function, arguments)) => self.typed_call(expr, function, arguments, focus),
            _ => unreachable!("no other expression is a sequence"),
        }
    }

    fn typed_call(
        &self,
        call: Expr<'a>,
        function: Function,
        arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        use Function::*;
        self.work().spend(OPERATION)?;
        match function {
            Number | Abs | Floor | Ceiling | Round | RoundHalfToEven | Sum | Avg | Min | Max => {
                self.numeric_call(function, arguments, focus)
            }
            Tokenize
            | StringToCodepoints
            | Compare
            | CodepointEqual
            | InScopePrefixes
            | NamespaceUriForPrefix => self.text_call(call, function, arguments, focus),
            Data | Head | Tail | Reverse | Unordered | Subsequence | InsertBefore | Remove | IndexOf
            | DistinctValues | ZeroOrOne | OneOrMore | ExactlyOne => {
                self.sequence_call(function, arguments, focus)
            }
            Error => Err(self.work().fail("it calls error()")),
            _ => self.time_call(function, arguments, focus).map(Sequence::from),
        }
    }

    /// A literal keeps the type and the digits that it was written with.
    fn plain_number(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<Atomic<'a>>> {
        match (expr.node(), expr.kind()) {
            (Node::Integer(bytes), _) => return Ok(Some(Atomic::integer(u64::from_ne_bytes(bytes)))),
            (Node::Double(_), Kind::Number(number)) => return Ok(Some(Atomic::Double(number))),
            (Node::LongNumber(text), _)
                if let Ok(exact) = Atomic::plain(expr.program.string(text)).cast(Target::Decimal) =>
            {
                return self.work().spend(4 * OPERATION).map(|()| Some(exact));
            }
            (_, Kind::Negate(operand)) if matches!(operand.kind(), Kind::Number(_)) => {
                return self
                    .plain_number(operand, focus)?
                    .map(|number| self.or_fail(Self::negated(number)))
                    .transpose();
            }
            _ => {}
        }
        let number = self.number(expr, focus)?;
        self.work().spend(OPERATION + expr.nodes().len())?;
        if number.is_nan() && self.lacks_operand(expr, focus)? {
            return Ok(None);
        }
        Ok(Some(is_exact(expr).then(|| Atomic::written(number)).flatten().unwrap_or(Atomic::Number(number))))
    }

    /// Whether arithmetic reads a node that is absent, and so gives nothing in XPath 2.0.
    fn lacks_operand(&self, expr: Expr<'a>, focus: Focus) -> Result<bool> {
        use super::TryAny;
        match expr.kind() {
            _ if expr.value_type() == Type::Nodes => self.boolean(expr, focus).map(|exists| !exists),
            Kind::Negate(operand) => self.lacks_operand(operand, focus),
            Kind::Arithmetic(first, terms) => [first]
                .into_iter()
                .chain(terms.map(|(_, term)| term))
                .try_any(|it| self.lacks_operand(it, focus)),
            Kind::Call(Function::Round | Function::Floor | Function::Ceiling, mut arguments) => {
                self.lacks_operand(arguments.argument(), focus)
            }
            _ => Ok(false),
        }
    }

    fn or_fail<T>(&self, result: atomic::Result<T>) -> Result<T> {
        self.work().spend(OPERATION)?;
        result.map_err(|cause| self.work().fail(cause))
    }

    fn collect(&self, values: impl IntoIterator<Item = Value<'a>>) -> Result<Sequence<'a>> {
        let mut all = Vec::new();
        self.extend(&mut all, values).map(|()| all.into())
    }

    fn extend(&self, all: &mut Vec<Value<'a>>, values: impl IntoIterator<Item = Value<'a>>) -> Result<()> {
        values
            .into_iter()
            .try_for_each(|value| self.work().spend(STORE + value.owned_bytes()).map(|()| all.push(value)))
    }

    fn sequence_of_nodes(&self, items: &[Item]) -> Result<Sequence<'a>> {
        match items {
            [] | [_] => Ok(Sequence::AtMostOne(items.first().copied().map(Value::Node))),
            _ => self.collect(items.iter().copied().map(Value::Node)),
        }
    }

    pub(crate) fn atomic(&self, value: &Value<'a>) -> Result<Atomic<'a>> {
        let atomic = match value {
            &Value::Node(item) => Atomic::Plain(self.string_value(item)?),
            Value::Atomic(atomic) => atomic.clone(),
        };
        let bytes = if let Atomic::Plain(text) | Atomic::String(text) = &atomic { text.len() } else { 0 };
        self.work().spend(1 + bytes / 4).map(|()| atomic)
    }

    pub(super) fn atomized(&self, expr: Expr<'a>, focus: Focus) -> Result<Vec<Atomic<'a>>> {
        let stored = |value| {
            let atomic = self.atomic(value)?;
            let bytes = if let Atomic::Plain(Cow::Owned(text)) = &atomic { text.len() } else { 0 };
            self.work().spend(STORE + bytes).map(|()| atomic)
        };
        self.items(expr, focus)?.iter().map(stored).collect()
    }

    /// The only item, if there is any.
    fn optional(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<Value<'a>>> {
        match &*self.items(expr, focus)? {
            all @ [_, _, ..] => Err(self.too_many(expr, all.len())),
            all => Ok(all.first().cloned()),
        }
    }

    #[cold]
    fn too_many(&self, expr: Expr<'a>, count: usize) -> crate::Stop {
        match self.work().spend(OPERATION * expr.nodes().len()) {
            Ok(()) => self.work().fail(format_args!(
                "{:.120} gives {count} items where there may be only one",
                expr.to_string()
            )),
            Err(stop) => stop,
        }
    }

    fn single(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<Atomic<'a>>> {
        self.optional(expr, focus)?.map(|value| self.atomic(&value)).transpose()
    }

    /// The same for XPath 1.0's operators and functions, which take the first of several nodes.
    fn first_atomic(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<Atomic<'a>>> {
        match &*self.items(expr, focus)? {
            all @ [Value::Atomic(_), _, ..] => Err(self.too_many(expr, all.len())),
            all => all.first().map(|value| self.atomic(value)).transpose(),
        }
    }

    fn truth(&self, items: &[Value<'a>], expr: Expr<'a>) -> Result<bool> {
        match items {
            [] => Ok(false),
            [Value::Node(_), ..] => Ok(true),
            [Value::Atomic(value)] => value.is_true().map_err(|cause| self.work().fail(cause)),
            _ => Err(self.too_many(expr, items.len())),
        }
    }

    #[inline(never)]
    pub(super) fn typed_boolean(&self, expr: Expr<'a>, focus: Focus) -> Result<bool> {
        self.truth(&self.items(expr, focus)?, expr)
    }

    #[inline(never)]
    pub(super) fn typed_predicate(&self, expr: Expr<'a>, focus: Focus) -> Result<bool> {
        match &*self.items(expr, focus)? {
            [Value::Atomic(value)] if let Some(position) = value.double() => {
                Ok(position == f64::from(focus.position))
            }
            items => self.truth(items, expr),
        }
    }

    #[inline(never)]
    pub(super) fn typed_number(&self, expr: Expr<'a>, focus: Focus) -> Result<f64> {
        self.work().spend(OPERATION)?;
        Ok(self.first_atomic(expr, focus)?.map_or(f64::NAN, |value| value.number(self.strict)))
    }

    #[inline(never)]
    pub(super) fn typed_string(&self, expr: Expr<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        self.work().spend(2 * OPERATION)?;
        Ok(self.first_atomic(expr, focus)?.map(Atomic::into_text).unwrap_or_default())
    }

    #[inline(never)]
    pub(super) fn typed_nodes(&self, expr: Expr<'a>, focus: Focus) -> Result<Vec<Item>> {
        self.node_set(&self.items(expr, focus)?)
    }

    fn node_set(&self, values: &[Value<'a>]) -> Result<Vec<Item>> {
        let mut set = Collector::new(self);
        for value in values {
            match value {
                &Value::Node(item) => set.push(item)?,
                Value::Atomic(value) => {
                    return Err(self.work().fail(format_args!("{} is no node", value.described())));
                }
            };
        }
        set.finish()
    }

    /// `=`, `<` and the like, which are true if they are true of any two items.
    #[inline(never)]
    pub(super) fn compare_sequences(
        &self,
        how: Comparison,
        left: Expr<'a>,
        right: Expr<'a>,
        focus: Focus,
    ) -> Result<bool> {
        let left = self.atomized(left, focus)?;
        let right = self.atomized(right, focus)?;
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        self.any_despite_failures(pairs, |(a, b)| {
            let bytes = |value: &Atomic| {
                if let Atomic::Plain(text) | Atomic::String(text) = value { text.len() } else { 0 }
            };
            self.work().spend((bytes(a) + bytes(b)) / 4)?;
            self.or_fail(a.compare_generally(how, b, self.strict))
        })
    }
}
