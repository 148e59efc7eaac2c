//! Where an unnamed subscription goes on when it is made again.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use netx::NodeId;

/// It covers deliveries that were on their way, and clocks that differ.
const OVERLAP: Duration = Duration::from_secs(60);

/// When and by whom.
type Publication = (Timestamp, NodeId);

/// How far the stream has been read, and the publications that a replay from a little before that would repeat.
pub(crate) struct Recent {
    began: Timestamp,
    /// It goes by the events and not by the clock, since a slow handler may be far behind.
    reached: Timestamp,
    publications: BTreeSet<Publication>,
    /// Those from before the last break. New events may overtake their replay, so time does not prune them.
    before_break: BTreeSet<Publication>,
}

impl Recent {
    pub(crate) fn new(began: Timestamp) -> Self {
        Self { began, reached: began, publications: BTreeSet::new(), before_break: BTreeSet::new() }
    }

    /// The time from which a new connection replays.
    pub(crate) fn resume(&mut self) -> Timestamp {
        self.before_break.clone_from(&self.publications);
        self.began.max(self.reached - OVERLAP)
    }

    /// The node had nothing to send.
    pub(super) fn note_quiet(&mut self, now: Timestamp) {
        self.reached = now;
    }

    /// False if it is a repeat.
    pub(super) fn note(&mut self, publication: Publication, now: Timestamp) -> bool {
        self.reached = publication.0.clamp(self.began.min(now), now);
        while self.publications.first().is_some_and(|&(published, _)| published < self.reached - 2 * OVERLAP)
        {
            self.publications.pop_first();
        }
        self.publications.insert(publication) && !self.before_break.contains(&publication)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_is_behind_goes_on_from_its_last_event_and_gets_no_repeat() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let publication = |second| (at(second), "ab".repeat(32).parse().unwrap());
        let mut recent = Recent::new(at(1000));
        assert_eq!(recent.resume(), at(1000));
        assert!(recent.note(publication(2000), at(5000)));
        assert_eq!(recent.resume(), at(1940));

        assert!(recent.note(publication(6000), at(6000)));
        assert!(!recent.note(publication(2000), at(6000)));
        assert!(recent.note(publication(2001), at(6000)));
        recent.note_quiet(at(7000));
        assert_eq!(recent.resume(), at(6940));
    }
}
