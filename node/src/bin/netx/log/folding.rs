//! Counting repeated warnings and errors, in place of logging each.
//!
//! Lower levels are left alone: a member that is down, back and down again must be seen to be down.

use std::{
    collections::HashMap,
    fmt::{self, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber, callsite::Identifier, field::Field};
use tracing_subscriber::layer::{Context, Layer};

const INTERVAL: Duration = Duration::from_secs(60);
/// Of one kind of line, so many that differ are logged in an interval. A stranger can cause any number.
const DIFFERENT_MAX: usize = 20;

/// The lines from one place in the code.
#[derive(Default)]
struct Kind {
    /// Each with how often it has been held back.
    lines: Vec<(String, u64)>,
    others: u64,
}

impl Kind {
    fn admits(&mut self, line: String) -> bool {
        match self.lines.iter().position(|(known, _)| *known == line) {
            Some(at) => self.lines[at].1 += 1,
            None if self.lines.len() == DIFFERENT_MAX => self.others += 1,
            None => {
                self.lines.push((line, 0));
                return true;
            }
        }
        false
    }

    /// Says what was held back. A line that is still being repeated stays folded.
    fn end_interval(&mut self) -> Vec<String> {
        let like = self.lines.last().filter(|_| self.others > 0);
        let others = like.map(|(line, _)| format!("{} more lines were like this: {line}", self.others));
        self.others = 0;
        self.lines.retain(|&(_, repeats)| repeats > 0);
        let repeated = self
            .lines
            .iter_mut()
            .map(|(line, repeats)| format!("repeated {} times: {line}", std::mem::take(repeats)));
        repeated.chain(others).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct Folding(Arc<Mutex<HashMap<Identifier, Kind>>>);

impl Folding {
    pub(super) fn start() -> Self {
        let folding = Self::default();
        tokio::spawn(folding.clone().keep_reporting());
        folding
    }

    async fn keep_reporting(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let reports = Vec::from_iter(self.0.lock().values_mut().flat_map(Kind::end_interval));
            reports.iter().for_each(|report| tracing::warn!("{report}"));
        }
    }
}

impl<S: Subscriber> Layer<S> for Folding {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if *metadata.level() > Level::WARN || metadata.target() == module_path!() {
            return true;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = if field.name() == "message" {
                write!(line, "{value:?}")
            } else {
                write!(line, " {field}={value:?}")
            };
        });
        self.0.lock().entry(metadata.callsite()).or_default().admits(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_counted_until_it_has_paused_for_an_interval() {
        let mut kind = Kind::default();
        assert_eq!(["a", "a", "b", "a"].map(|line| kind.admits(line.into())), [true, false, true, false]);
        assert_eq!(kind.end_interval(), ["repeated 2 times: a"]);
        assert_eq!(["a", "b"].map(|line| kind.admits(line.into())), [false, true]);
        assert_eq!(kind.end_interval(), ["repeated 1 times: a"]);
        assert!(kind.end_interval().is_empty() && kind.admits("a".into()));
    }

    #[test]
    fn a_flood_of_different_lines_is_counted_too() {
        let mut kind = Kind::default();
        assert_eq!((0..100).filter(|number| kind.admits(number.to_string())).count(), DIFFERENT_MAX);
        assert_eq!(kind.end_interval(), ["80 more lines were like this: 19"]);
    }
}
