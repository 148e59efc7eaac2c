//! `id()`. An ID is an `xml:id`, or an attribute that the document's own DTD declares as one.

use std::collections::{HashMap, HashSet};

use roxmltree::NS_XML_URI;

use super::compare::LOOKUP;
use super::sets::Collector;
use super::{Evaluator, Focus, Item, Result, TryAny};
use crate::scalar::is_space;
use crate::syntax::{Expr, Type};

impl<'a> Evaluator<'a> {
    pub(super) fn by_id(&self, wanted: Expr<'a>, focus: Focus) -> Result<Vec<Item>> {
        let ids = match self.memo().ids.get() {
            Some(known) => known,
            None => self.index_ids().map(|ids| self.memo().ids.get_or_init(|| ids))?,
        };
        let mut set = Collector::new(self);
        let mut add = |list: &str| {
            for id in list.split(is_space) {
                self.work().spend(LOOKUP + id.len() / 2)?;
                ids.get(id).map(|&element| set.push(element)).transpose()?;
            }
            Ok(false)
        };
        match wanted.value_type() {
            Type::Nodes => self.any(wanted, focus, &mut |item| add(&self.string_value(item)?))?,
            Type::Items => {
                self.atomized(wanted, focus)?.into_iter().try_any(|value| add(&value.into_text()))?
            }
            _ => add(&self.string(wanted, focus)?)?,
        };
        set.finish()
    }

    fn index_ids(&self) -> Result<HashMap<&'a str, Item>> {
        let prolog = &self.navigator.tree.input_text()[..self.navigator.tree.root_element().range().start];
        self.work().spend(prolog.len() + self.navigator.tree.descendants().len())?;
        let declared = declared_ids(prolog);
        let mut ids = HashMap::new();
        for node in self.navigator.tree.descendants() {
            let element = Item::of(node);
            for (index, attribute) in node.attributes().enumerate() {
                let names = (
                    self.navigator.qualified_name(element)?,
                    self.navigator.qualified_name(element.attribute(index))?,
                );
                self.work().spend(LOOKUP)?;
                let is_xml_id = (attribute.namespace(), attribute.name()) == (Some(NS_XML_URI), "id");
                let id = attribute.value().trim_matches(is_space);
                if (is_xml_id || declared.contains(&names)) && !id.is_empty() {
                    ids.entry(id).or_insert(element);
                }
            }
        }
        Ok(ids)
    }
}

/// The element and attribute of each `<!ATTLIST element ... attribute ID ...>`.
fn declared_ids(prolog: &str) -> HashSet<(&str, &str)> {
    let mut declared = HashSet::new();
    for rest in prolog.split("<!ATTLIST").skip(1) {
        let mut words = rest.split('>').next().unwrap_or(rest).split_ascii_whitespace();
        let Some(element) = words.next() else { continue };
        let pairs = words.clone().zip(words.skip(1));
        declared.extend(pairs.filter(|&(_, kind)| kind == "ID").map(|(attribute, _)| (element, attribute)));
    }
    declared
}
