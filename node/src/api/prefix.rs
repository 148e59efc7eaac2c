//! Naming a document or a node by the start of its id.

use crate::{DocumentId, Error, ErrorCode, Page};

const DIGITS_MIN: usize = 4;
const DIGITS_MAX: usize = 64;
/// So many match no other id by chance, even on the members that do not answer.
const DIGITS_SURE: usize = 12;

/// Some hexadecimal digits, in lower case.
pub(crate) struct IdPrefix(String);

impl IdPrefix {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_one = (DIGITS_MIN..=DIGITS_MAX).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_one.then(|| Self(text.to_ascii_lowercase()))
    }

    pub(crate) fn of_document(text: &str) -> Result<Self, Error> {
        let complaint =
            format!("a document is named by {DIGITS_MIN} to {DIGITS_MAX} hexadecimal digits of its id");
        Self::parse(text).ok_or_else(|| Error::new(ErrorCode::BadRequest, complaint))
    }

    pub(crate) fn begins(&self, id: impl ToString) -> bool {
        id.to_string().starts_with(&self.0)
    }

    /// The greatest id before those that it begins.
    pub(crate) fn before(&self) -> Option<DocumentId> {
        let DocumentId(mut bytes) = format!("{:0<DIGITS_MAX$}", self.0).parse().ok()?;
        let last = bytes.iter().rposition(|&byte| byte > 0)?;
        bytes[last] -= 1;
        bytes[last + 1..].fill(u8::MAX);
        Some(DocumentId(bytes))
    }

    /// Its one document, given the first two after [`Self::before`].
    pub(crate) fn only_in(&self, page: Page) -> Result<DocumentId, Error> {
        let Self(digits) = self;
        match Vec::from_iter(page.hits.iter().map(|hit| hit.id).filter(|id| self.begins(id)))[..] {
            [first, second, ..] => Err(Error::new(
                ErrorCode::BadRequest,
                format!("several documents' ids begin with {digits}, such as {first} and {second}"),
            )),
            [only] if page.complete || digits.len() >= DIGITS_SURE => Ok(only),
            [] if page.complete => Err(Error::new(
                ErrorCode::UnknownDocument,
                format!(
                    "no stored document's id begins with {digits}; one that was replaced or withdrawn needs its whole id"
                ),
            )),
            _ => {
                let complaint = format!(
                    "some members do not answer, and may store a document whose id begins with {digits}"
                );
                Err(Error::new(ErrorCode::Unreachable, complaint).lacking(page.lacks))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_before_a_prefix_borrows_from_its_last_digit_that_is_not_zero() {
        let before = |text| IdPrefix::parse(text).unwrap().before().map(|id| id.to_string());
        assert_eq!(before("A1000"), Some(format!("{:f<64}", "a0")));
        assert_eq!(before("00001"), Some(format!("{:f<64}", "00000")));
        assert_eq!(before("0000"), None);
    }
}
