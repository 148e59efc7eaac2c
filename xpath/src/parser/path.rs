//! Paths, steps and node tests.

use super::{Parser, Result, Uses};
use crate::lexer::Token;
use crate::program::{ALL_PLAIN, Node, Operation, Span, Test};
use crate::syntax::{Axis, Type};

fn node_type(name: &str) -> Option<Test> {
    match name {
        "node" => Some(Test::Node),
        "text" => Some(Test::Text),
        "comment" => Some(Test::Comment),
        "processing-instruction" => Some(Test::AnyInstruction),
        _ => None,
    }
}

fn any_node(axis: Axis) -> Node {
    Node::Step { axis, test: Test::Node, plain: ALL_PLAIN, name: Span::default() }
}

impl<'a> Parser<'a> {
    pub(super) fn path(&mut self) -> Result<Uses> {
        let start = self.mark();
        let (operation, uses) = if self.eat("/")? {
            if self.at_step() {
                self.step(false)?;
            } else if matches!(self.lexer.text(), "/" | "//") {
                return Err(self.expected("a name"));
            }
            (Operation::AbsolutePath, Uses::default())
        } else if self.lexer.text() == "//" {
            (Operation::AbsolutePath, Uses::default())
        } else if self.at_step() {
            self.step(false)?;
            (Operation::RelativePath, Uses { node: true, position: false })
        } else {
            let uses = self.primary()?;
            if !matches!(self.lexer.text(), "[" | "/" | "//") {
                return Ok(uses);
            }
            self.require_nodes(start, self.lexer.text())?;
            self.predicates()?;
            (Operation::FilterPath, uses)
        };
        while let Token::Symbol(slash @ ("/" | "//")) = self.lexer.token {
            self.lexer.advance()?;
            self.step(slash == "//")?;
        }
        self.wrap(start, operation, uses);
        Ok(uses)
    }

    fn at_step(&self) -> bool {
        match self.lexer.token {
            Token::Name { .. } => {
                !self.lexer.rest().starts_with('(') || node_type(self.lexer.text()).is_some()
            }
            other => matches!(other, Token::Symbol("." | ".." | "@")),
        }
    }

    /// One step, which follows `//` if `anywhere`.
    fn step(&mut self, anywhere: bool) -> Result<()> {
        let index = self.out.nodes.len();
        if self.eat(".")? {
            self.out.nodes.push(any_node(Axis::SelfNode));
        } else if self.eat("..")? {
            self.out.nodes.push(any_node(Axis::Parent));
        } else {
            let axis = self.axis()?;
            self.node_test(axis)?;
        }
        let counted = self.predicates()?;
        let Node::Step { axis, plain, .. } = &mut self.out.nodes[index] else {
            unreachable!("it was just added")
        };
        *plain = counted;
        if anywhere && *axis == Axis::Child && counted == ALL_PLAIN {
            *axis = Axis::Descendant;
        } else if anywhere {
            self.out.nodes.insert(index, any_node(Axis::DescendantOrSelf));
        }
        Ok(())
    }

    fn axis(&mut self) -> Result<Axis> {
        if self.eat("@")? {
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
        let Token::Name { prefix, local } = self.lexer.token else { return Err(self.expected("a name")) };
        if self.lexer.rest().starts_with('(') {
            return self.node_type_test(axis);
        }
        let uri = prefix.filter(|prefix| *prefix != "*").map(|prefix| self.uri(prefix)).transpose()?;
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
        let misplaced = "a function cannot be a step; pass it the path, as in string(a/b)";
        let mut test = node_type(self.lexer.text()).ok_or_else(|| self.error(self.lexer.start, misplaced))?;
        let mut name = Span::default();
        self.lexer.advance()?;
        self.expect("(")?;
        if let (Test::AnyInstruction, Token::Literal(target)) = (test, self.lexer.token) {
            test = Test::Instruction;
            name = self.store(target);
            self.lexer.advance()?;
        }
        self.out.nodes.push(Node::Step { axis, test, plain: ALL_PLAIN, name });
        self.expect(")")
    }

    fn uri(&mut self, prefix: &'a str) -> Result<Span> {
        match self.expression.namespaces.get(prefix) {
            _ if prefix == "xml" => Ok(self.store(roxmltree::NS_XML_URI)),
            Some(uri) => Ok(self.store(uri)),
            None => Err(self.error(
                self.lexer.start,
                format_args!("the prefix '{prefix}' is not bound; give its namespace, or write *: for any"),
            )),
        }
    }

    /// Reads any predicates. Returns how many precede the first that depends on position, or `ALL_PLAIN`.
    fn predicates(&mut self) -> Result<u8> {
        let mut plain = ALL_PLAIN;
        let mut count = 0;
        while self.eat("[")? {
            let start = self.mark();
            self.predicates += 1;
            let uses = self.nested()?;
            self.predicates -= 1;
            self.expect("]")?;
            if uses.position || self.out.nodes[start.node].value_type() == Type::Number {
                plain = plain.min(count);
            }
            // Counting too few is safe: any predicate can be evaluated with positions.
            count = (count + 1).min(ALL_PLAIN - 1);
        }
        Ok(plain)
    }
}
