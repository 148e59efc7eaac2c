//! A time, given as such or by how long ago it was.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Timestamp, civil::Date, tz::Offset};
use netx_schemas::pull;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, ErrorCode, api::period};

/// A time. A [`Timestamp`] converts into one, and so does a [`Duration`], which is so long ago.
///
/// It reads and shows as `90s`, `1d 12h`, `all`, `2026-01-31T12:00:00Z` or `2026-01-31`, which is in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(pub(crate) pull::Moment);

impl Moment {
    /// The time that it stands for now, which is no earlier than 1970.
    pub fn time(self) -> Timestamp {
        super::period::timestamp(self.0.time_us(netx_store::Clock::system().now_us()))
    }
}

impl From<Duration> for Moment {
    fn from(age: Duration) -> Self {
        Self(pull::Moment::Ago(age))
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self(pull::Moment::At(time.as_microsecond().try_into().unwrap_or(0)))
    }
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // A date would also be read from a time with no zone, which it is better to refuse.
        let day = Some(text)
            .filter(|text| text.len() == "2026-01-31".len())
            .and_then(|text| text.parse::<Date>().ok());
        let time = text.parse().ok().or_else(|| Offset::UTC.to_timestamp(day?.into()).ok());
        time.map(Self::from).or_else(|| period::parse(text).ok().map(Self::from)).ok_or_else(|| {
            let forms =
                "a period such as 90s, 2h or 7d, or a time with its zone such as 2026-01-31T12:00:00Z";
            Error::new(ErrorCode::BadRequest, format!("{text:?} is not {forms}"))
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            pull::Moment::Ago(Duration::MAX) => f.write_str("all"),
            pull::Moment::Ago(age) => humantime::format_duration(age).fmt(f),
            pull::Moment::At(time_us) => period::timestamp(time_us).fmt(f),
        }
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
