//! A filter as its user wrote it. The node that is given one checks it.

use netx_xpath::{Expression, FilterSource};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// One XPath, or several of which any may match. A string converts into one.
///
/// ```
/// # use netx::Filter;
/// let cap = "urn:oasis:names:tc:emergency:cap:1.2";
/// let severe = Filter::new("//cap:severity = 'Severe'").namespace("cap", cap);
/// let wanted = Filter::any([severe, "//magnitude > 6".into()]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter(pub(crate) FilterSource);

impl Filter {
    /// Matches a document if the XPath's value there converts to true.
    pub fn new(xpath: impl Into<String>) -> Self {
        Self(Expression { xpath: xpath.into(), ..Expression::default() }.into())
    }

    /// Matches a document that meets a keyword query, such as `flood (warning OR watch) -test`.
    pub fn words(query: &str) -> Self {
        Self::new("").with_words(query)
    }

    /// Also asks for a keyword query, in each alternative that has none yet.
    #[must_use]
    pub fn with_words(mut self, query: &str) -> Self {
        for expression in &mut self.0.any {
            expression.words.get_or_insert_with(|| query.into());
        }
        self
    }

    /// Has its words lie within the nodes that an XPath selects.
    #[must_use]
    pub fn words_in(mut self, xpath: &str) -> Self {
        self.0
            .any
            .iter_mut()
            .flat_map(|it| &mut it.words)
            .for_each(|words| words.within = Some(xpath.into()));
        self
    }

    /// Lets a word's other forms in a language count too, such as `english` or `de`.
    #[must_use]
    pub fn stem(mut self, language: &str) -> Self {
        self.0
            .any
            .iter_mut()
            .flat_map(|it| &mut it.words)
            .for_each(|words| words.stem = Some(language.into()));
        self
    }

    /// Matches the events that a Windows QueryList selects and does not suppress.
    pub fn query_list(xml: &str) -> Result<Self, Error> {
        Ok(Self(FilterSource::of_query_list(xml)?))
    }

    /// Matches what any of `filters` does.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        Self(FilterSource { any: filters.into_iter().flat_map(|filter| filter.0.any).collect() })
    }

    /// Binds a prefix, in each XPath that has no binding for it yet.
    #[must_use]
    pub fn namespace(mut self, prefix: &str, uri: &str) -> Self {
        for expression in &mut self.0.any {
            expression.namespaces.entry(prefix.into()).or_insert_with(|| uri.into());
        }
        self
    }

    /// Keeps to the letter of XPath 1.0, where a name without a prefix is in no namespace.
    #[must_use]
    pub fn strict(mut self) -> Self {
        self.0.any.iter_mut().for_each(|expression| expression.strict = true);
        self
    }
}

impl From<&str> for Filter {
    fn from(xpath: &str) -> Self {
        Self::new(xpath)
    }
}

impl From<String> for Filter {
    fn from(xpath: String) -> Self {
        Self::new(xpath)
    }
}

impl Serialize for Filter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = serde_json::Value::deserialize(deserializer)?;
        FilterSource::from_json(&json).map(Self).map_err(de::Error::custom)
    }
}

#[cfg(feature = "http")]
#[doc(hidden)]
impl schemars::JsonSchema for Filter {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Filter".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "object",
            "description": "An `xpath`, `words` or both; or `any` of several filters; or a Windows `query_list`.",
            "properties": {
                "xpath": { "type": "string" },
                "namespaces": { "type": "object", "additionalProperties": { "type": "string" } },
                "strict": { "type": "boolean" },
                "words": { "type": "string" },
                "in": { "type": "string" },
                "stem": { "type": "string" },
                "any": { "type": "array", "minItems": 1, "items": generator.subschema_for::<Self>() },
                "query_list": { "type": "string" },
            },
        })
    }
}
