//! Function calls.

use super::{Mark, Parser, Result, Uses};
use crate::FilterError;
use crate::area::Area;
use crate::pattern::Pattern;
use crate::program::Operation;
use crate::scalar::time;
use crate::syntax::Function;

impl Parser<'_> {
    pub(super) fn call(&mut self) -> Result<Uses> {
        let start = self.mark();
        let name = self.lexer.text();
        let function = Function::named(name)
            .ok_or_else(|| self.error(start.byte, format_args!("unknown function {name}()")))?;
        self.lexer.advance()?;
        self.expect("(")?;
        let mut arguments = Vec::new();
        let mut uses = Uses::default();
        while !self.eat(")")? {
            if !arguments.is_empty() && !self.eat(",")? {
                return Err(self.expected("',' or ')'"));
            }
            arguments.push(self.mark());
            uses |= self.nested()?;
        }
        let operation = self.check_call(function, start, &arguments)?;
        uses |= Uses {
            node: function == Function::Lang || (arguments.is_empty() && *function.arity().end() > 0),
            position: matches!(function, Function::Position | Function::Last),
        };
        self.wrap(start, operation, uses);
        Ok(uses)
    }

    fn check_call(&mut self, function: Function, start: Mark, arguments: &[Mark]) -> Result<Operation> {
        let name = function.name();
        if !function.arity().contains(&arguments.len()) {
            let wanted = match function.arity().into_inner() {
                (1, 1) => "1 argument".into(),
                (min, usize::MAX) => format!("at least {min} arguments"),
                (min, max) if min == max => format!("{min} arguments"),
                (min, max) => format!("{min} or {max} arguments"),
            };
            return Err(
                self.error(start.byte, format_args!("{name}() takes {wanted}, not {}", arguments.len()))
            );
        }
        match arguments {
            &[nodes] if function.takes_nodes() => self.require_nodes(nodes, format_args!("{name}()"))?,
            [_, pattern, flags @ ..] if function == Function::Matches => {
                return self.pattern(*pattern, flags.first().copied()).map(Operation::Matches);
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

    /// Compiles a regular expression, and returns its index.
    fn pattern(&mut self, pattern: Mark, flags: Option<Mark>) -> Result<u16> {
        let quoted = |argument: Mark| {
            let cause = "matches() needs its pattern and flags as strings in quotes";
            self.literal(argument).map(str::to_owned).ok_or_else(|| self.error(argument.byte, cause))
        };
        let text = quoted(pattern)?;
        let flags = flags.map(quoted).transpose()?.unwrap_or_default();
        let place = |error: FilterError| error.at(self.lexer.xpath, pattern.byte);
        let index = u16::try_from(self.out.patterns.len()).map_err(|_| {
            place(FilterError::limit("the filter has more than the limit of 65,536 patterns"))
        })?;
        let compiled = Pattern::new(&text, &flags, &mut self.out.pattern_bytes_left).map_err(place)?;
        self.out.patterns.push(compiled);
        Ok(index)
    }
}
