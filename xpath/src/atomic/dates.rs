//! Dates, times and durations as XML Schema writes them, which is stricter than jiff's own reader.

use std::fmt::Write;

use jiff::{
    SignedDuration,
    civil::{Date, DateTime, Time, date},
};
use rust_decimal::{Decimal, prelude::ToPrimitive};

use super::{Atomic, casts::decimal};
use crate::syntax::Target;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The day that the standard gives a time, in order to compare it.
const DAY_OF_TIMES: Date = date(1972, 12, 31);

const OFFSET_MINUTES_MAX: i64 = 14 * 60;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) local: DateTime,
    /// None counts as UTC.
    pub(crate) offset_minutes: Option<i16>,
}

impl Moment {
    /// So long after 1970, in UTC.
    pub(crate) fn at(since_epoch: SignedDuration) -> Option<Self> {
        Some(Self { local: EPOCH.checked_add(since_epoch).ok()?, offset_minutes: Some(0) })
    }

    pub(crate) fn offset(self) -> Option<SignedDuration> {
        self.offset_minutes.map(|minutes| SignedDuration::from_mins(minutes.into()))
    }

    pub(crate) fn instant(self) -> SignedDuration {
        self.local.duration_since(EPOCH) - self.offset().unwrap_or_default()
    }

    /// Its date, its time, or else both.
    pub(crate) fn typed(self, target: Target) -> Atomic<'static> {
        match target {
            Target::Date => Atomic::Date(Self { local: self.local.start_of_day(), ..self }),
            Target::Time => Atomic::Time(Self { local: DAY_OF_TIMES.to_datetime(self.local.time()), ..self }),
            _ => Atomic::DateTime(self),
        }
    }

    /// The same instant in another zone, or the same clock if either has none.
    pub(crate) fn adjusted(self, offset: Option<SignedDuration>) -> Option<Self> {
        let is_sound = |it: SignedDuration| {
            it.as_mins().abs() <= OFFSET_MINUTES_MAX && it.as_nanos() % 60_000_000_000 == 0
        };
        offset.is_none_or(is_sound).then_some(())?;
        let shift = offset.zip(self.offset()).map(|(new, old)| new - old).unwrap_or_default();
        Some(Self {
            local: self.local.checked_add(shift).ok()?,
            offset_minutes: offset.map(|it| it.as_mins() as i16),
        })
    }

    pub(super) fn text(self, target: Target) -> String {
        let Self { local, offset_minutes } = self;
        let sign = if local.year() < 0 { "-" } else { "" };
        let date = format!("{sign}{:04}-{:02}-{:02}", local.year().abs(), local.month(), local.day());
        let zone = match offset_minutes {
            None => String::new(),
            Some(0) => "Z".into(),
            Some(ahead) => format!(
                "{}{:02}:{:02}",
                if ahead < 0 { '-' } else { '+' },
                ahead.abs() / 60,
                ahead.abs() % 60
            ),
        };
        match target {
            Target::Date => date + &zone,
            Target::Time => format!("{}{zone}", local.time()),
            _ => format!("{date}T{}{zone}", local.time()),
        }
    }
}

pub(crate) fn seconds_of(duration: SignedDuration) -> Decimal {
    Decimal::from_i128_with_scale(duration.as_nanos(), 9)
}

pub(super) fn duration_of(seconds: Decimal) -> Option<SignedDuration> {
    let nanoseconds = (seconds.fract() * Decimal::from(1_000_000_000)).round().to_i64()?;
    SignedDuration::from_secs(seconds.trunc().to_i64()?).checked_add(SignedDuration::from_nanos(nanoseconds))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn two_digits(text: &str) -> Option<i8> {
    (text.len() == 2 && is_digits(text)).then(|| text.parse().ok())?
}

fn fields<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    Vec::from_iter(text.splitn(N, separator)).try_into().ok()
}

fn parse_date(text: &str) -> Option<Date> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let [year, month, day] = fields(text, '-')?;
    let year: i16 = (year.len() == 4 && is_digits(year)).then(|| year.parse().ok())??;
    Date::new(sign * year, two_digits(month)?, two_digits(day)?).ok()
}

/// The time since midnight, which may be a whole day.
fn parse_clock(text: &str) -> Option<SignedDuration> {
    let [hour, minute, second] = fields(text, ':')?;
    let (second, fraction) = second.split_once('.').unwrap_or((second, "0"));
    let nanoseconds = is_digits(fraction).then(|| format!("{fraction:0<9.9}").parse().ok())??;
    let (hour, extra) = two_digits(hour).map(|hour| if hour == 24 { (0, 24) } else { (hour, 0) })?;
    let clock = Time::new(hour, two_digits(minute)?, two_digits(second)?, nanoseconds)
        .ok()?
        .duration_since(Time::midnight());
    (extra == 0 || clock.is_zero()).then(|| clock + SignedDuration::from_hours(extra))
}

/// What stands before any zone, and that zone.
fn split_zone(text: &str) -> Option<(&str, Option<i16>)> {
    match text.as_bytes() {
        [.., b'Z'] => Some((&text[..text.len() - 1], Some(0))),
        [.., sign @ (b'+' | b'-'), _, _, b':', _, _] => {
            let (before, zone) = text.split_at(text.len() - "+00:00".len());
            let [hours, minutes] = fields(&zone[1..], ':')?.map(|it| two_digits(it).map(i16::from));
            let ahead = hours? * 60 + minutes.filter(|&minutes| minutes < 60)?;
            (i64::from(ahead) <= OFFSET_MINUTES_MAX)
                .then_some((before, Some(if *sign == b'-' { -ahead } else { ahead })))
        }
        _ => Some((text, None)),
    }
}

/// The sum of some parts of a duration, each a number and then the letter of its unit. Only seconds have a fraction.
fn parse_parts(mut text: &str, units: &[(char, u32)]) -> Option<Decimal> {
    let mut sum = Decimal::ZERO;
    for &(letter, size) in units {
        if let Some((count, rest)) = text.split_once(letter) {
            let (whole, fraction) = count.split_once('.').filter(|_| letter == 'S').unwrap_or((count, "0"));
            (is_digits(whole) && is_digits(fraction)).then_some(())?;
            sum = sum.checked_add(decimal(count)?.checked_mul(size.into())?)?;
            text = rest;
        }
    }
    text.is_empty().then_some(sum)
}

pub(super) fn parse(text: &str, target: Target) -> Option<Atomic<'static>> {
    if let Target::YearMonthDuration | Target::DayTimeDuration = target {
        let (sign, text) =
            text.strip_prefix('-').map_or((Decimal::ONE, text), |rest| (Decimal::NEGATIVE_ONE, rest));
        let parts = text.strip_prefix('P').filter(|parts| !parts.is_empty() && !parts.ends_with('T'))?;
        if target == Target::YearMonthDuration {
            return (sign * parse_parts(parts, &[('Y', 12), ('M', 1)])?).to_i32().map(Atomic::Months);
        }
        let (days, rest) = parts.split_once('T').unwrap_or((parts, ""));
        let seconds = parse_parts(days, &[('D', 86_400)])?
            .checked_add(parse_parts(rest, &[('H', 3600), ('M', 60), ('S', 1)])?)?;
        return duration_of(sign * seconds).map(Atomic::Duration);
    }
    let (text, offset_minutes) = split_zone(text)?;
    let (date, clock) = match target {
        Target::Date => (parse_date(text)?, SignedDuration::ZERO),
        Target::Time => (DAY_OF_TIMES, parse_clock(text)?),
        _ => text.split_once('T').and_then(|(date, clock)| parse_date(date).zip(parse_clock(clock)))?,
    };
    Some(Moment { local: DateTime::from(date).checked_add(clock).ok()?, offset_minutes }.typed(target))
}

fn parts_text<const N: usize>(parts: [(Decimal, char); N]) -> String {
    let mut text = String::new();
    for (count, letter) in parts.into_iter().filter(|(count, _)| !count.is_zero()) {
        write!(text, "{}{letter}", count.abs().normalize()).expect("a string has room");
    }
    text
}

pub(super) fn months_text(months: i32) -> String {
    match parts_text([((months / 12).into(), 'Y'), ((months % 12).into(), 'M')]) {
        _ if months == 0 => "P0M".into(),
        parts => format!("{}P{parts}", if months < 0 { "-" } else { "" }),
    }
}

/// Its days, hours, minutes and seconds, each with its sign.
pub(crate) fn duration_parts(duration: SignedDuration) -> [Decimal; 4] {
    let hours = duration.as_hours();
    [
        (hours / 24).into(),
        (hours % 24).into(),
        (duration.as_mins() % 60).into(),
        seconds_of(duration) % Decimal::from(60),
    ]
}

pub(super) fn duration_text(duration: SignedDuration) -> String {
    let [days, hours, minutes, seconds] = duration_parts(duration);
    let sign = if duration.is_negative() { "-" } else { "" };
    match (parts_text([(days, 'D')]), parts_text([(hours, 'H'), (minutes, 'M'), (seconds, 'S')])) {
        _ if duration.is_zero() => "PT0S".into(),
        (days, rest) if rest.is_empty() => format!("{sign}P{days}"),
        (days, rest) => format!("{sign}P{days}T{rest}"),
    }
}
