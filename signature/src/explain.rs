//! Signatures in words and figures, for people.

use std::fmt;

use netx_xpath::{Bounds, Document, Filter};

use crate::{
    DocumentSignature, FilterSignature, Polynomial,
    factors::{is_zero, product, waives},
    feature::{Feature, Position},
    filter::{Constant, Fact, Label, Need, needs},
};

/// Alternatives past this many are only counted.
const SHOWN_MAX: usize = 16;

/// Says what a document must have for the filter to match it, in lines of text.
pub fn describe(filter: &Filter) -> String {
    let alternatives = needs(filter);
    let mut lines = vec![match &alternatives[..] {
        [only] if only.is_empty() => {
            "The filter needs nothing in particular, so it is tried on every document.".into()
        }
        [_] => "A matching document has:".into(),
        all => format!("A matching document has all of one of these {} lists.", all.len()),
    }];
    for (number, needs) in alternatives.iter().enumerate().take(SHOWN_MAX) {
        lines.extend((alternatives.len() > 1).then(|| format!("List {}:", number + 1)));
        let worth_saying = |&(at, need): &(usize, &Need)| {
            !needs[..at].contains(need) && !needs.iter().any(|other| other != need && other.implies(need))
        };
        lines.extend(needs.iter().enumerate().filter(worth_saying).map(|(_, need)| format!("  {need}")));
    }
    lines.extend(left_out(alternatives.len()));
    lines.join("\n")
}

/// Shows the factors and polynomials of the filter's signature and, with a document, the remainders.
pub fn describe_polynomials(filter: &Filter, document: Option<&Document>) -> String {
    let needs = needs(filter);
    let signature = FilterSignature::of(filter);
    let document = document.map(DocumentSignature::of);
    let features = document.as_ref().map(DocumentSignature::features);
    let dividend =
        features.map(|features| if is_zero(features) { Polynomial::default() } else { product(features) });
    let mut lines = Vec::new();
    if let (Some(features), Some(dividend)) = (features, &dividend) {
        lines.push(match dividend.degree() {
            Some(degree) => {
                format!("The document has {} factors, whose product has degree {degree}.", features.len())
            }
            None => {
                "The document has too many names, so its signature is 0, which everything divides.".into()
            }
        });
    }
    for (number, (divisor, intervals)) in signature.alternatives().enumerate().take(SHOWN_MAX) {
        lines.push(format!("Alternative {}:", number + 1));
        let is_waived = |factor: Feature| features.is_some_and(|features| waives(features, factor));
        for &factor in divisor {
            let is_for = |need: &&Need| [need.factor(), need.spelling()].contains(&Some(factor));
            let need = needs.iter().flatten().find(is_for);
            let how =
                if need.is_some_and(|need| need.factor() == Some(factor)) { "" } else { ", so spelled" };
            let remark = match &document {
                _ if is_waived(factor) => " (left out: the document has ANY for this name)",
                Some(document) if !document.dividend().has(factor) => " (missing)",
                _ => "",
            };
            lines
                .extend(need.map(|need| format!("  factor     {:#x}  {need}{how}{remark}", factor.factor())));
        }
        let divisor = product(&Vec::from_iter(divisor.iter().copied().filter(|&factor| !is_waived(factor))));
        lines.push(format!("  polynomial {divisor}"));
        if let Some(dividend) = &dividend {
            let remainder = dividend % &divisor;
            let in_range = document.as_ref().is_some_and(|document| document.spans().meet(intervals));
            let meaning = match (remainder.is_zero(), in_range) {
                (true, true) => "so the document is a candidate",
                (true, false) => "but its numbers are out of range, so the document is no candidate",
                (false, _) => "so the document is no candidate",
            };
            lines.push(format!("  gcd        {}", dividend.gcd(&divisor)));
            lines.push(format!("  remainder  {remainder}, {meaning}"));
        }
    }
    lines.extend(left_out(signature.alternatives().count()));
    lines.join("\n")
}

fn left_out(count: usize) -> Option<String> {
    (count > SHOWN_MAX).then(|| format!("... and {} more.", count - SHOWN_MAX))
}

impl Need<'_> {
    fn implies(&self, other: &Self) -> bool {
        let same_node = self.label == other.label && (other.parent.is_none() || self.parent == other.parent);
        other.fact == Fact::Exists
            && (same_node || other.parent.is_none() && self.parent == Some(other.label))
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_attribute, self.is_wildcard()) {
            (true, true) => write!(f, "an attribute"),
            (false, true) => write!(f, "an element"),
            (true, false) => write!(f, "an attribute {}", self.local),
            (false, false) => write!(f, "an element <{}>", self.local),
        }
    }
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parent {
            _ if self.is_word_or_area() || self.label == Label::NAMESPACE => Ok(()),
            None => write!(f, "{}", self.label),
            Some(Label::DOCUMENT) => write!(f, "the root element <{}>", self.label.local),
            Some(parent) if self.label.is_attribute => write!(f, "{} on <{}>", self.label, parent.local),
            Some(parent) => write!(f, "{} in <{}>", self.label, parent.local),
        }?;
        match self.fact {
            Fact::Exists => Ok(()),
            Fact::Equals(Constant::Text(text) | Constant::Folded(text)) => {
                write!(f, " with the value {text:?}")
            }
            Fact::Equals(Constant::Number(number)) => write!(f, " with the number {number}"),
            Fact::Equals(Constant::EmptyTextNode) => write!(f, " with an empty text node"),
            Fact::Has(_, text) if self.label == Label::WORD => write!(f, "a word that starts with {text:?}"),
            Fact::Has(Position::Start, text) => write!(f, " that starts with {text:?}"),
            Fact::Has(Position::Inside, text) => write!(f, " that contains {text:?}"),
            Fact::Has(Position::End, text) => write!(f, " that ends with {text:?}"),
            Fact::AtLeast(low) => write!(f, " with a number of at least {low}"),
            Fact::AtMost(high) => write!(f, " with a number of at most {high}"),
            Fact::Irregular(_) => write!(f, " whose text may not be cast, which gives a notice"),
            Fact::Namespace("") => write!(f, "an element in no namespace"),
            Fact::Namespace(uri) => write!(f, "an element in the namespace {uri:?}"),
            Fact::Word(_, text) => write!(f, "the word {text:?}"),
            Fact::Meets(Bounds { latitudes: [south, north], longitudes: [west, east] }) => {
                write!(
                    f,
                    "an area that reaches latitudes {south:.3} to {north:.3} and longitudes {west:.3} to {east:.3}"
                )
            }
        }
    }
}
