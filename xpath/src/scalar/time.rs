//! Times as documents write them: ISO 8601, XML Schema, RFC 2822 and their near misses.
//!
//! jiff's own reader of RFC 2822 takes every zone that it does not know for UTC, so the fields are read here.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use jiff::fmt::temporal::Pieces;

use super::zone::offset_minutes;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The calendar repeats after 400 years, which brings any year within jiff's range.
const CYCLE_YEARS: i64 = 400;
const CYCLE_HOURS: i64 = 146_097 * 24;

const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const MONTHS: &str = "january february march april may june july august september october november december";

/// What `seconds()` gives in a filter: the seconds since 1970 of a date or a time, or NaN.
pub fn seconds(text: &str) -> f64 {
    time(text).map_or(f64::NAN, |time| time.as_secs_f64())
}

/// The time since 1970 of a date or a time, which is in UTC if it has no zone.
pub(crate) fn time(text: &str) -> Option<SignedDuration> {
    let text = text.trim();
    let Ok(pieces) = Pieces::parse(text.strip_suffix("UTC").map_or(text, str::trim_end)) else {
        return Reader(text).time();
    };
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset.seconds(),
        None if pieces.time_zone_annotation().is_some() => return None,
        None => 0,
    };
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(civil.duration_since(EPOCH) - SignedDuration::from_secs(offset.into()))
}

fn midnight(year: i64, month: i64, day: i64) -> Option<SignedDuration> {
    let date = Date::new(year.rem_euclid(CYCLE_YEARS) as i16, month as i8, day as i8).ok()?;
    let cycles = SignedDuration::from_hours(year.div_euclid(CYCLE_YEARS) * CYCLE_HOURS);
    Some(DateTime::from(date).duration_since(EPOCH) + cycles)
}

/// The place, from 1, of the name that `word` spells with three letters or more.
fn place_among(names: &str, word: &str) -> Option<i64> {
    let is_spelled =
        |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.split(' ').zip(1..).find(|(name, _)| word.len() >= 3 && is_spelled(name)).map(|(_, place)| place)
}

/// The text that is still to be read. White space may stand before any field.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn time(self) -> Option<SignedDuration> {
        let after_weekday = |read: fn(Self) -> Option<SignedDuration>| {
            let mut rest = self;
            rest.weekday().and_then(|()| read(rest)).or_else(|| read(self))
        };
        after_weekday(Self::date_then_clock).or_else(|| after_weekday(Self::clock_then_year))
    }

    fn date_then_clock(mut self) -> Option<SignedDuration> {
        let date = self.attempt(Self::numeric_date).or_else(|| self.named_date())?;
        let clock = self.attempt(Self::clock).unwrap_or_default();
        let offset = self.attempt(Self::zone);
        let offset = match self.0.trim_start() {
            "" => offset.unwrap_or_default(),
            rest => {
                // A comment that stands in place of the zone is likely to name it.
                let comment = rest.strip_prefix('(')?.strip_suffix(')')?;
                offset.or_else(|| Self(comment).whole(Self::zone))?
            }
        };
        Some(date + clock - offset)
    }

    /// `Mar 4 13:00:00 CET 2026`, as `date` writes it.
    fn clock_then_year(mut self) -> Option<SignedDuration> {
        let month = self.month()?;
        let day = self.day()?;
        let clock = self.clock()?;
        let offset = self.attempt(Self::zone).unwrap_or_default();
        let year = self.whole(|rest| rest.number(4..=4))?;
        Some(midnight(year, month, day)? + clock - offset)
    }

    /// The weekday adds nothing to the date, so it may be wrong, or before a comma in any language.
    fn weekday(&mut self) -> Option<()> {
        let word = self.word();
        self.eat(".");
        (self.eat(",") || place_among(WEEKDAYS, word).is_some()).then_some(())
    }

    /// `2026-03-04`
    fn numeric_date(&mut self) -> Option<SignedDuration> {
        let year = self.sign().unwrap_or(1) * self.number(4..=10)?;
        let separator = ["-", "/"].into_iter().find(|separator| self.eat(separator))?;
        let month = self.number(1..=2)?;
        self.eat(separator).then_some(())?;
        midnight(year, month, self.number(1..=2)?)
    }

    /// `4 Mar 2026` or `March 4th, 2026`
    fn named_date(&mut self) -> Option<SignedDuration> {
        let leading_day = self.attempt(Self::day);
        let month = self.month()?;
        let day = leading_day.or_else(|| self.day())?;
        let digits = self.digits();
        let year = match (digits.len(), digits.parse().ok()?) {
            // These are an hour.
            _ if self.0.starts_with(':') => return None,
            (2, year @ ..50) => 2000 + year,
            (2 | 3, year) => 1900 + year,
            (4, year) => year,
            _ => return None,
        };
        midnight(year, month, day)
    }

    fn day(&mut self) -> Option<i64> {
        let day = self.number(1..=2)?;
        self.eat_any(&["st", "nd", "rd", "th"]);
        self.eat_any(&[",", ".", "-", "/"]);
        Some(day)
    }

    fn month(&mut self) -> Option<i64> {
        let month = place_among(MONTHS, self.word())?;
        self.eat(".");
        self.eat_any(&[",", "-", "/"]);
        Some(month)
    }

    /// The time since midnight.
    fn clock(&mut self) -> Option<SignedDuration> {
        self.eat_any(&["T", ",", "at"]);
        let hour = self.number(1..=2)?;
        self.eat(":").then_some(())?;
        let minute = self.number(1..=2).filter(|&minute| minute < 60)?;
        let second = if self.eat(":") { self.number(1..=2).filter(|&second| second <= 60)? } else { 0 };
        let nanoseconds =
            if self.eat_any(&[".", ","]) { format!("{:0<9.9}", self.digits()).parse().ok()? } else { 0 };
        let hour = match hour {
            ..=12 if self.eat_any(&["am", "a.m."]) => hour % 12,
            ..=23 if self.eat_any(&["pm", "p.m."]) => hour % 12 + 12,
            _ => hour,
        };
        // A leap second counts as the one before it, as it does in jiff.
        let clock = SignedDuration::new(hour * 3600 + minute * 60 + second.min(59), nanoseconds);
        (clock <= SignedDuration::from_hours(24)).then_some(clock)
    }

    /// `CET`, `+0100`, `GMT+1` or `+01:00 CET`, as the time ahead of UTC.
    fn zone(&mut self) -> Option<SignedDuration> {
        let minutes = match self.word() {
            "" => {
                let minutes = self.offset_minutes()?;
                // The digits settle what a name after them means.
                self.word();
                minutes
            }
            name => match offset_minutes(name)? {
                0 => self.attempt(Self::offset_minutes).unwrap_or(0),
                minutes => minutes,
            },
        };
        Some(SignedDuration::from_mins(minutes))
    }

    fn offset_minutes(&mut self) -> Option<i64> {
        let sign = self.sign()?;
        let digits = self.digits();
        let number: i64 = digits.parse().ok()?;
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.eat(":") => (number, self.number(1..=2)?),
            1 | 2 => (number, 0),
            3 | 4 => (number / 100, number % 100),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then(|| sign * (hours * 60 + minutes))
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat_any(&["-", "\u{2212}"]) { Some(-1) } else { self.eat("+").then_some(1) }
    }

    fn number(&mut self, length: RangeInclusive<usize>) -> Option<i64> {
        Some(self.digits()).filter(|digits| length.contains(&digits.len()))?.parse().ok()
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    fn word(&mut self) -> &'a str {
        self.take_while(char::is_alphabetic)
    }

    fn take_while(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        self.0 = text.trim_start_matches(belongs);
        &text[..text.len() - self.0.len()]
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let parts = self.0.trim_start().split_at_checked(wanted.len());
        let Some((_, rest)) = parts.filter(|(start, _)| start.eq_ignore_ascii_case(wanted)) else {
            return false;
        };
        self.0 = rest;
        true
    }

    fn eat_any(&mut self, wanted: &[&str]) -> bool {
        wanted.iter().any(|wanted| self.eat(wanted))
    }

    /// Consumes nothing if `read` fails.
    fn attempt<T>(&mut self, read: fn(&mut Self) -> Option<T>) -> Option<T> {
        let mut rest = *self;
        read(&mut rest).inspect(|_| *self = rest)
    }

    /// Fails unless `read` consumes everything.
    fn whole<T>(mut self, read: fn(&mut Self) -> Option<T>) -> Option<T> {
        read(&mut self).filter(|_| self.0.is_empty())
    }
}
