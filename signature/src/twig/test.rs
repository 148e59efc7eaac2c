//! What a twig asks of one node.

use std::borrow::Cow;

use netx_xpath::{
    roxmltree::Node,
    syntax::{Comparison, number},
};

/// A node of a document.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Node(Node<'a, 'a>),
    /// An attribute's value.
    Value(&'a str),
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Test {
    /// Its string value is, or is not, this.
    Text { is_equal: bool, text: Box<str> },
    /// Its value as a number compares so with the `f64` that has these bits.
    Number { how: Comparison, bits: u64, strict: bool },
    /// It is in this namespace, which is empty for none.
    Namespace(Box<str>),
}

impl Test {
    /// Adds to `work` in the evaluator's units.
    pub(super) fn passes(&self, subject: Subject, work: &mut u64) -> bool {
        match (self, subject) {
            (Self::Text { is_equal, text }, _) => {
                let mut rest = &**text;
                *work += text.len() as u64 / 32;
                let agrees = all_pieces(subject, work, |piece| {
                    rest.strip_prefix(piece).map(|after| rest = after).is_some()
                });
                (agrees && rest.is_empty()) == *is_equal
            }
            (&Self::Number { how, bits, strict }, _) => {
                let mut value = Cow::Borrowed("");
                all_pieces(subject, work, |piece| {
                    value += piece;
                    true
                });
                *work += 3 + value.len() as u64 / 4;
                how.holds(number(&value, strict), f64::from_bits(bits))
            }
            (Self::Namespace(uri), Subject::Node(node)) => {
                *work += uri.len() as u64 / 128;
                node.tag_name().namespace().unwrap_or_default() == &**uri
            }
            (Self::Namespace(_), Subject::Value(_)) => false,
        }
    }
}

/// Whether `take` accepts each piece of the string value.
fn all_pieces<'a>(subject: Subject<'a>, work: &mut u64, mut take: impl FnMut(&'a str) -> bool) -> bool {
    match subject {
        Subject::Value(value) => take(value),
        Subject::Node(node) => node
            .descendants()
            .inspect(|_| *work += 1)
            .filter(Node::is_text)
            .all(|text| take(text.text().unwrap_or_default())),
    }
}
