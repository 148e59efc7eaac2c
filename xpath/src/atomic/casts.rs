//! From one type to another, by section 17 of XPath 2.0's Functions and Operators.

use std::borrow::Cow;

use rust_decimal::{Decimal, prelude::ToPrimitive};

use super::{Atomic, Result, dates};
use crate::{
    scalar::{is_space, number, number_text},
    syntax::Target,
};

/// Whole numbers up to this are exact as doubles, and so are the powers of ten up to the second.
const EXACT_MAX: u128 = 1 << f64::MANTISSA_DIGITS;
const EXACT_POWER_MAX: u32 = 22;

pub(super) fn nearest_double(exact: Decimal) -> f64 {
    if exact.mantissa().unsigned_abs() <= EXACT_MAX && exact.scale() <= EXACT_POWER_MAX {
        return exact.mantissa() as f64 / 10_i128.pow(exact.scale()) as f64;
    }
    exact.to_string().parse().ok().or_else(|| exact.to_f64()).unwrap_or(f64::NAN)
}

/// The crate's own reader also takes underscores.
pub(super) fn decimal(text: &str) -> Option<Decimal> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn double(text: &str) -> Option<f64> {
    match text {
        "INF" | "+INF" => Some(f64::INFINITY),
        "-INF" => Some(f64::NEG_INFINITY),
        "NaN" => Some(f64::NAN),
        _ => Some(number(text, false)).filter(|number| !number.is_nan()),
    }
}

fn double_text(number: f64) -> String {
    match number.abs() {
        f64::INFINITY => if number < 0.0 { "-INF" } else { "INF" }.into(),
        size if size == 0.0 || size.is_nan() || (1e-6..1e6).contains(&size) => number.to_string(),
        _ => Some(format!("{number:E}"))
            .filter(|text| text.contains('.'))
            .unwrap_or_else(|| format!("{number:.1E}")),
    }
}

fn parse(text: &str, target: Target) -> Option<Atomic<'static>> {
    match target {
        Target::String => Some(Atomic::String(text.to_owned().into())),
        Target::Boolean => match text {
            "true" | "1" => Some(Atomic::Boolean(true)),
            "false" | "0" => Some(Atomic::Boolean(false)),
            _ => None,
        },
        Target::Integer => decimal(text).filter(|_| !text.contains('.')).map(Atomic::Integer),
        Target::Decimal => decimal(text).map(Atomic::Decimal),
        Target::Double => double(text).map(Atomic::Double),
        _ => dates::parse(text, target),
    }
}

impl<'a> Atomic<'a> {
    /// The decimal that a double was written as, if it is in range.
    pub(crate) fn written(number: f64) -> Option<Self> {
        let exact = decimal(&number.to_string())?;
        Some(if exact.is_integer() { Self::Integer(exact) } else { Self::Decimal(exact) })
    }

    pub(crate) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Plain(text) | Self::String(text) => text,
            Self::Boolean(truth) => if truth { "true" } else { "false" }.into(),
            Self::Integer(exact) | Self::Decimal(exact) => exact.normalize().to_string().into(),
            Self::Double(number) => double_text(number).into(),
            Self::Number(number) => number_text(number),
            Self::Date(moment) | Self::DateTime(moment) | Self::Time(moment) => {
                moment.text(self.target()).into()
            }
            Self::Months(months) => dates::months_text(months).into(),
            Self::Duration(duration) => dates::duration_text(duration).into(),
        }
    }

    pub(crate) fn cast(self, target: Target) -> Result<Self> {
        let exact = || match self {
            Self::Boolean(truth) => Some(u8::from(truth).into()),
            Self::Double(number) | Self::Number(number) => Decimal::from_f64_retain(number),
            _ => self.exact(),
        };
        let cast = match (&self, target) {
            (_, Target::String) => return Ok(Self::String(self.into_text())),
            (Self::Plain(text) | Self::String(text), _) => parse(text.trim_matches(is_space), target),
            (&Self::Boolean(truth), Target::Double) => Some(Self::Double(truth.into())),
            (_, Target::Double) => self.double().map(Self::Double),
            (_, Target::Boolean) => self.is_true().ok().map(Self::Boolean),
            (_, Target::Integer) => exact().map(|exact| Self::Integer(exact.trunc())),
            (_, Target::Decimal) => exact().map(Self::Decimal),
            _ if self.target() == target => return Ok(self),
            (&Self::Date(moment), Target::DateTime) => Some(Self::DateTime(moment)),
            (Self::DateTime(moment), Target::Date | Target::Time) => Some(moment.typed(target)),
            (Self::Months(_), Target::DayTimeDuration) => Some(Self::Duration(Default::default())),
            (Self::Duration(_), Target::YearMonthDuration) => Some(Self::Months(0)),
            _ => None,
        };
        cast.ok_or_else(|| format!("{} cannot be cast to xs:{}", self.described(), target.as_str()))
    }
}
