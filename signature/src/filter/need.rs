//! What a document must have for a filter to match it.

use netx_xpath::syntax::is_space;

use crate::{
    feature::{Key, Name, Position},
    text::{Reading, fold},
};

/// An element or attribute name, a wildcard or the document node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Label<'a> {
    pub(crate) name: Name,
    pub(crate) local: &'a str,
    pub(crate) is_attribute: bool,
}

impl<'a> Label<'a> {
    pub(crate) const DOCUMENT: Self = Self { name: Name::DOCUMENT, local: "/", is_attribute: false };

    pub(crate) fn element(local: Option<&'a str>) -> Self {
        Self {
            name: local.map_or(Name::ANY_ELEMENT, Name::element),
            local: local.unwrap_or("*"),
            is_attribute: false,
        }
    }

    pub(crate) fn attribute(local: Option<&'a str>) -> Self {
        let name = local.map_or(Name::ANY_ATTRIBUTE, Name::attribute);
        Self { name, local: local.unwrap_or("*"), is_attribute: true }
    }

    pub(crate) fn is_wildcard(self) -> bool {
        matches!(self.name, Name::ANY_ELEMENT | Name::ANY_ATTRIBUTE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant<'a> {
    Text(&'a str),
    Number(f64),
    EmptyTextNode,
}

impl Constant<'_> {
    pub(crate) fn hash(self) -> u64 {
        match self {
            Self::Text(text) => Reading::of(&fold(text)).hash(),
            Self::Number(number) => Reading::Number(number).hash(),
            Self::EmptyTextNode => Reading::EMPTY_TEXT_NODE.hash(),
        }
    }
}

/// What must be true of some node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact<'a> {
    Exists,
    Equals(Constant<'a>),
    Has(Position, &'a str),
    AtLeast(f64),
    AtMost(f64),
}

impl Fact<'_> {
    /// Whether it might be true of a text that is all white space, or of none.
    pub(crate) fn allows_blank(self) -> bool {
        match self {
            Self::Exists => true,
            Self::Equals(Constant::Text(text)) | Self::Has(_, text) => text.chars().all(is_space),
            Self::Equals(_) | Self::AtLeast(_) | Self::AtMost(_) => false,
        }
    }
}

/// A fact about some node of a given name, and perhaps of a given parent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Need<'a> {
    pub(crate) label: Label<'a>,
    pub(crate) parent: Option<Label<'a>>,
    /// What the element is known by, or the attribute's element.
    pub(crate) key: Option<Key>,
    pub(crate) fact: Fact<'a>,
}
