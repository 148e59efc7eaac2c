//! Times and periods as users write and read them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer, de};

/// A time in microseconds since 1970. A peer's clock may say anything, so it saturates.
pub(crate) fn timestamp(time_us: u64) -> Timestamp {
    time_us.try_into().ok().and_then(|us| Timestamp::from_microsecond(us).ok()).unwrap_or(Timestamp::MAX)
}

/// Reads `90s`, `2h` or `1d 12h`, and `all` as [`Duration::MAX`].
pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    match text {
        "all" => Ok(Duration::MAX),
        _ => humantime::parse_duration(text)
            .map_err(|cause| format!("{text:?} is not a period such as 90s, 2h or 7d: {cause}")),
    }
}

pub(crate) fn serialize<S: Serializer>(period: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    match *period {
        None => serializer.serialize_none(),
        Some(Duration::MAX) => serializer.serialize_str("all"),
        Some(period) => serializer.collect_str(&humantime::format_duration(period)),
    }
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    Option::<String>::deserialize(deserializer)?.as_deref().map(parse).transpose().map_err(de::Error::custom)
}
