//! Says why a filter does not match a document.

use std::fmt::{self, Display};

use crate::eval::{Evaluator, Focus, Item};
use crate::syntax::{Construct, Expr, Function, Kind, Namespace, NodeTest, Path, Start, Step, Type};
use crate::{Context, Document, Filter, Stop, Undecided};

/// How many alternatives, or values, are shown of a longer list.
const SHOWN_MAX: usize = 5;

type Result<T> = std::result::Result<T, Stop>;

/// Whether a filter matches a document, and if not, why. It displays as a few lines of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    /// Whether the filter matches.
    pub matches: bool,
    /// If it does not: lines that lead to the first step that selects nothing, each indented under its cause.
    pub reasons: Vec<String>,
}

impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.matches { "The document matches." } else { "The document does not match:" })?;
        self.reasons.iter().try_for_each(|reason| write!(f, "\n  {reason}"))
    }
}

/// Evaluates `filter` and, if it does not match, finds the first step that selects nothing.
pub fn explain(
    filter: &Filter,
    document: &Document,
    context: &Context,
) -> std::result::Result<Explanation, Undecided> {
    if filter.matches(document, context)? {
        return Ok(Explanation { matches: true, reasons: Vec::new() });
    }
    let mut tracer = Tracer { evaluator: Evaluator::new(document, context), lines: Vec::new() };
    let traced = tracer.alternatives(filter.branches(), 0, |tracer, branch| {
        tracer.evaluator.strict = branch.strict;
        if !tracer.evaluator.has_words(branch, document)? {
            tracer.say(0, "its words do not meet the keyword query");
            return Ok(());
        }
        tracer.why(branch.expr, &[Item::ROOT], 0)
    });
    match tracer.evaluator.explained(traced) {
        Ok(()) => {}
        Err(Undecided::Overrun) => {
            tracer.say(0, "finding the rest of the cause takes more work than the limit allows")
        }
        Err(failure) => tracer.say(0, failure),
    }
    Ok(Explanation { matches: false, reasons: tracer.lines })
}

struct Tracer<'a> {
    evaluator: Evaluator<'a>,
    lines: Vec<String>,
}

impl<'a> Tracer<'a> {
    /// Explains `expr`, which is false of each of `items` and does not depend on position.
    fn why(&mut self, expr: Expr<'a>, items: &[Item], level: usize) -> Result<()> {
        match expr.kind() {
            Kind::Or(terms) | Kind::Union(terms) => {
                self.alternatives(terms, level, |tracer, term| tracer.why(term, items, level))
            }
            Kind::And(terms) => self.first_failure(terms, items, level),
            Kind::Path(path) => self.follow(&path, items, level).map(drop),
            Kind::Call(Function::Boolean | Function::Exists, mut arguments) => {
                self.why(arguments.argument(), items, level)
            }
            kind => {
                self.say(level, format_args!("{} is false", code(expr)));
                match kind {
                    Kind::Compare(_, left, right) => {
                        [left, right].into_iter().try_for_each(|side| self.show(side, items, level + 1))
                    }
                    Kind::Construct(Construct::CompareValues(_), mut sides) => {
                        sides.try_for_each(|side| self.show(side, items, level + 1))
                    }
                    Kind::Call(_, arguments) => {
                        arguments.take(1).try_for_each(|first| self.show(first, items, level + 1))
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    fn alternatives<T>(
        &mut self,
        mut all: impl Iterator<Item = T>,
        level: usize,
        mut each: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        all.by_ref().take(SHOWN_MAX).try_for_each(|alternative| each(self, alternative))?;
        if let more @ 1.. = all.count() {
            self.say(level, format_args!("and no match from {}", counted(more, "more alternative")));
        }
        Ok(())
    }

    /// Explains the first of `conditions` that leaves none of `items`.
    fn first_failure(
        &mut self,
        conditions: impl Iterator<Item = Expr<'a>>,
        items: &[Item],
        level: usize,
    ) -> Result<()> {
        let mut items = items.to_vec();
        for (index, condition) in conditions.enumerate() {
            let mut passed = Vec::new();
            for &item in &items {
                passed.extend(self.evaluator.boolean(condition, Focus::on(item))?.then_some(item));
            }
            if passed.is_empty() {
                if index > 0 && items != [Item::ROOT] {
                    self.say(
                        level,
                        format_args!(
                            "with {} left by the conditions before it:",
                            counted(items.len(), "node")
                        ),
                    );
                }
                return self.why(condition, &items, level);
            }
            items = passed;
        }
        Ok(())
    }

    /// Says what an operand of a false test comes to.
    fn show(&mut self, operand: Expr<'a>, items: &[Item], level: usize) -> Result<()> {
        let (values, total) = match operand.kind() {
            Kind::Literal(_) | Kind::Number(_) | Kind::Negate(_) => return Ok(()),
            Kind::Path(path) => {
                let found = self.follow(&path, items, level)?;
                let values = found.iter().take(SHOWN_MAX).map(|&item| self.evaluator.string_value(item));
                (values.collect::<Result<Vec<_>>>()?, found.len())
            }
            _ if operand.value_type() == Type::Items => {
                let mut values = Vec::new();
                for &item in items {
                    values.extend_from_slice(&self.evaluator.items(operand, Focus::on(item))?);
                }
                let texts =
                    values.iter().take(SHOWN_MAX).map(|value| Ok(self.evaluator.atomic(value)?.into_text()));
                (texts.collect::<Result<_>>()?, values.len())
            }
            _ => {
                let values =
                    items.iter().take(SHOWN_MAX).map(|&item| self.evaluator.string(operand, Focus::on(item)));
                (values.collect::<Result<_>>()?, items.len())
            }
        };
        let is_text = matches!(operand.value_type(), Type::Nodes | Type::String);
        let mut shown: Vec<_> = values
            .iter()
            .map(|value| if is_text { format!("{:?}", short(value)) } else { short(value) })
            .collect();
        if total > SHOWN_MAX {
            shown.push(format!("and {} more", total - SHOWN_MAX));
        }
        if total > 0 {
            self.say(level, format_args!("{} is {}", code(operand), shown.join(", ")));
        }
        Ok(())
    }

    /// The nodes of `path` from any of `items`. If there are none, it says where they ran out.
    fn follow(&mut self, path: &Path<'a>, items: &[Item], level: usize) -> Result<Vec<Item>> {
        let up_to = |count| code(fmt::from_fn(move |f| path.fmt_steps(f, count)));
        let mut current = Vec::new();
        for &item in items {
            current.extend(self.evaluator.start(&path.start, Focus::on(item))?);
        }
        current.sort_unstable();
        current.dedup();
        if let (Start::Expr(..), []) = (&path.start, &current[..]) {
            self.say(level, format_args!("{} selects nothing", up_to(0)));
            return Ok(current);
        }
        for (index, step) in path.steps.clone().enumerate() {
            let next = self.evaluator.step(&current, &step)?;
            if next.is_empty() {
                self.say(level, format_args!("{} selects nothing", up_to(index + 1)));
                self.why_empty(&step, &current, level + 1)?;
                return Ok(next);
            }
            current = next;
        }
        Ok(current)
    }

    fn why_empty(&mut self, step: &Step<'a>, from: &[Item], level: usize) -> Result<()> {
        let mut bare = Step { positional: None, ..step.clone() };
        bare.predicates.by_ref().for_each(drop);
        let candidates = self.evaluator.step(from, &bare)?;
        if !candidates.is_empty() {
            let found = counted(candidates.len(), "node");
            self.say(level, format_args!("{} finds {found}, and the predicates keep none", code(step.test)));
            let plain = step.positional.map_or(usize::MAX, usize::from);
            return self.first_failure(step.predicates.clone().take(plain), &candidates, level);
        }
        if let NodeTest::Name { local: local @ Some(name), .. } = step.test {
            bare.test = NodeTest::Name { local, namespace: Namespace::Any };
            if let Some(&namesake) = self.evaluator.step(from, &bare)?.first() {
                let place = match self.evaluator.navigator.namespace_uri(namesake)? {
                    "" => "no namespace".into(),
                    uri => format!("the namespace {:?}", short(uri)),
                };
                self.say(level, format_args!("there is {}, but in {place}", code(name)));
            }
        }
        Ok(())
    }

    fn say(&mut self, level: usize, line: impl Display) {
        self.lines.push(format!("{}{line}", "  ".repeat(level)));
    }
}

fn code(part: impl Display) -> String {
    format!("`{}`", short(&part.to_string()).replace(char::is_control, " "))
}

/// `text` without its middle, if it is long.
fn short(text: &str) -> String {
    const END: usize = 60;
    if text.len() <= 2 * END + "...".len() {
        return text.into();
    }
    format!(
        "{}...{}",
        &text[..text.floor_char_boundary(END)],
        &text[text.ceil_char_boundary(text.len() - END)..]
    )
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
