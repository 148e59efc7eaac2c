//! The functions on dates, times and durations. The implicit time zone is UTC, so that every node decides alike.

use jiff::SignedDuration;
use rust_decimal::Decimal;

use super::{Atomic, Evaluator, Focus, Result};
use crate::{
    atomic::dates::{Moment, duration_parts, seconds_of},
    syntax::{Expr, Exprs, Function, Target},
};

/// A field of a date or a time, by its name in that of a function.
fn field(moment: Moment, name: &str) -> Option<Atomic<'static>> {
    let local = moment.local;
    Some(match name {
        "year" => Atomic::integer(local.year()),
        "month" => Atomic::integer(local.month()),
        "day" => Atomic::integer(local.day()),
        "hours" => Atomic::integer(local.hour()),
        "minutes" => Atomic::integer(local.minute()),
        "seconds" => {
            Atomic::Decimal(seconds_of(SignedDuration::new(local.second().into(), local.subsec_nanosecond())))
        }
        _ => Atomic::Duration(moment.offset()?),
    })
}

fn duration_field(months: i32, rest: SignedDuration, name: &str) -> Atomic<'static> {
    let [days, hours, minutes, seconds] = duration_parts(rest);
    Atomic::Integer(match name {
        "years" => Decimal::from(months / 12),
        "months" => Decimal::from(months % 12),
        "days" => days,
        "hours" => hours,
        "minutes" => minutes,
        _ => return Atomic::Decimal(seconds),
    })
}

impl<'a> Evaluator<'a> {
    fn moment(&self, expr: Expr<'a>, target: Target, focus: Focus) -> Result<Option<Moment>> {
        match self.single(expr, focus)?.map(|value| self.or_fail(value.cast(target))).transpose()? {
            Some(Atomic::Date(moment) | Atomic::DateTime(moment) | Atomic::Time(moment)) => Ok(Some(moment)),
            _ => Ok(None),
        }
    }

    /// Its months, and the rest.
    fn duration(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<(i32, SignedDuration)>> {
        let typed = |value: Atomic<'a>| match value {
            Atomic::Months(_) => Ok(value),
            _ => value
                .clone()
                .cast(Target::DayTimeDuration)
                .or_else(|cause| value.cast(Target::YearMonthDuration).or(Err(cause))),
        };
        match self.single(expr, focus)?.map(|value| self.or_fail(typed(value))).transpose()? {
            Some(Atomic::Months(months)) => Ok(Some((months, SignedDuration::ZERO))),
            Some(Atomic::Duration(rest)) => Ok(Some((0, rest))),
            _ => Ok(None),
        }
    }

    pub(super) fn time_call(
        &self,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Option<Atomic<'a>>> {
        let now =
            |target| Ok(Moment::at(SignedDuration::from_millis(self.now_ms)).map(|now| now.typed(target)));
        match function {
            Function::Now => now(Target::DateTime),
            Function::CurrentDate => now(Target::Date),
            Function::CurrentTime => now(Target::Time),
            Function::ImplicitTimezone => Ok(Some(Atomic::Duration(SignedDuration::ZERO))),
            Function::DateTime => self.date_and_time(arguments.argument(), arguments.argument(), focus),
            Function::AdjustDateTimeToTimezone => self.adjust(Target::DateTime, arguments, focus),
            Function::AdjustDateToTimezone => self.adjust(Target::Date, arguments, focus),
            Function::AdjustTimeToTimezone => self.adjust(Target::Time, arguments, focus),
            _ => {
                let (name, of) = function.name().split_once("-from-").expect("the rest take a value apart");
                Ok(match Target::spelled(of) {
                    Some(target) => {
                        self.moment(arguments.argument(), target, focus)?.and_then(|it| field(it, name))
                    }
                    None => self
                        .duration(arguments.argument(), focus)?
                        .map(|(months, rest)| duration_field(months, rest, name)),
                })
            }
        }
    }

    fn date_and_time(&self, date: Expr<'a>, time: Expr<'a>, focus: Focus) -> Result<Option<Atomic<'a>>> {
        let both = self.moment(date, Target::Date, focus)?.zip(self.moment(time, Target::Time, focus)?);
        let Some((date, time)) = both else { return Ok(None) };
        if date.offset_minutes.zip(time.offset_minutes).is_some_and(|(a, b)| a != b) {
            return Err(self.work().fail("dateTime() was given a date and a time in different zones"));
        }
        let local = date.local.date().to_datetime(time.local.time());
        Ok(Some(Atomic::DateTime(Moment {
            local,
            offset_minutes: date.offset_minutes.or(time.offset_minutes),
        })))
    }

    fn adjust(&self, target: Target, mut arguments: Exprs<'a>, focus: Focus) -> Result<Option<Atomic<'a>>> {
        let Some(moment) = self.moment(arguments.argument(), target, focus)? else { return Ok(None) };
        let offset = arguments
            .next()
            .map_or(Ok(Some((0, SignedDuration::ZERO))), |zone| self.duration(zone, focus))?;
        let adjusted = moment.adjusted(offset.map(|(_, rest)| rest));
        let cause = "a time zone is whole minutes, at most 14 hours from UTC, and a year is within 9999";
        Ok(Some(adjusted.ok_or_else(|| self.work().fail(cause))?.typed(target)))
    }
}
