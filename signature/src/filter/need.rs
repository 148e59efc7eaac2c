//! What a document must have for a filter to match it.

use netx_xpath::{
    Bounds,
    syntax::{Comparison, is_space},
    words::Word,
};

use crate::{
    feature::{Feature, Key, Name, Position, Spelling},
    text::{Reading, fold},
};

/// An element or attribute name, a wildcard, the document node, or what stands for all words, areas or
/// namespaces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Label<'a> {
    pub(crate) name: Name,
    pub(crate) local: &'a str,
    pub(crate) is_attribute: bool,
}

impl<'a> Label<'a> {
    pub(crate) const DOCUMENT: Self = Self { name: Name::DOCUMENT, local: "/", is_attribute: false };
    pub(crate) const WORD: Self = Self { name: Name::WORD, ..Self::DOCUMENT };
    pub(crate) const NAMESPACE: Self = Self { name: Name::NAMESPACE, ..Self::DOCUMENT };
    pub(crate) const AREA: Self = Self { name: Name::LATITUDE, ..Self::DOCUMENT };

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
    /// A text that may be in another case, or with other white space.
    Folded(&'a str),
    Number(f64),
    EmptyTextNode,
}

impl Constant<'_> {
    pub(crate) fn hash(self) -> u64 {
        match self {
            Self::Text(text) | Self::Folded(text) => Reading::of(&fold(text)).hash(),
            Self::Number(number) => Reading::Number(number).hash(),
            Self::EmptyTextNode => Reading::EMPTY_TEXT_NODE.hash(),
        }
    }

    /// Its feature in the one spelling that it can have. Numbers have no spelling.
    pub(crate) fn spelled(self, name: Name) -> Option<Feature> {
        let value = Feature::value(name, self.hash());
        match self {
            Self::Text(text) if Reading::of(&fold(text)).is_text() => Some(value.spelled(Spelling::of(text))),
            Self::Folded(text) if Reading::of(&fold(text)).is_text() => None,
            _ => Some(value),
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
    /// It is not written as a plain decimal, or with `true` as a plain integer, so a cast of it may fail.
    Irregular(bool),
    /// It is an area that reaches into this box.
    Meets(Bounds),
    /// The document has this word.
    Word(Word, &'a str),
    /// Or an element in this namespace, which is empty for none.
    Namespace(&'a str),
}

impl<'a> Fact<'a> {
    /// What a node must be for a comparison with a constant, or with something else, to be true.
    pub(crate) fn of_comparison(how: Comparison, constant: Option<Constant<'a>>) -> Self {
        match (how, constant) {
            (Comparison::Equal, Some(constant)) => Self::Equals(constant),
            (Comparison::Greater | Comparison::GreaterOrEqual, Some(Constant::Number(low))) => {
                Self::AtLeast(low)
            }
            (Comparison::Less | Comparison::LessOrEqual, Some(Constant::Number(high))) => Self::AtMost(high),
            _ => Self::Exists,
        }
    }

    pub(crate) fn is_structure(self) -> bool {
        matches!(self, Self::Exists | Self::Namespace(_))
    }

    /// Whether it might be true of a text that is all white space, or of none.
    pub(crate) fn allows_blank(self) -> bool {
        match self {
            Self::Exists | Self::Namespace(_) | Self::Irregular(_) => true,
            Self::Equals(Constant::Text(text) | Constant::Folded(text)) | Self::Has(_, text) => {
                text.chars().all(is_space)
            }
            Self::Equals(_) | Self::AtLeast(_) | Self::AtMost(_) | Self::Meets(_) | Self::Word(..) => false,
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
    /// A sibling with a value, as `name` is for `value` in `p[name = 'x' and value = 'y']`.
    pub(crate) sibling: Option<Key>,
    pub(crate) fact: Fact<'a>,
}

impl<'a> Need<'a> {
    pub(crate) fn new(label: Label<'a>, fact: Fact<'a>) -> Self {
        Self { label, parent: None, key: None, sibling: None, fact }
    }

    /// Whether it is about a word or an area, which belong to the document as a whole.
    pub(crate) fn is_word_or_area(&self) -> bool {
        self.label == Label::WORD || matches!(self.fact, Fact::Meets(_))
    }
}
