//! A member's name for people.

/// A member's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The name.
    pub text: String,
    /// Whether an admin has vouched for it. Otherwise the member chose it itself.
    pub is_vouched: bool,
}

pub(crate) const LABEL_BYTES_MAX: usize = 128;

pub(crate) fn is_label(text: &str) -> bool {
    text.len() <= LABEL_BYTES_MAX && !text.contains(char::is_control)
}
