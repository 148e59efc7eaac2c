//! Function calls, and the names of types.

use super::{Mark, Parser, Result, Uses};
use crate::FilterError;
use crate::area::Area;
use crate::atomic::Atomic;
use crate::function::left_out;
use crate::lexer::Token;
use crate::pattern::Pattern;
use crate::program::{Node, Operation};
use crate::scalar::time;
use crate::syntax::{Construct, Function, Target, Type};

const FUNCTIONS: &str = "http://www.w3.org/2005/xpath-functions";
const TYPES: &str = "http://www.w3.org/2001/XMLSchema";
const CODEPOINT_COLLATION: &str = "http://www.w3.org/2005/xpath-functions/collation/codepoint";

impl<'a> Parser<'a> {
    /// The namespace and local part of the name of a function or a type.
    fn standard_name(&self) -> Option<(&'a str, &'a str)> {
        let Token::Name { prefix, local } = self.lexer.token else { return None };
        let uri = match prefix {
            Some(prefix) if let Some(uri) = self.expression.namespaces.get(prefix) => uri,
            None | Some("fn") => FUNCTIONS,
            Some("xs") => TYPES,
            Some(_) => "",
        };
        Some((uri, local))
    }

    pub(super) fn target(&mut self) -> Result<Target> {
        let Some((TYPES, local)) = self.standard_name() else {
            return Err(self.expected("a type such as xs:decimal"));
        };
        let target = Target::spelled(local).ok_or_else(|| {
            let known = "string, boolean, integer, decimal, double, date, dateTime, time, yearMonthDuration and dayTimeDuration";
            self.error(self.lexer.start, format_args!("the type xs:{local:.40} is not supported; the types are {known}"))
        })?;
        self.lexer.advance().map(|()| target)
    }

    pub(super) fn cast(
        &mut self,
        operand: Mark,
        target: Target,
        may_be_empty: bool,
        uses: Uses,
    ) -> Result<()> {
        if let Some(Err(cause)) = self.literal(operand).map(|text| Atomic::plain(text).cast(target)) {
            return Err(self.error(operand.byte, cause));
        }
        self.construct(operand, Construct::Cast(target, may_be_empty), Type::Items, uses);
        Ok(())
    }

    fn function(&mut self) -> Result<Function> {
        let name = self.lexer.text();
        let (uri, local) = self.standard_name().ok_or_else(|| self.expected("a function"))?;
        let function = Function::named(local).filter(|_| uri == FUNCTIONS).ok_or_else(|| {
            let cause = match name
                .split_once(':')
                .and_then(|(prefix, _)| left_out(prefix))
                .or_else(|| left_out(local))
            {
                Some(reason) => format!("{name}() is left out: {reason}"),
                None => format!("unknown function {name:.40}()"),
            };
            self.error(self.lexer.start, cause)
        })?;
        self.lexer.advance().map(|()| function)
    }

    /// A call from its name on. After `=>`, its first argument has been read from `start`, and uses `first`.
    pub(super) fn call(&mut self, start: Mark, first: Option<Uses>) -> Result<Uses> {
        let name = Mark { byte: self.lexer.start, ..start };
        if let Some((TYPES, _)) = self.standard_name() {
            let target = self.target()?;
            let (arguments, uses) = self.arguments(None, start, first)?;
            let [argument] = arguments[..] else {
                return Err(self.error(name.byte, format_args!("xs:{}() takes 1 argument", target.as_str())));
            };
            return self.cast(argument, target, true, uses).map(|()| uses);
        }
        let function = self.function()?;
        let (arguments, uses) = self.arguments(Some(function), start, first)?;
        self.finish_call(function, name, arguments, uses)
    }

    fn arguments(
        &mut self,
        function: Option<Function>,
        start: Mark,
        first: Option<Uses>,
    ) -> Result<(Vec<Mark>, Uses)> {
        self.expect("(")?;
        let mut arguments = Vec::from_iter(first.map(|_| start));
        let mut uses = first.unwrap_or_default();
        let piped = arguments.len();
        loop {
            self.check_last(function, &arguments, uses)?;
            if self.eat(")")? {
                return Ok((arguments, uses));
            }
            if arguments.len() > piped && !self.eat(",")? {
                return Err(self.expected("',' or ')'"));
            }
            arguments.push(self.mark());
            uses |= self.nested()?;
        }
    }

    fn check_last(&mut self, function: Option<Function>, arguments: &[Mark], uses: Uses) -> Result<()> {
        match (function, arguments) {
            (Some(function), &[ref before @ .., last]) if function.nodes_argument() == Some(before.len()) => {
                self.require_nodes(last, uses, format_args!("{}()", function.name()))
            }
            _ => Ok(()),
        }
    }

    fn finish_call(
        &mut self,
        function: Function,
        start: Mark,
        mut arguments: Vec<Mark>,
        mut uses: Uses,
    ) -> Result<Uses> {
        if function.has_collation()
            && arguments.len() == function.arity().end() + 1
            && let Some(last) = arguments.pop()
        {
            if self.literal(last) != Some(CODEPOINT_COLLATION) {
                return Err(
                    self.error(last.byte, "collations are not supported; text is compared by code point")
                );
            }
            self.out.nodes.truncate(last.node);
        }
        if function.reads_context(arguments.len()) {
            if self.item.is_some() || matches!(function, Function::Data | Function::Root) {
                arguments.push(self.mark());
                uses |= self.context_item();
                self.check_last(Some(function), &arguments, uses)?;
            }
            uses |= Uses::NODE;
        }
        uses.node |= function == Function::Cone;
        uses.position |= matches!(function, Function::Position | Function::Last);
        let operation = self.check_call(function, start, &arguments)?;
        let types = Vec::from_iter(arguments.iter().map(|&argument| self.type_at(argument)));
        let value_type = match (function, &types[..]) {
            (Function::Sum, [Type::Nodes]) => Type::Number,
            (Function::Sum, _) | (Function::Round, [_, _]) => Type::Items,
            (Function::Number | Function::Floor | Function::Ceiling | Function::Round, [Type::Items]) => {
                Type::Items
            }
            _ => function.returns(),
        };
        self.wrap(start, operation, value_type, uses);
        Ok(uses)
    }

    fn check_call(&mut self, function: Function, start: Mark, arguments: &[Mark]) -> Result<Operation> {
        let name = function.name();
        if !function.arity().contains(&arguments.len()) {
            let wanted = match function.arity().into_inner() {
                (1, 1) => "1 argument".into(),
                (min, usize::MAX) => format!("at least {min} arguments"),
                (min, max) if min == max => format!("{min} arguments"),
                (min, max) if min + 1 == max => format!("{min} or {max} arguments"),
                (min, max) => format!("{min} to {max} arguments"),
            };
            return Err(
                self.error(start.byte, format_args!("{name}() takes {wanted}, not {}", arguments.len()))
            );
        }
        match *arguments {
            [_, pattern, ..] if let Some(flags) = function.flags_argument() => {
                return self.pattern(function, pattern, arguments.get(flags).copied());
            }
            [_, declination, _] if function == Function::Cone => {
                let degrees = match self.out.nodes
                    [declination.node + usize::from(self.out.nodes[declination.node].size() == 2)]
                {
                    Node::Integer(bytes) => u64::from_ne_bytes(bytes) as f64,
                    Node::Number(bytes) => f64::from_ne_bytes(bytes),
                    _ => 0.0,
                };
                if degrees > 90.0 {
                    let cause = "a declination is from -90 to 90; write cone(right ascension, declination, radius), in degrees";
                    return Err(self.error(declination.byte, cause));
                }
            }
            _ if matches!(function, Function::Seconds | Function::Timediff) => {
                let is_bad =
                    |argument: &&Mark| self.literal(**argument).is_some_and(|text| time(text).is_none());
                if let Some(bad) = arguments.iter().find(is_bad) {
                    return Err(self.error(bad.byte, "this is not a time such as '2016-01-31T12:00:00Z'"));
                }
            }
            _ if function == Function::Intersects => {
                let is_bad =
                    |argument: &&Mark| self.literal(**argument).is_some_and(|it| Area::read(it).is_none());
                if let Some(bad) = arguments.iter().find(is_bad) {
                    let forms =
                        "'lat,lon', 'lat,lon radius_km', or three or more of 'lat,lon' with spaces between";
                    return Err(self.error(bad.byte, format_args!("this is not an area: write {forms}")));
                }
            }
            _ => {}
        }
        Ok(Operation::Call(function))
    }

    /// Compiles a regular expression now, if it and its flags are in quotes.
    fn pattern(&mut self, function: Function, pattern: Mark, flags: Option<Mark>) -> Result<Operation> {
        let flags = flags.map_or(Some(""), |flags| self.literal(flags));
        let Some((text, flags)) = self.literal(pattern).map(str::to_owned).zip(flags.map(str::to_owned))
        else {
            return Ok(Operation::Call(function));
        };
        let place = |error: FilterError| error.at(self.lexer.xpath, pattern.byte);
        let index = u16::try_from(self.out.patterns.len()).map_err(|_| {
            place(FilterError::limit("the filter has more than the limit of 65,536 patterns"))
        })?;
        let compiled =
            Pattern::new(function, &text, &flags, &mut self.out.pattern_bytes_left).map_err(place)?;
        self.out.patterns.push(compiled);
        Ok(Operation::CallWithPattern(function, index))
    }
}
