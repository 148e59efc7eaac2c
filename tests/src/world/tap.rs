//! Watches every message that arrives: who could read which document, and a fingerprint of the whole run.

use std::collections::BTreeMap;

use memchr::memmem::Finder;
use tokio::time::Instant;

use crate::history::{Doc, Node, Time};

const MARK: &str = "<!--document ";

/// The second byte of a message that `netx_schemas::pack` has compressed.
const COMPRESSED: u8 = 1;

/// The comment by which the tap knows a document, in whatever kind of message it travels.
pub(super) fn mark(document: Doc) -> String {
    format!("{MARK}{document}-->")
}

pub(super) struct Tap {
    began: Instant,
    finder: Finder<'static>,
    /// When each readable copy of a document reached a node.
    pub(super) copies: BTreeMap<(Node, Doc), Vec<Time>>,
    pub(super) fingerprint: blake3::Hasher,
}

impl Tap {
    pub(super) fn new() -> Self {
        let fingerprint = blake3::Hasher::new();
        Self { began: Instant::now(), finder: Finder::new(MARK), copies: BTreeMap::new(), fingerprint }
    }

    pub(super) fn observe(&mut self, from: Node, to: Node, message: &[u8]) {
        let now = self.began.elapsed();
        for number in [now.as_micros() as u64, from as u64, to as u64] {
            self.fingerprint.update(&number.to_le_bytes());
        }
        self.fingerprint.update(message);
        tracing::trace!(from, to, kind = message.first(), bytes = message.len(), "arrived");

        let inflated = match message {
            [_, COMPRESSED, block @ ..] => lz4_flex::decompress_size_prepended(block).ok(),
            _ => None,
        };
        let plain = inflated.as_deref().unwrap_or(message);
        for start in self.finder.find_iter(plain) {
            let digits = plain[start + MARK.len()..].iter().take_while(|byte| byte.is_ascii_digit());
            let document = digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
            self.copies.entry((to, document)).or_default().push(now);
        }
    }
}
