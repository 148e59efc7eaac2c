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
    pub words: Option<String>,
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
