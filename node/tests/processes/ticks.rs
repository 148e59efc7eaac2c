//! Numbered documents, so that a loss, a repeat or a swap shows in one comparison.

use std::{fs, ops::Range};

use netx::{Document, Event, Receipt, SubscriptionStatus};

use crate::{common::PATIENCE, support::Member};

const NAME: &str = "ticks";

fn tick(number: usize) -> String {
    format!("<tick>{number}</tick>")
}

impl Member {
    pub(crate) fn subscribe(&self, xpath: &str) {
        self.netx::<Event>(&["sub", xpath, "--name", NAME, "--detach"]);
    }

    pub(crate) fn subscription(&self) -> SubscriptionStatus {
        self.netx(&["subs"]).remove(0)
    }

    /// Writes ticks to a folder, and returns its name.
    pub(crate) fn write_ticks(&self, numbers: Range<usize>) -> String {
        let folder = format!("{}-{}", numbers.start, numbers.end);
        fs::create_dir_all(self.home().join(&folder)).unwrap();
        for number in numbers {
            fs::write(self.home().join(format!("{folder}/{number:06}.xml")), tick(number)).unwrap();
        }
        folder
    }

    #[track_caller]
    pub(crate) fn publish(&self, numbers: Range<usize>) {
        let receipts: Vec<Receipt> = self.netx(&["pub", &self.write_ticks(numbers.clone())]);
        assert_eq!(receipts.len(), numbers.len());
    }

    /// Waits for the next documents and acknowledges them. No notice may come between, and none may be late.
    #[track_caller]
    pub(crate) fn receive(&self, count: usize) -> Vec<Document> {
        let count = count.to_string();
        let timeout = PATIENCE.as_secs().to_string();
        let events = self.netx(&["sub", "--name", NAME, "--count", &count, "--timeout", &timeout]);
        let document = |event| match event {
            Event::Document(document) if !document.late => document,
            other => panic!("expected a document in its order, got {other:?}"),
        };
        events.into_iter().map(document).collect()
    }

    /// The next events must be these ticks, and the subscription must have nothing after them.
    #[track_caller]
    pub(crate) fn expect(&self, numbers: Range<usize>) {
        let received = self.receive(numbers.len());
        for (document, number) in received.iter().zip(numbers) {
            assert_eq!(document.xml, tick(number));
        }
        assert_eq!(self.subscription().last_seq, received.last().unwrap().seq);
    }
}
