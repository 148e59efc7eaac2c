//! Operators, from the loosest to the tightest. Those of XPath 1.0 keep their order among themselves.

use super::{Mark, Parser, Result, Uses};
use crate::program::{Node, Operation};
use crate::syntax::{Comparison, Construct, Function, Operator, Order, Type, number};

/// `a = (1, 2)` is written out as `a = 1 or a = 2` while the filter has fewer nodes than this.
const WRITTEN_OUT_NODES_MAX: usize = 1 << 18;
const WRITTEN_OUT_SUBJECT_NODES_MAX: usize = 64;

impl Parser<'_> {
    pub(super) fn or(&mut self) -> Result<Uses> {
        let and = |parser: &mut Self| parser.list(Operation::And, "and", |it| it.comparison(true));
        self.list(Operation::Or, "or", and)
    }

    fn list(
        &mut self,
        operation: Operation,
        separator: &str,
        operand: fn(&mut Self) -> Result<Uses>,
    ) -> Result<Uses> {
        let first = self.mark();
        let mut uses = operand(self)?;
        if self.lexer.text() == separator {
            while self.eat(separator)? {
                uses |= operand(self)?;
            }
            let value_type =
                if let Operation::Call(function) = operation { function.returns() } else { Type::Boolean };
            self.wrap(first, operation, value_type, uses);
        }
        Ok(uses)
    }

    /// `=`, `!=` and the comparisons of values and nodes if `equality`, or else the four orderings, which bind tighter.
    fn comparison(&mut self, equality: bool) -> Result<Uses> {
        let operand = |parser: &mut Self| match equality {
            true => parser.comparison(false),
            false => parser.list(Operation::Call(Function::Concat), "||", Self::range),
        };
        let outer = self.begin_chain();
        let left = self.mark();
        let mut uses = operand(self)?;
        let mut chained = false;
        while let Some(operation) = self.comparator(equality) {
            if std::mem::replace(&mut chained, true) {
                self.lengthen_chain()?;
            }
            self.lexer.advance()?;
            let right = self.mark();
            uses |= operand(self)?;
            self.finish_comparison(operation, left, right, uses)?;
        }
        self.end_chain(outer);
        Ok(uses)
    }

    fn comparator(&self, equality: bool) -> Option<Operation> {
        let text = Some(self.lexer.text()).filter(|text| text.len() <= 2)?;
        match Comparison::spelled(text) {
            Some(how) => (how.is_equality() == equality).then_some(Operation::Compare(how)),
            None if equality => Comparison::of_word(text)
                .map(Construct::CompareValues)
                .or_else(|| Order::spelled(text).map(Construct::CompareNodes))
                .map(Operation::Construct),
            None => None,
        }
    }

    fn finish_comparison(&mut self, operation: Operation, left: Mark, right: Mark, uses: Uses) -> Result<()> {
        let Operation::Compare(how) = operation else {
            self.wrap(left, operation, Type::Items, uses);
            return Ok(());
        };
        if !how.is_equality() && !self.expression.strict {
            self.require_orderable(left, how, right)?;
            self.require_orderable(right, how, left)?;
        }
        if how != Comparison::Equal || !self.write_out(left, right, uses) {
            self.wrap(left, operation, Type::Boolean, uses);
        }
        Ok(())
    }

    /// Turns equality with a sequence of constants into an `or`, which indexes and the evaluator know well.
    fn write_out(&mut self, left: Mark, right: Mark, uses: Uses) -> bool {
        let is_list = |at: Mark| {
            let sequence = Operation::Construct(Construct::Sequence);
            let Node::Parent { operation, size: size @ 3.., .. } = self.out.nodes[at.node] else {
                return false;
            };
            let is_constant =
                |node: &Node| matches!(node, Node::Literal(_) | Node::Integer(_) | Node::Number(_));
            operation == sequence
                && self.out.nodes[at.node + 1..at.node + size as usize].iter().all(is_constant)
        };
        let (subject, list) = if is_list(right) { (left, right) } else { (right, left) };
        if !is_list(list) || matches!(self.type_at(subject), Type::Items | Type::Boolean) {
            return false;
        }
        let [subject, list] = [subject, list]
            .map(|at| self.out.nodes[at.node..][..self.out.nodes[at.node].size() as usize].to_vec());
        // A subject that has such an `or` in it would double at every level of nesting.
        if subject.len() > WRITTEN_OUT_SUBJECT_NODES_MAX
            || self.out.nodes.len() + (subject.len() + 2) * list.len() > WRITTEN_OUT_NODES_MAX
        {
            return false;
        }
        self.out.nodes.truncate(left.node);
        for &constant in &list[1..] {
            let term = self.mark();
            self.out.nodes.extend(subject.iter().chain([&constant]));
            self.wrap(term, Operation::Compare(Comparison::Equal), Type::Boolean, uses);
        }
        self.wrap(left, Operation::Or, Type::Boolean, uses);
        true
    }

    fn require_orderable(&self, operand: Mark, how: Comparison, other: Mark) -> Result<()> {
        match self.literal(operand) {
            Some(text) if number(text, false).is_nan() && self.type_at(other) != Type::Items => Err(self.error(
                operand.byte,
                format_args!(
                    "{0} compares numbers, and this string is not one; for times, write seconds(a) {0} seconds(b), and for text, a {1} b",
                    how.as_str(),
                    how.word()
                ),
            )),
            _ => Ok(()),
        }
    }

    fn range(&mut self) -> Result<Uses> {
        let start = self.mark();
        let mut uses = self.arithmetic(true)?;
        if self.eat("to")? {
            uses |= self.arithmetic(true)?;
            self.construct(start, Construct::Range, Type::Items, uses);
        }
        Ok(uses)
    }

    /// `+` and `-` if `additive`, or else `*`, `div`, `idiv` and `mod`.
    fn arithmetic(&mut self, additive: bool) -> Result<Uses> {
        let operand =
            |parser: &mut Self| if additive { parser.arithmetic(false) } else { parser.conversions() };
        let belongs =
            |operator: &Operator| matches!(operator, Operator::Add | Operator::Subtract) == additive;
        let first = self.mark();
        let mut uses = operand(self)?;
        let mut is_typed = self.type_at(first) == Type::Items;
        let first_end = self.out.nodes.len();
        while let Some(operator) = Operator::spelled(self.lexer.text()).filter(belongs) {
            self.lexer.advance()?;
            self.out.nodes.push(Node::Operator(operator));
            let next = self.mark();
            uses |= operand(self)?;
            is_typed |= operator == Operator::Quotient || self.type_at(next) == Type::Items;
        }
        if self.out.nodes.len() > first_end {
            self.wrap(first, Operation::Arithmetic, if is_typed { Type::Items } else { Type::Number }, uses);
        }
        Ok(uses)
    }

    /// Signs before an operand, and `=>`, `cast as` and `castable as` after it.
    fn conversions(&mut self) -> Result<Uses> {
        let outer = self.begin_chain();
        let start = self.mark();
        let mut signs = Vec::new();
        while let sign @ ("-" | "+") = self.lexer.text() {
            signs.push(sign);
            self.lexer.advance()?;
        }
        let mut uses = self.union()?;
        let value_type = if self.type_at(start) == Type::Items { Type::Items } else { Type::Number };
        match signs.iter().filter(|&&sign| sign == "-").count() {
            0 if signs.is_empty() => {}
            0 => self.construct(start, Construct::Plus, Type::Items, uses),
            // An even number of signs still converts to a number, so two are kept.
            count => (0..2 - count % 2).for_each(|_| self.wrap(start, Operation::Negate, value_type, uses)),
        }
        while let "=>" | "cast" | "castable" | "instance" | "treat" = self.lexer.text() {
            uses = self.conversion(start, uses)?;
        }
        self.end_chain(outer);
        Ok(uses)
    }

    fn conversion(&mut self, start: Mark, uses: Uses) -> Result<Uses> {
        let word = self.lexer.text();
        if let "instance" | "treat" = word {
            let cause =
                "'instance of' and 'treat as' belong to schemas, which are not supported; try 'castable as'";
            return Err(self.error(self.lexer.start, cause));
        }
        self.lengthen_chain()?;
        self.lexer.advance()?;
        if word == "=>" {
            return self.call(start, Some(uses));
        }
        self.expect("as")?;
        let target = self.target()?;
        let may_be_empty = self.eat("?")?;
        match word {
            "cast" => self.cast(start, target, may_be_empty, uses)?,
            _ => self.construct(start, Construct::Castable(target, may_be_empty), Type::Boolean, uses),
        }
        Ok(uses)
    }

    fn union(&mut self) -> Result<Uses> {
        let is_more = |parser: &Self| matches!(parser.lexer.text(), "|" | "union");
        let first = self.mark();
        let mut uses = self.intersection()?;
        if is_more(self) {
            self.require_nodes(first, uses, "|")?;
            while is_more(self) {
                self.lexer.advance()?;
                let next = self.mark();
                uses |= self.intersection()?;
                self.require_nodes(next, uses, "|")?;
            }
            self.wrap(first, Operation::Union, Type::Nodes, uses);
        }
        Ok(uses)
    }

    fn intersection(&mut self) -> Result<Uses> {
        let left = self.mark();
        let outer_peak = self.begin_chain();
        let mut uses = self.map()?;
        while let word @ ("intersect" | "except") = self.lexer.text() {
            self.require_nodes(left, uses, word)?;
            self.lengthen_chain()?;
            self.lexer.advance()?;
            let right = self.mark();
            uses |= self.map()?;
            self.require_nodes(right, uses, word)?;
            let construct = if word == "except" { Construct::Except } else { Construct::Intersect };
            self.construct(left, construct, Type::Nodes, uses);
        }
        self.end_chain(outer_peak);
        Ok(uses)
    }

    fn map(&mut self) -> Result<Uses> {
        let left = self.mark();
        let mut uses = self.path()?;
        while self.eat("!")? {
            self.lengthen_chain()?;
            let slot = (self.type_at(left) != Type::Nodes).then(|| self.next_slot()).transpose()?;
            uses |= self.with_focus(slot, Self::path)?.beyond_focus();
            self.construct(left, Construct::Map(slot), Type::Items, uses);
        }
        Ok(uses)
    }
}
