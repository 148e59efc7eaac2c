//! Arithmetic on typed values. Integers and decimals are exact to 28 digits, and past those are an error.

use jiff::{SignedDuration, Span};
use rust_decimal::{Decimal, RoundingStrategy, prelude::ToPrimitive};

use super::{
    Atomic, Result,
    dates::{Moment, duration_of, seconds_of},
};
use crate::{
    scalar::round,
    syntax::{Function, Operator, Target},
};

impl Operator {
    #[inline]
    pub(crate) fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Modulo => left % right,
            Self::Quotient => (left / right).trunc(),
        }
    }

    fn apply_exactly(self, left: Decimal, right: Decimal) -> Option<Decimal> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            Self::Modulo => left.checked_rem(right),
            Self::Quotient => {
                left.checked_sub(left.checked_rem(right)?)?.checked_div(right).map(|it| it.trunc())
            }
        }
    }
}

impl Atomic<'_> {
    /// Plain text is a number, as in XPath 1.0, and a dateTime is its seconds since 1970.
    pub(crate) fn numeric(self, strict: bool) -> Self {
        match self {
            Self::Plain(_) => Self::Number(self.number(strict)),
            Self::DateTime(moment) => Self::Number(moment.instant().as_secs_f64()),
            _ => self,
        }
    }

    /// Beside a dateTime, a number is seconds.
    pub(crate) fn apply(self, operator: Operator, other: Self, strict: bool) -> Result<Self> {
        if let (Self::DateTime(_), Operator::Add | Operator::Subtract) = (&self, operator)
            && let Some(Ok(seconds)) = other.double().map(SignedDuration::try_from_secs_f64)
        {
            return self.apply(operator, Self::Duration(seconds), strict);
        }
        let operand = |own: Self, other: &Self| match (&own, other) {
            (Self::Plain(_), Self::Date(_) | Self::DateTime(_) | Self::Time(_))
                if operator == Operator::Subtract =>
            {
                own.like(other)
            }
            (Self::DateTime(_), _) => own.like(other),
            _ => Ok(own.numeric(strict)),
        };
        let left = operand(self, &other)?;
        let right = operand(other, &left)?;
        left.on_numbers(operator, &right).or_else(|| left.on_times(operator, &right)).ok_or_else(|| {
            format!("there is no result for {} {} {}", left.described(), operator.as_str(), right.described())
        })
    }

    fn on_numbers(&self, operator: Operator, other: &Self) -> Option<Self> {
        if let Some((left, right)) = self.exact().zip(other.exact()) {
            let is_whole = match operator {
                Operator::Divide | Operator::Quotient => operator == Operator::Quotient,
                _ => matches!((self, other), (Self::Integer(_), Self::Integer(_))),
            };
            return operator.apply_exactly(left, right).map(if is_whole {
                Self::Integer
            } else {
                Self::Decimal
            });
        }
        let result = operator.apply(self.double()?, other.double()?);
        match (self, other) {
            _ if operator == Operator::Quotient => Decimal::from_f64_retain(result).map(Self::Integer),
            (Self::Double(_), _) | (_, Self::Double(_)) => Some(Self::Double(result)),
            _ => Some(Self::Number(result)),
        }
    }

    fn on_times(&self, operator: Operator, other: &Self) -> Option<Self> {
        use Operator::*;
        let sign = if operator == Subtract { -1 } else { 1 };
        let shifted = |moment: Moment, local| Moment { local, ..moment }.typed(self.target());
        match (self, operator, other) {
            (&Self::Months(a), Add | Subtract, &Self::Months(b)) => {
                a.checked_add(b.checked_mul(sign)?).map(Self::Months)
            }
            (&Self::Duration(a), Add | Subtract, &Self::Duration(b)) => {
                a.checked_add(b.checked_mul(sign)?).map(Self::Duration)
            }
            (&Self::Months(a), Divide, &Self::Months(b)) => {
                Decimal::from(a).checked_div(b.into()).map(Self::Decimal)
            }
            (&Self::Duration(a), Divide, &Self::Duration(b)) => {
                seconds_of(a).checked_div(seconds_of(b)).map(Self::Decimal)
            }
            (&Self::Months(months), Multiply | Divide, _) => {
                round(operator.apply(months.into(), other.double()?)).to_i32().map(Self::Months)
            }
            (&Self::Duration(duration), Multiply | Divide, _) => {
                let factor = other.exact().or_else(|| Self::written(other.double()?)?.exact());
                let seconds = factor.and_then(|factor| operator.apply_exactly(seconds_of(duration), factor));
                let roughly = || {
                    SignedDuration::try_from_secs_f64(operator.apply(duration.as_secs_f64(), other.double()?))
                        .ok()
                };
                seconds.and_then(duration_of).or_else(roughly).map(Self::Duration)
            }
            (Self::Date(a), Subtract, Self::Date(b))
            | (Self::DateTime(a), Subtract, Self::DateTime(b))
            | (Self::Time(a), Subtract, Self::Time(b)) => Some(Self::Duration(a.instant() - b.instant())),
            (&(Self::Date(moment) | Self::DateTime(moment)), Add | Subtract, &Self::Months(months)) => {
                let span = Span::new().try_months(i64::from(months) * i64::from(sign)).ok()?;
                Some(shifted(moment, moment.local.checked_add(span).ok()?))
            }
            (&(Self::Date(moment) | Self::DateTime(moment)), Add | Subtract, &Self::Duration(duration)) => {
                Some(shifted(moment, moment.local.checked_add(duration.checked_mul(sign)?).ok()?))
            }
            (&Self::Time(moment), Add | Subtract, &Self::Duration(duration)) => {
                let time = moment.local.time().wrapping_add(duration.checked_mul(sign)?);
                Some(shifted(moment, moment.local.date().to_datetime(time)))
            }
            (_, Multiply, Self::Months(_) | Self::Duration(_)) if self.double().is_some() => {
                other.on_times(operator, self)
            }
            (Self::Months(_) | Self::Duration(_), Add, Self::Date(_) | Self::DateTime(_) | Self::Time(_)) => {
                other.on_times(operator, self)
            }
            _ => None,
        }
    }

    /// Changes a number, and keeps its type.
    pub(crate) fn map_number(
        self,
        on_double: impl FnOnce(f64) -> f64,
        on_exact: impl FnOnce(Decimal) -> Option<Decimal>,
    ) -> Result<Self> {
        match self {
            Self::Double(number) => Some(Self::Double(on_double(number))),
            Self::Number(number) => Some(Self::Number(on_double(number))),
            Self::Integer(exact) => on_exact(exact).map(Self::Integer),
            Self::Decimal(exact) => on_exact(exact).map(Self::Decimal),
            _ => None,
        }
        .ok_or_else(|| format!("{} is no number within range", self.described()))
    }

    /// `round()`, `round-half-to-even()`, `floor()` or `ceiling()`, to so many places after the point.
    pub(crate) fn rounded(self, function: Function, places: i32) -> Result<Self> {
        let exactly = |exact: Decimal| {
            let strategy = match function {
                Function::Floor => RoundingStrategy::ToNegativeInfinity,
                Function::Ceiling => RoundingStrategy::ToPositiveInfinity,
                Function::RoundHalfToEven => RoundingStrategy::MidpointNearestEven,
                _ if exact.is_sign_negative() => RoundingStrategy::MidpointTowardZero,
                _ => RoundingStrategy::MidpointAwayFromZero,
            };
            match places.unsigned_abs() {
                digits if places >= 0 => Some(exact.round_dp_with_strategy(digits, strategy)),
                digits @ ..=Decimal::MAX_SCALE => {
                    let unit = Decimal::from(10_i128.pow(digits));
                    (exact / unit).round_dp_with_strategy(0, strategy).checked_mul(unit)
                }
                _ => Some(Decimal::ZERO),
            }
        };
        let roughly = |number: f64| match function {
            Function::Floor => number.floor(),
            Function::Ceiling => number.ceil(),
            Function::Round if places == 0 => round(number),
            _ => {
                let exact =
                    Self::Double(number).cast(Target::Decimal).ok().and_then(|it| exactly(it.exact()?));
                exact.map_or(number, |exact| super::casts::nearest_double(exact).copysign(number))
            }
        };
        self.map_number(roughly, exactly)
    }
}
