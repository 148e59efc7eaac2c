//! Finds where XPath 1.0 does something that a filter's author is unlikely to have meant.

use crate::{
    Context, Document, Filter,
    display::{Operand, PATH, PRIMARY},
    eval::{Evaluator, Focus, Item},
    syntax::{Axis, Construct, Expr, Function, Kind, NodeTest, Start, Step, Type},
};

const NOTES_MAX: usize = 5;

/// Sentences on each such place, with the filter that was probably meant. Given a document, they are only about the
/// places where it has several nodes.
pub fn advice(filter: &Filter, document: Option<&Document>, context: &Context) -> Vec<String> {
    let mut adviser = Adviser {
        evaluator: document.map(|it| Evaluator::new(it, context)),
        whole: String::new(),
        notes: Vec::new(),
    };
    for branch in filter.branches() {
        adviser.evaluator.iter_mut().for_each(|evaluator| evaluator.strict = branch.strict);
        adviser.whole = branch.expr.to_string();
        adviser.visit(branch.expr, &[Item::ROOT]);
    }
    adviser.notes
}

struct Adviser<'a> {
    evaluator: Option<Evaluator<'a>>,
    whole: String,
    notes: Vec<String>,
}

/// Whether a function reads only the first node of its first argument.
fn takes_first(function: Function) -> bool {
    use Function::*;
    matches!(
        function,
        Contains
            | StartsWith
            | EndsWith
            | Matches
            | String
            | NormalizeSpace
            | LowerCase
            | UpperCase
            | StringLength
            | Substring
            | SubstringBefore
            | SubstringAfter
            | Translate
            | Replace
            | Number
            | Seconds
            | Timediff
            | Band
    )
}

/// The node-set of which an expression reads only the first.
fn narrowed(expr: Expr) -> Option<Expr> {
    let Kind::Call(function, mut arguments) = expr.kind() else { return None };
    let first = arguments.next().filter(|_| takes_first(function))?;
    if first.value_type() == Type::Nodes {
        Some(first).filter(|&nodes| may_be_several(nodes))
    } else {
        narrowed(first)
    }
}

fn may_be_several(nodes: Expr) -> bool {
    let is_picked = |predicate: Expr| predicate.value_type() == Type::Number;
    let Kind::Path(mut path) = nodes.kind() else { return matches!(nodes.kind(), Kind::Union(_)) };
    let starts_several = match path.start {
        Start::Expr(inner, mut predicates) => may_be_several(inner) && !predicates.any(is_picked),
        // A document has one root element.
        Start::Root => path.steps.next().is_some_and(|first| first.axis != Axis::Child),
        Start::Context => false,
    };
    starts_several
        || path.steps.any(|mut step| match (step.axis, step.test) {
            (Axis::SelfNode | Axis::Parent, _) | (Axis::Attribute, NodeTest::Name { local: Some(_), .. }) => {
                false
            }
            _ => !step.predicates.any(is_picked),
        })
}

/// An expression, with another text in the place of its [`narrowed`] nodes.
fn rewritten(expr: Expr, nodes: &str) -> String {
    let Kind::Call(function, mut arguments) = expr.kind() else { return nodes.into() };
    let first = rewritten(arguments.argument(), nodes);
    format!("{}({first}{})", function.name(), String::from_iter(arguments.map(|it| format!(", {it}"))))
}

fn is_constant(expr: Expr) -> bool {
    match expr.kind() {
        Kind::Negate(operand) => is_constant(operand),
        Kind::Call(function, mut arguments) => {
            !arguments.is_empty() && function != Function::Lang && arguments.all(is_constant)
        }
        kind => matches!(kind, Kind::Literal(_) | Kind::Number(_)),
    }
}

/// Whether all but its [`narrowed`] nodes is constant.
fn is_otherwise_constant(expr: Expr) -> bool {
    let Kind::Call(_, mut arguments) = expr.kind() else { return true };
    is_otherwise_constant(arguments.argument()) && arguments.all(is_constant)
}

impl<'a> Adviser<'a> {
    /// `items` are those at which it is evaluated, if there is a document.
    fn visit(&mut self, expr: Expr<'a>, items: &[Item]) {
        match expr.kind() {
            _ if self.notes.len() == NOTES_MAX => {}
            Kind::Or(terms) | Kind::And(terms) | Kind::Union(terms) => {
                terms.for_each(|term| self.visit(term, items))
            }
            Kind::Call(
                Function::Not | Function::Boolean | Function::Exists | Function::Empty | Function::Count,
                arguments,
            ) => {
                arguments.for_each(|argument| self.visit(argument, items));
            }
            Kind::Call(..) if expr.value_type() == Type::Boolean => self.check(expr, expr, None, items),
            Kind::Compare(how, left, right) => {
                for (side, how, other) in [(left, how, right), (right, how.flipped(), left)] {
                    self.check(expr, side, Some((how.as_str(), other)), items);
                    if let (Type::Nodes, Kind::Call(truth @ (Function::True | Function::False), _)) =
                        (side.value_type(), other.kind())
                    {
                        let meant = format!(
                            "{} {} xs:boolean('{}')",
                            Operand(side, PATH),
                            how.as_str(),
                            truth.name()
                        );
                        self.note(
                            expr,
                            format!("asks only whether `{side}` exists, whatever its text"),
                            &meant,
                        );
                    }
                    self.visit(side, items);
                }
            }
            Kind::Construct(Construct::CompareValues(how), mut sides) => {
                self.check(expr, sides.argument(), Some((how.word(), sides.argument())), items);
            }
            Kind::Path(path) if !matches!(path.start, Start::Expr(..)) => {
                let mut reached =
                    if let Start::Root = path.start { vec![Item::ROOT] } else { items.to_vec() };
                for step in path.steps {
                    let mut bare = Step { positional: None, ..step.clone() };
                    bare.predicates.by_ref().for_each(drop);
                    reached = self
                        .evaluator
                        .as_ref()
                        .and_then(|it| it.step(&reached, &bare).ok())
                        .unwrap_or_default();
                    step.predicates.for_each(|predicate| self.visit(predicate, &reached));
                }
            }
            _ => {}
        }
    }

    /// `side` is a whole test, or is compared with something.
    fn check(&mut self, test: Expr<'a>, side: Expr<'a>, compared: Option<(&str, Expr<'a>)>, items: &[Item]) {
        let Some(nodes) = narrowed(side) else { return };
        let count = |evaluator: &Evaluator<'a>, item| {
            evaluator.nodes(nodes, Focus::on(item)).map_or(0, |found| found.len())
        };
        let most = self
            .evaluator
            .as_ref()
            .map(|evaluator| items.iter().map(|&item| count(evaluator, item)).max().unwrap_or(0));
        let fault = match most {
            None => format!("looks only at the first `{nodes}`, if there are several"),
            Some(count @ 2..) => format!("looks only at the first `{nodes}`, of {count} in this document"),
            Some(_) => return,
        };
        let rest = compared.map(|(how, other)| format!(" {how} {}", Operand(other, 4))).unwrap_or_default();
        let meant = if is_otherwise_constant(side) && compared.is_none_or(|(_, other)| is_constant(other)) {
            let binding = if let Kind::Path(_) = nodes.kind() { PATH } else { PRIMARY };
            format!("{}[{}{rest}]", Operand(nodes, binding), rewritten(side, "."))
        } else {
            format!("(some $each in {nodes} satisfies {}{rest})", rewritten(side, "$each"))
        };
        self.note(test, fault, &meant);
    }

    fn note(&mut self, test: Expr, fault: String, meant: &str) {
        let test = test.to_string();
        self.notes
            .push(format!("`{test}` {fault}. You probably mean:\n  {}", self.whole.replace(&test, meant)));
    }
}
