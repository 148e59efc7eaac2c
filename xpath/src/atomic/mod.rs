//! The values of XPath 2.0 that are no nodes, with their `casts`, `arithmetic`, `dates` and order.

mod arithmetic;
mod casts;
pub(crate) mod dates;

use std::{borrow::Cow, cmp::Ordering};

use jiff::SignedDuration;
use rust_decimal::Decimal;

use self::dates::Moment;
use crate::{
    scalar::{number, time},
    syntax::{Comparison, Target},
};

/// What went wrong, in words.
pub(crate) type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Debug)]
pub(crate) enum Atomic<'a> {
    /// The text of a node, or a string of XPath 1.0. It becomes whatever type it meets.
    Plain(Cow<'a, str>),
    String(Cow<'a, str>),
    Boolean(bool),
    /// It has no fraction.
    Integer(Decimal),
    Decimal(Decimal),
    Double(f64),
    /// A number of XPath 1.0. It is a double that is never written with an exponent.
    Number(f64),
    Date(Moment),
    DateTime(Moment),
    Time(Moment),
    Months(i32),
    Duration(SignedDuration),
}

impl<'a> Atomic<'a> {
    pub(crate) fn plain(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Plain(text.into())
    }

    pub(crate) fn integer(integer: impl Into<Decimal>) -> Self {
        Self::Integer(integer.into())
    }

    pub(crate) fn target(&self) -> Target {
        match self {
            Self::Plain(_) | Self::String(_) => Target::String,
            Self::Boolean(_) => Target::Boolean,
            Self::Integer(_) => Target::Integer,
            Self::Decimal(_) => Target::Decimal,
            Self::Double(_) | Self::Number(_) => Target::Double,
            Self::Date(_) => Target::Date,
            Self::DateTime(_) => Target::DateTime,
            Self::Time(_) => Target::Time,
            Self::Months(_) => Target::YearMonthDuration,
            Self::Duration(_) => Target::DayTimeDuration,
        }
    }

    /// For a message.
    pub(crate) fn described(&self) -> String {
        format!("the {} {:?}", self.target().as_str(), format!("{:.60}", self.clone().into_text()))
    }

    pub(crate) fn exact(&self) -> Option<Decimal> {
        if let Self::Integer(exact) | Self::Decimal(exact) = *self { Some(exact) } else { None }
    }

    /// None unless it is a number of some type.
    pub(crate) fn double(&self) -> Option<f64> {
        match *self {
            Self::Double(number) | Self::Number(number) => Some(number),
            _ => self.exact().map(casts::nearest_double),
        }
    }

    /// What `number()` makes of it.
    pub(crate) fn number(&self, strict: bool) -> f64 {
        match self {
            Self::Plain(text) => number(text, strict),
            _ => {
                self.clone().cast(Target::Double).ok().and_then(|double| double.double()).unwrap_or(f64::NAN)
            }
        }
    }

    /// A time's seconds since 1970, or a duration's length.
    pub(crate) fn magnitude(&self) -> Option<f64> {
        match *self {
            Self::Date(moment) | Self::DateTime(moment) | Self::Time(moment) => {
                Some(moment.instant().as_secs_f64())
            }
            Self::Months(months) => Some(months.into()),
            Self::Duration(duration) => Some(duration.as_secs_f64()),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self) -> Result<bool> {
        match self {
            Self::Plain(text) | Self::String(text) => Ok(!text.is_empty()),
            &Self::Boolean(truth) => Ok(truth),
            _ if let Some(number) = self.double() => Ok(number != 0.0 && !number.is_nan()),
            _ => Err(format!("{} is neither true nor false", self.described())),
        }
    }

    /// Gives plain text the type of what it is compared with. A dateTime beside a number is its seconds since 1970.
    fn like(self, other: &Self) -> Result<Self> {
        match (&self, other.target()) {
            (Self::Plain(_), Target::Integer | Target::Decimal | Target::Double) => self.cast(Target::Double),
            // Documents write times in more ways than XML Schema does.
            (Self::Plain(text), Target::DateTime) => self
                .clone()
                .cast(Target::DateTime)
                .or_else(|cause| time(text).and_then(Moment::at).map(Self::DateTime).ok_or(cause)),
            (Self::Plain(_), target) => self.cast(target),
            (Self::DateTime(moment), Target::Integer | Target::Decimal | Target::Double) => {
                Ok(Self::Number(moment.instant().as_secs_f64()))
            }
            _ => Ok(self),
        }
    }

    /// The order of two values of like types. NaN has none.
    pub(crate) fn order(&self, other: &Self) -> Result<Option<Ordering>> {
        Ok(Some(match (self, other) {
            (Self::Plain(a) | Self::String(a), Self::Plain(b) | Self::String(b)) => a.cmp(b),
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b))
            | (Self::DateTime(a), Self::DateTime(b))
            | (Self::Time(a), Self::Time(b)) => a.instant().cmp(&b.instant()),
            (Self::Months(a), Self::Months(b)) => a.cmp(b),
            (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            _ if let Some((a, b)) = self.exact().zip(other.exact()) => a.cmp(&b),
            _ if let Some((a, b)) = self.double().zip(other.double()) => return Ok(a.partial_cmp(&b)),
            _ => return Err(format!("{} cannot be compared with {}", self.described(), other.described())),
        }))
    }

    /// `eq`, `lt` and the like.
    pub(crate) fn compare(self, how: Comparison, other: Self) -> Result<bool> {
        let order = match (&self, &other) {
            (Self::Months(months), Self::Duration(rest)) | (Self::Duration(rest), Self::Months(months))
                if how.is_equality() =>
            {
                (*months == 0 && rest.is_zero()).then_some(Ordering::Equal)
            }
            _ => {
                let own = self.like(&other)?;
                own.order(&other.like(&own)?)?
            }
        };
        Ok(how.accepts(order))
    }

    /// `=`, `<` and the like, under which plain text is a number as it is in XPath 1.0.
    pub(crate) fn compare_generally(&self, how: Comparison, other: &Self, strict: bool) -> Result<bool> {
        match (self, other) {
            (Self::Plain(a), Self::Plain(b)) if !how.is_equality() => {
                Ok(how.holds(number(a, strict), number(b, strict)))
            }
            (Self::Plain(a) | Self::String(a), Self::Plain(b) | Self::String(b)) => {
                Ok(how.accepts(Some(a.cmp(b))))
            }
            (Self::Plain(text), _) if let Some(other) = other.double() => {
                Ok(how.holds(number(text, strict), other))
            }
            (_, Self::Plain(text)) if let Some(own) = self.double() => {
                Ok(how.holds(own, number(text, strict)))
            }
            _ => self.clone().compare(how, other.clone()),
        }
    }
}
