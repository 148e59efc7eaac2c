//! Evaluates a compiled filter on one document.
//!
//! XPath 1.0's types are known from the parser, so it needs no boxed value: an expression is asked for its boolean,
//! number, string or nodes, and does no more than that answer needs. All else is evaluated as `typed` sequences.

mod axis;
mod calls;
mod compare;
mod ids;
mod item;
mod lists;
mod sets;
mod stream;
mod strings;
mod typed;

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

pub(crate) use self::{item::Item, typed::Value};
use self::{item::Navigator, stream::TryAny};
use crate::{
    Context, Document, Stop, Undecided,
    pattern::Caches,
    scalar::{self, number_text},
    syntax::{Branch, Expr, Kind, Operator, Type},
    work::Work,
};

type Result<T> = std::result::Result<T, Stop>;

/// XPath's context: a node, and its place among the nodes being filtered.
#[derive(Clone, Copy)]
pub(crate) struct Focus {
    item: Item,
    position: u32,
    size: u32,
}

impl Focus {
    pub(crate) const ROOT: Self = Self::on(Item::ROOT);

    pub(crate) const fn on(item: Item) -> Self {
        Self { item, position: 1, size: 1 }
    }
}

/// Results by the index of their expression.
type Table<T> = RefCell<BTreeMap<u32, T>>;

/// What is worked out once in an evaluation. It keeps `//a[. = //b]` and its like from taking quadratic time.
#[derive(Default)]
struct Memo<'a> {
    booleans: Table<bool>,
    numbers: Table<f64>,
    strings: Table<Cow<'a, str>>,
    nodes: Table<Rc<Vec<Item>>>,
    values: Table<Rc<compare::Values<'a>>>,
    items: Table<typed::Sequence<'a>>,
    /// By slot.
    variables: RefCell<Vec<typed::Sequence<'a>>>,
    lists: Table<Rc<lists::List<'a>>>,
    patterns: RefCell<Caches>,
    ids: OnceCell<HashMap<&'a str, Item>>,
}

pub(crate) struct Evaluator<'a> {
    /// The mode of the branch being evaluated.
    pub(crate) strict: bool,
    pub(crate) navigator: Navigator<'a>,
    published_ms: i64,
    now_ms: i64,
    open_steps: Cell<u32>,
    memo: OnceCell<Box<Memo<'a>>>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(document: &'a Document, context: &Context) -> Self {
        Self {
            strict: false,
            navigator: Navigator { tree: document.tree(), work: Work::new(context.work_max) },
            published_ms: context.published_ms,
            now_ms: context.now_ms,
            open_steps: Cell::new(0),
            memo: OnceCell::new(),
        }
    }

    pub(crate) fn work(&self) -> &Work {
        &self.navigator.work
    }

    pub(crate) fn explained<T>(&self, result: Result<T>) -> std::result::Result<T, Undecided> {
        result.map_err(|stop| self.work().cause(stop))
    }

    /// Whether a test is true of any of some things. One that fails counts only if none is, so no match is lost to it.
    #[inline]
    fn any_despite_failures<T>(
        &self,
        all: impl Iterator<Item = T>,
        mut test: impl FnMut(T) -> Result<bool>,
    ) -> Result<bool> {
        let mut failure = None;
        for one in all {
            match test(one) {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(stop) => failure = Some(self.defer_failure(stop)?),
            }
        }
        failure.map_or(Ok(false), |failure| Err(self.work().fail(failure)))
    }

    #[cold]
    fn defer_failure(&self, stop: Stop) -> Result<String> {
        let Undecided::Failed(failure) = self.work().cause(stop) else { return Err(stop) };
        self.work().spend(256).map(|()| failure)
    }

    /// Whether the document meets a branch's keyword query, if it has one.
    pub(crate) fn has_words(&self, branch: Branch, document: &Document) -> Result<bool> {
        let context = Context { published_ms: self.published_ms, now_ms: self.now_ms, work_max: 0 };
        branch.words.map_or(Ok(true), |query| query.matches_within(document, &context, self.work()))
    }

    /// `boolean(expr)`
    pub(crate) fn boolean(&self, expr: Expr<'a>, focus: Focus) -> Result<bool> {
        match expr.value_type() {
            Type::Nodes => self.any(expr, focus, &mut |_| Ok(true)),
            Type::Number => self.number(expr, focus).map(|number| number != 0.0 && !number.is_nan()),
            Type::String => self.string(expr, focus).map(|text| !text.is_empty()),
            Type::Items => self.typed_boolean(expr, focus),
            Type::Boolean => self.remember(
                |memo| &memo.booleans,
                expr,
                || match expr.kind() {
                    Kind::Compare(how, left, right) => self.compare(how, left, right, focus),
                    Kind::And(operands) => self.every(operands, focus),
                    Kind::Or(operands) => self.or(expr, operands, focus),
                    Kind::Call(function, arguments) => self.boolean_call(expr, function, arguments, focus),
                    _ => self.typed_boolean(expr, focus),
                },
            ),
        }
    }

    #[inline]
    fn every(&self, exprs: impl Iterator<Item = Expr<'a>>, focus: Focus) -> Result<bool> {
        Ok(!self.any_despite_failures(exprs, |expr| Ok(!self.boolean(expr, focus)?))?)
    }

    /// `number(expr)`
    pub(crate) fn number(&self, expr: Expr<'a>, focus: Focus) -> Result<f64> {
        match expr.value_type() {
            Type::Nodes | Type::String => self.read_number(&self.string(expr, focus)?),
            Type::Boolean => self.boolean(expr, focus).map(f64::from),
            Type::Items => self.typed_number(expr, focus),
            Type::Number => self.remember(
                |memo| &memo.numbers,
                expr,
                || match expr.kind() {
                    Kind::Number(number) => Ok(number),
                    Kind::Negate(operand) => Ok(-self.number(operand, focus)?),
                    Kind::Arithmetic(first, mut terms) => terms
                        .try_fold(self.number(first, focus)?, |left, (operator, right)| {
                            self.apply(operator, left, self.number(right, focus)?)
                        }),
                    Kind::Call(function, arguments) => self.number_call(function, arguments, focus),
                    _ => self.typed_number(expr, focus),
                },
            ),
        }
    }

    fn apply(&self, operator: Operator, left: f64, right: f64) -> Result<f64> {
        if operator == Operator::Modulo {
            self.work().spend(8)?;
        }
        Ok(operator.apply(left, right))
    }

    /// `string(expr)`
    pub(crate) fn string(&self, expr: Expr<'a>, focus: Focus) -> Result<Cow<'a, str>> {
        let evaluate = || match (expr.value_type(), expr.kind()) {
            (_, Kind::Literal(text)) => Ok(text.into()),
            (Type::String, Kind::Call(function, arguments)) => {
                self.string_call(expr, function, arguments, focus)
            }
            (Type::String | Type::Items, _) => self.typed_string(expr, focus),
            (Type::Number, _) => self.work().spend(32).and(self.number(expr, focus).map(number_text)),
            (Type::Boolean, _) => Ok(if self.boolean(expr, focus)? { "true" } else { "false" }.into()),
            _ => self.first(expr, focus)?.map_or(Ok("".into()), |item| self.string_value(item)),
        };
        let text = self.remember(
            |memo| &memo.strings,
            expr,
            || match evaluate()? {
                // It is kept, and the limit on work bounds memory too.
                Cow::Owned(text) if expr.is_invariant() => {
                    self.work().spend(text.len()).map(|()| text.into())
                }
                text => Ok(text),
            },
        )?;
        // This pays for one quick pass by the caller, such as a comparison or a copy.
        self.work().spend(text.len() / 8).map(|()| text)
    }

    /// The caller pays for reading the result.
    pub(crate) fn string_value(&self, item: Item) -> Result<Cow<'a, str>> {
        let mut value = Cow::Borrowed("");
        self.navigator.pieces(item, |piece| {
            let before = if let Cow::Borrowed(uncopied) = value { uncopied.len() } else { 0 };
            if !value.is_empty() {
                self.work().spend((before + piece.len()) / 8)?;
            }
            value += piece;
            Ok(false)
        })?;
        Ok(value)
    }

    fn read_number(&self, text: &str) -> Result<f64> {
        self.work().spend(3 + text.len() / 4).map(|()| scalar::number(text, self.strict))
    }

    fn memo(&self) -> &Memo<'a> {
        self.memo.get_or_init(Box::default)
    }

    /// Computes the value of `expr`, only once if it is invariant.
    #[inline]
    fn remember<T: Clone>(
        &self,
        table: for<'m> fn(&'m Memo<'a>) -> &'m Table<T>,
        expr: Expr,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.work().spend(1)?;
        if expr.is_invariant() { once(table(self.memo()), expr, compute) } else { compute() }
    }
}

#[inline(never)]
fn once<T: Clone>(table: &Table<T>, expr: Expr, compute: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some(known) = table.borrow().get(&expr.index) {
        return Ok(known.clone());
    }
    let value = compute()?;
    table.borrow_mut().insert(expr.index, value.clone());
    Ok(value)
}
