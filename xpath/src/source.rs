//! Filters as users write them.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// One XPath, with what is needed to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Expression {
    /// The XPath, which may be empty if there are `words`.
    pub xpath: String,
    /// The namespace URI of each prefix.
    pub namespaces: BTreeMap<String, String>,
    /// Whether to read it exactly as XPath 1.0 says.
    pub strict: bool,
    /// A keyword query that a document must meet as well.
    #[serde(with = "encoded")]
    pub words: Option<Keywords>,
}

/// A keyword query with its options.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Keywords {
    /// The words and operators.
    pub query: String,
    /// An XPath for the nodes within which the words must lie. It is read as its expression's own is.
    pub within: Option<String>,
    /// The language in which a word's other forms count too.
    pub stem: Option<String>,
}

impl From<&str> for Keywords {
    fn from(query: &str) -> Self {
        Self { query: query.into(), ..Self::default() }
    }
}

/// The first two variants are how format 1 stores keywords. In those a `*` is punctuation.
mod encoded {
    use std::borrow::Cow;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Keywords;

    #[derive(Serialize, Deserialize)]
    enum Encoded<'a> {
        None,
        Plain(Cow<'a, str>),
        Full(Cow<'a, Keywords>),
    }

    pub(super) fn serialize<S: Serializer>(
        words: &Option<Keywords>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match words {
            None => Encoded::None,
            Some(Keywords { query, within: None, stem: None }) if !query.contains('*') => {
                Encoded::Plain(query.into())
            }
            Some(keywords) => Encoded::Full(Cow::Borrowed(keywords)),
        }
        .serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Keywords>, D::Error> {
        Ok(match Encoded::deserialize(deserializer)? {
            Encoded::None => None,
            Encoded::Plain(query) => Some(query.replace('*', "_").as_str().into()),
            Encoded::Full(keywords) => Some(keywords.into_owned()),
        })
    }
}

/// A filter before it is compiled. It matches a document if any of its expressions does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FilterSource {
    /// The alternatives.
    pub any: Vec<Expression>,
}

impl From<&str> for Expression {
    fn from(xpath: &str) -> Self {
        Self { xpath: xpath.to_owned(), ..Self::default() }
    }
}

impl From<Expression> for FilterSource {
    fn from(expression: Expression) -> Self {
        Self { any: vec![expression] }
    }
}

impl From<&str> for FilterSource {
    fn from(xpath: &str) -> Self {
        Expression::from(xpath).into()
    }
}

/// As it could be typed: a bare XPath if it is no more, and otherwise JSON.
impl fmt::Display for FilterSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.any[..] {
            [only] if *only == Expression::from(&*only.xpath) => f.write_str(&only.xpath),
            _ => self.to_json().fmt(f),
        }
    }
}
