//! Paths, steps and node tests.

use super::{Mark, Parser, Result, Uses};
use crate::lexer::{Token, unquoted};
use crate::program::{ALL_PLAIN, Node, Operation, Span, Test};
use crate::syntax::{Axis, Construct, Type};

fn node_type(name: &str) -> Option<Test> {
    match name {
        "node" => Some(Test::Node),
        "text" => Some(Test::Text),
        "comment" => Some(Test::Comment),
        "processing-instruction" => Some(Test::AnyInstruction),
        "element" | "attribute" => Some(Test::Wildcard),
        _ => None,
    }
}

pub(super) fn any_node(axis: Axis) -> Node {
    Node::Step { axis, test: Test::Node, plain: ALL_PLAIN, name: Span::default() }
}

impl<'a> Parser<'a> {
    pub(super) fn path(&mut self) -> Result<Uses> {
        let start = self.mark();
        let mut uses = Uses::default();
        // What the steps that have been read since `start` are to become.
        let mut open = Some(Operation::AbsolutePath);
        match self.lexer.text() {
            "/" if !self.is_step_next() => {
                self.lexer.advance()?;
                if matches!(self.lexer.text(), "/" | "//") {
                    return Err(self.expected("a name"));
                }
            }
            "/" | "//" => {}
            dot if !self.at_step() || dot == "." && self.item.is_some() => {
                uses = self.filtered()?;
                open = None;
                if self.type_at(start) == Type::Nodes && self.lexer.text() == "[" {
                    open = Some(Operation::FilterPath);
                    uses |= self.predicates()?.1;
                }
            }
            _ if self.item.is_some() => {
                uses = self.context_item();
                self.require_nodes(start, uses, "a step")?;
                open = Some(Operation::FilterPath);
                uses |= self.step(false)?;
            }
            _ => {
                open = Some(Operation::RelativePath);
                uses = Uses { node: true, ..self.step(false)? };
            }
        }
        while let Token::Symbol(slash @ ("/" | "//")) = self.lexer.token {
            if open.is_none() {
                self.require_nodes(start, uses, slash)?;
            }
            self.lexer.advance()?;
            if self.at_step() {
                open.get_or_insert(Operation::FilterPath);
                uses |= self.step(slash == "//")?;
            } else {
                uses = self.other_step(start, open.take(), slash == "//", uses)?;
            }
        }
        open.into_iter().for_each(|operation| self.wrap(start, operation, Type::Nodes, uses));
        Ok(uses)
    }

    /// Whether a step follows this `/`, which otherwise is the root alone, as it is in `/ or (a)`.
    fn is_step_next(&self) -> bool {
        let mut next = self.lexer.clone();
        next.advance().is_ok()
            && match next.token {
                Token::Name { .. } => {
                    !matches!(next.text(), "and" | "or" | "div" | "mod" | "*")
                        || !next.rest().starts_with('(')
                }
                Token::Symbol(symbol) => matches!(symbol, "." | ".." | "@" | "(" | "$"),
                token => token != Token::End,
            }
    }

    /// A primary expression, with its predicates unless it is a node-set.
    fn filtered(&mut self) -> Result<Uses> {
        let start = self.mark();
        let mut uses = self.primary()?;
        if self.lexer.text() == "(" {
            return Err(
                self.error(self.lexer.start, "expected an operator; function items are not supported")
            );
        }
        if self.type_at(start) != Type::Nodes && self.lexer.text() == "[" {
            let slot = self.next_slot()?;
            while self.eat("[")? {
                uses |= self.with_focus(Some(slot), |parser| parser.sequence(Self::nested))?.beyond_focus();
                self.expect("]")?;
            }
            self.construct(start, Construct::Select(slot), Type::Items, uses);
        }
        Ok(uses)
    }

    /// A step that is on no axis, such as `(a | b)` or `string()`. It ends the path before it.
    fn other_step(
        &mut self,
        start: Mark,
        mut open: Option<Operation>,
        anywhere: bool,
        mut uses: Uses,
    ) -> Result<Uses> {
        if let Token::End | Token::Symbol("/" | "//" | "[" | "]" | ")") = self.lexer.token {
            return Err(self.expected("a name"));
        }
        if anywhere {
            self.out.nodes.push(any_node(Axis::DescendantOrSelf));
            open.get_or_insert(Operation::FilterPath);
        }
        open.into_iter().for_each(|operation| self.wrap(start, operation, Type::Nodes, uses));
        self.lengthen_chain()?;
        let step = self.mark();
        let read = |parser: &mut Self| {
            let start = parser.mark();
            let mut uses = parser.filtered()?;
            if parser.lexer.text() == "[" {
                uses |= parser.predicates()?.1;
                parser.wrap(start, Operation::FilterPath, Type::Nodes, uses);
            }
            Ok(uses)
        };
        uses |= self.with_focus(None, read)?.beyond_focus();
        let value_type = if self.type_at(step) == Type::Nodes { Type::Nodes } else { Type::Items };
        self.construct(start, Construct::Step, value_type, uses);
        Ok(uses)
    }

    fn at_step(&self) -> bool {
        match self.lexer.token {
            Token::Name { .. } => {
                !self.lexer.rest().starts_with('(') || node_type(self.lexer.text()).is_some()
            }
            other => matches!(other, Token::Symbol("." | ".." | "@") | Token::Expanded { .. }),
        }
    }

    /// One step, which follows `//` if `anywhere`.
    fn step(&mut self, anywhere: bool) -> Result<Uses> {
        let index = self.out.nodes.len();
        if self.eat(".")? {
            self.out.nodes.push(any_node(Axis::SelfNode));
        } else if self.eat("..")? {
            self.out.nodes.push(any_node(Axis::Parent));
        } else {
            let axis = self.axis()?;
            self.node_test(axis)?;
        }
        let (counted, uses) = self.predicates()?;
        let Node::Step { axis, plain, .. } = &mut self.out.nodes[index] else {
            unreachable!("it was just added")
        };
        *plain = counted;
        if anywhere && *axis == Axis::Child && counted == ALL_PLAIN {
            *axis = Axis::Descendant;
        } else if anywhere {
            self.out.nodes.insert(index, any_node(Axis::DescendantOrSelf));
        }
        Ok(uses)
    }

    fn axis(&mut self) -> Result<Axis> {
        if self.eat("@")? || self.lexer.text() == "attribute" && self.lexer.rest().starts_with('(') {
            return Ok(Axis::Attribute);
        }
        if !self.lexer.rest().starts_with("::") {
            return Ok(Axis::Child);
        }
        let axis = Axis::spelled(self.lexer.text()).ok_or_else(|| self.expected("an axis"))?;
        self.lexer.advance()?;
        self.expect("::").map(|()| axis)
    }

    fn node_test(&mut self, axis: Axis) -> Result<()> {
        let (prefix, local, uri) = match self.lexer.token {
            Token::Name { .. } if self.lexer.rest().starts_with('(') => return self.node_type_test(axis),
            Token::Name { prefix, local } => (
                prefix,
                local,
                prefix.filter(|prefix| *prefix != "*").map(|prefix| self.uri(prefix)).transpose()?,
            ),
            Token::Expanded { uri, local } => (None, local, Some(self.store(uri))),
            _ => return Err(self.expected("a name")),
        };
        let relaxed = !self.expression.strict && !matches!(axis, Axis::Attribute | Axis::Namespace);
        let test = match (local, uri) {
            ("*", None) => Test::Wildcard,
            ("*", Some(_)) => Test::WildcardInUri,
            (_, Some(_)) => Test::NameInUri,
            _ if relaxed || prefix.is_some() => Test::NameAnywhere,
            _ => Test::NameInNoNamespace,
        };
        let name = self.store(if local == "*" { "" } else { local });
        self.out.nodes.push(Node::Step { axis, test, plain: ALL_PLAIN, name });
        self.out.nodes.extend(uri.map(Node::Uri));
        self.lexer.advance()
    }

    fn node_type_test(&mut self, axis: Axis) -> Result<()> {
        let misplaced = "a function cannot follow an axis; write it as a step of its own, as in a/string()";
        let mut test = node_type(self.lexer.text()).ok_or_else(|| self.error(self.lexer.start, misplaced))?;
        if test == Test::Wildcard && (self.lexer.text() == "attribute") != (axis == Axis::Attribute) {
            return Err(self.error(self.lexer.start, "this axis has no such nodes"));
        }
        let mut name = Span::default();
        self.lexer.advance()?;
        self.expect("(")?;
        match (test, self.lexer.token) {
            (Test::Wildcard, Token::Name { .. }) if self.lexer.rest().starts_with(',') => {
                return Err(self.error(
                    self.lexer.start,
                    "tests of a node's type belong to schemas, which are not supported",
                ));
            }
            (Test::Wildcard, Token::Name { .. }) if self.lexer.rest().starts_with(')') => {
                self.node_test(axis)?;
                return self.expect(")");
            }
            (
                Test::AnyInstruction,
                token @ (Token::Literal(target) | Token::Name { prefix: None, local: target }),
            ) => {
                test = Test::Instruction;
                name =
                    self.store(if let Token::Literal(_) = token { unquoted(target) } else { target.into() });
                self.lexer.advance()?;
            }
            _ => {}
        }
        self.out.nodes.push(Node::Step { axis, test, plain: ALL_PLAIN, name });
        self.expect(")")
    }

    fn uri(&mut self, prefix: &'a str) -> Result<Span> {
        match self.expression.namespaces.get(prefix) {
            _ if prefix == "xml" => Ok(self.store(roxmltree::NS_XML_URI)),
            Some(uri) => Ok(self.store(uri.as_str())),
            None => Err(self.error(
                self.lexer.start,
                format_args!("the prefix '{prefix}' is not bound; give its namespace, or write *: for any"),
            )),
        }
    }

    /// Reads any predicates on nodes. Returns how many precede the first that may depend on position, or `ALL_PLAIN`.
    fn predicates(&mut self) -> Result<(u8, Uses)> {
        let mut plain = ALL_PLAIN;
        let mut count = 0;
        let mut all_use = Uses::default();
        while self.eat("[")? {
            let start = self.mark();
            let uses = self.with_focus(None, |parser| parser.sequence(Self::nested))?;
            self.expect("]")?;
            let may_be_number = match self.out.nodes[start.node] {
                Node::Parent {
                    operation: Operation::Construct(Construct::CompareValues(_) | Construct::CompareNodes(_)),
                    ..
                } => false,
                other => matches!(other.value_type(), Type::Number | Type::Items),
            };
            if uses.position || may_be_number {
                plain = plain.min(count);
            }
            all_use |= uses.beyond_focus();
            // Counting too few is safe: any predicate can be evaluated with positions.
            count = (count + 1).min(ALL_PLAIN - 1);
        }
        Ok((plain, all_use))
    }
}
