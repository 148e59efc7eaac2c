//! Filters as JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Expression, FilterError, FilterSource, Keywords, Limits, as_utf_8, query_list};

impl FilterSource {
    /// Reads `{"xpath": ..., "namespaces": ..., "strict": ..., "words": ...}`, `{"any": [filter, ...]}` or
    /// `{"query_list": ...}`.
    pub fn from_json(json: &Value) -> Result<Self, FilterError> {
        let mut any = Vec::new();
        let mut pending = vec![json];
        while let Some(json) = pending.pop() {
            let Value::Object(fields) = json else {
                return Err(FilterError::invalid(
                    r#"a filter must be a JSON object, such as {"xpath": "//a"}"#,
                ));
            };
            if let Some(xml) = fields.get("query_list").filter(|_| fields.len() == 1) {
                any.extend(
                    Self::of_query_list(xml.as_str().ok_or_else(|| must_be("query_list", "a string"))?)?.any,
                );
                continue;
            }
            let Some(list) = fields.get("any") else {
                any.push(Expression::from_json(fields)?);
                continue;
            };
            if let Some(other) = fields.keys().find(|key| *key != "any") {
                return Err(FilterError::invalid(format_args!(r#"unknown field {other:?} beside "any""#)));
            }
            let list = list.as_array().filter(|list| !list.is_empty());
            pending.extend(list.ok_or_else(|| must_be("any", "a list of at least one filter"))?.iter().rev());
        }
        Ok(Self { any })
    }

    /// Whatever any `Query` of a Windows QueryList asks for. The text may still declare its former encoding.
    pub fn of_query_list(xml: &str) -> Result<Self, FilterError> {
        let filters = query_list(as_utf_8(xml).as_bytes(), &Limits::default())?;
        Ok(Self { any: filters.into_values().flat_map(|filter| filter.any).collect() })
    }

    /// The shortest JSON that [`from_json`](Self::from_json) reads as this filter.
    pub fn to_json(&self) -> Value {
        match &self.any[..] {
            [only] => only.to_json(),
            all => json!({ "any": all.iter().map(Expression::to_json).collect::<Vec<_>>() }),
        }
    }
}

impl Expression {
    fn from_json(fields: &Map<String, Value>) -> Result<Self, FilterError> {
        let mut expression = Self::default();
        for (key, value) in fields {
            let text = || value.as_str().map(String::from).ok_or_else(|| must_be(key, "a string"));
            match key.as_str() {
                "xpath" => expression.xpath = text()?,
                "words" => expression.words.get_or_insert_default().query = text()?,
                "in" => expression.words.get_or_insert_default().within = Some(text()?),
                "stem" => expression.words.get_or_insert_default().stem = Some(text()?),
                "strict" => {
                    expression.strict = value.as_bool().ok_or_else(|| must_be(key, "true or false"))?
                }
                "namespaces" => {
                    expression.namespaces = BTreeMap::deserialize(value)
                        .map_err(|_| must_be(key, "an object that gives each prefix its URI"))?;
                }
                _ => {
                    return Err(FilterError::invalid(format_args!(
                        r#"unknown field {key:?}; a filter has "xpath", "namespaces", "strict", "words", "in" and "stem", or "any""#
                    )));
                }
            }
        }
        if expression.words.is_some() && !fields.contains_key("words") {
            return Err(FilterError::invalid(r#"the fields "in" and "stem" need "words""#));
        }
        if !fields.contains_key("xpath") && expression.words.is_none() {
            return Err(FilterError::invalid(r#"a filter needs the field "xpath", "words" or "any""#));
        }
        Ok(expression)
    }

    fn to_json(&self) -> Value {
        let mut json = json!({});
        if !self.xpath.is_empty() || self.words.is_none() {
            json["xpath"] = json!(self.xpath);
        }
        if let Some(Keywords { query, within, stem }) = &self.words {
            json["words"] = json!(query);
            within.iter().for_each(|within| json["in"] = json!(within));
            stem.iter().for_each(|stem| json["stem"] = json!(stem));
        }
        if !self.namespaces.is_empty() {
            json["namespaces"] = json!(self.namespaces);
        }
        if self.strict {
            json["strict"] = true.into();
        }
        json
    }
}

fn must_be(field: &str, what: &str) -> FilterError {
    FilterError::invalid(format_args!("the field {field:?} must be {what}"))
}
