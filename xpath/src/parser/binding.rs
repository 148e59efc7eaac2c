//! `if`, variables, and the expressions that bind them.

use super::{Mark, Parser, Result, Uses};
use crate::FilterError;
use crate::lexer::Token;
use crate::program::{Node, Operation};
use crate::syntax::{Axis, Binder, Construct, Slot, Type};

impl<'a> Parser<'a> {
    /// An expression with no comma outside brackets.
    pub(super) fn single(&mut self) -> Result<Uses> {
        match self.lexer.text() {
            "if" if self.lexer.rest().starts_with('(') => self.conditional(),
            word if let Some(binder) =
                Binder::spelled(word).filter(|_| self.lexer.rest().starts_with('$')) =>
            {
                self.lexer.advance()?;
                self.binding(binder)
            }
            _ => self.or(),
        }
    }

    fn conditional(&mut self) -> Result<Uses> {
        let start = self.mark();
        self.lexer.advance()?;
        let mut uses = self.parenthesised()?;
        self.expect("then")?;
        let first = self.mark();
        uses |= self.nested()?;
        self.expect("else")?;
        let second = self.mark();
        uses |= self.nested()?;
        let [first, second] = [first, second].map(|branch| self.type_at(branch));
        self.construct(start, Construct::If, if first == second { first } else { Type::Items }, uses);
        Ok(uses)
    }

    /// From the `$` on. Each further variable is bound within the one before it.
    fn binding(&mut self, binder: Binder) -> Result<Uses> {
        let start = self.mark();
        let name = self.variable_name()?;
        self.push_name(name);
        self.expect(if binder == Binder::Let { ":=" } else { "in" })?;
        let values = self.mark();
        let mut uses = self.nested()?;
        let slot = self.next_slot()?;
        self.scope.push((name, self.type_at(values)));
        self.loops += 1;
        let body = self.mark();
        let inner = if self.eat(",")? {
            self.depth += 1;
            self.reach(self.depth)?;
            self.binding(binder).inspect(|_| self.depth -= 1)?
        } else {
            self.expect(if matches!(binder, Binder::For | Binder::Let) { "return" } else { "satisfies" })?;
            self.nested()?
        };
        self.loops -= 1;
        self.scope.pop();
        uses |= Uses { variable: inner.variable.filter(|&outermost| outermost < slot), ..inner };
        let value_type = match binder {
            Binder::For => Type::Items,
            Binder::Let => self.type_at(body),
            Binder::Some | Binder::Every => Type::Boolean,
        };
        self.construct(start, Construct::Bind(binder, slot), value_type, uses);
        Ok(uses)
    }

    pub(super) fn next_slot(&self) -> Result<Slot> {
        let too_many = || {
            FilterError::limit(format_args!("more than the limit of {} variables are in scope", Slot::MAX))
        };
        self.scope.len().try_into().map_err(|_| too_many().at(self.lexer.xpath, self.lexer.start))
    }

    /// Reads an expression that is evaluated for each of some items. Unless they are nodes, a slot has the item.
    pub(super) fn with_focus(
        &mut self,
        slot: Option<Slot>,
        read: fn(&mut Self) -> Result<Uses>,
    ) -> Result<Uses> {
        let outer = std::mem::replace(&mut self.item, slot);
        let in_scope = self.scope.len();
        self.scope.extend(slot.map(|_| (".", Type::Items)));
        self.loops += 1;
        let uses = read(self)?;
        self.loops -= 1;
        self.scope.truncate(in_scope);
        self.item = outer;
        Ok(Uses { variable: uses.variable.filter(|&outermost| usize::from(outermost) < in_scope), ..uses })
    }

    fn variable_name(&mut self) -> Result<&'a str> {
        self.expect("$")?;
        let name = self.lexer.text();
        match self.lexer.token {
            Token::Name { .. } if !name.contains('*') => self.lexer.advance().map(|()| name),
            _ => Err(self.expected("a variable's name")),
        }
    }

    fn push_name(&mut self, name: &'a str) {
        let name = self.store(name);
        self.out.nodes.push(Node::Literal(name));
    }

    pub(super) fn variable(&mut self) -> Result<Uses> {
        let start = self.mark();
        let name = self.variable_name()?;
        let unbound = || {
            format!("${name} is not bound; write the value itself, or begin with 'let ${name} := ... return'")
        };
        let slot = self.scope.iter().rposition(|&(known, _)| known == name);
        Ok(self.reference(start, slot.ok_or_else(|| self.error(start.byte, unbound()))? as Slot))
    }

    fn reference(&mut self, start: Mark, slot: Slot) -> Uses {
        let (name, value_type) = self.scope[usize::from(slot)];
        let uses = Uses { variable: Some(slot), ..Uses::default() };
        self.push_name(name);
        self.construct(start, Construct::Variable(slot), value_type, uses);
        uses
    }

    /// Writes `.`.
    pub(super) fn context_item(&mut self) -> Uses {
        let start = self.mark();
        self.item.map(|slot| self.reference(start, slot)).unwrap_or_else(|| {
            self.out.nodes.push(super::path::any_node(Axis::SelfNode));
            self.wrap(start, Operation::RelativePath, Type::Nodes, Uses::NODE);
            Uses::NODE
        })
    }
}
