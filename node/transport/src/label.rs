//! The name that a member gives itself.

pub(crate) const LABEL_BYTES_MAX: usize = 128;

pub(crate) fn is_label(text: &str) -> bool {
    text.len() <= LABEL_BYTES_MAX && !text.contains(char::is_control)
}
