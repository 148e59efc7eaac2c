//! The table of XPaths by which documents name themselves and each other.

use std::sync::Arc;

use netx_schemas::{act::Effect, encode};
use netx_xpath::{
    Context, Document, Filter, FilterError, Limits, Scalar, Undecided, syntax::seconds, values,
};
use serde::{Deserialize, Serialize};

use super::{Citation, Key};

/// Only a document's last so many keys count, and its last so many citations. Those of a chain come oldest first.
const KEYS_MAX: usize = 512;

/// The identifiers in a message's references that are of its own sender. CAP 1.1 and 1.2 write `sender,identifier,sent`,
/// CAP 1.0 writes `identifier/sender`, and some senders write only the identifier.
const CAP_CITES: &str = "for $list in /alert/references ! normalize-space(), $own in normalize-space(/alert/sender) return (
    tail(tokenize(' ' || replace($list, ' ?, ?', ','), ' ' || $own || ',', 'q')) ! substring-before(. || ',', ','),
    tokenize($list)[not(contains(., ','))] ! substring-before(. || '/' || $own, '/' || $own))";

/// One row of the table. All but its name are XPaths, which start at the document node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CitationRule {
    /// It takes the place of any earlier rule with this name.
    pub name: String,
    /// Which documents it is for. None switches it off.
    pub documents: Option<String>,
    /// What a document is cited by.
    pub key: Option<String>,
    /// The keys that it cites.
    pub cites: Option<String>,
    /// It can cite only documents for which this is the same.
    pub sender: Option<String>,
    /// When it was written. A correction that is published first does not bear on what was written after it.
    pub issued: Option<String>,
    /// When it ends, which is the latest of these times.
    pub expires: Option<String>,
    /// Whether it ends what it cites, with nothing in its place.
    pub cancels: Option<String>,
    /// Whether what it cites stays in force.
    pub mentions: Option<String>,
}

impl CitationRule {
    fn built_in() -> [Self; 2] {
        let xpath = |text: &str| Some(text.to_owned());
        [
            Self {
                name: "cap".into(),
                documents: xpath("/alert[identifier and sender]"),
                key: xpath("/alert/identifier"),
                cites: xpath(CAP_CITES),
                sender: xpath("/alert/sender"),
                issued: xpath("/alert/sent"),
                expires: xpath("/alert/info/expires"),
                cancels: xpath("normalize-space(/alert/msgType) = 'Cancel'"),
                mentions: xpath("normalize-space(/alert/msgType) = 'Ack'"),
            },
            Self {
                name: "voevent".into(),
                documents: xpath("/VOEvent/@ivorn"),
                key: xpath("/VOEvent/@ivorn"),
                cites: xpath("/VOEvent/Citations/EventIVORN[@cite = 'supersedes' or @cite = 'retraction']"),
                issued: xpath("/VOEvent/Who/Date"),
                expires: xpath("/VOEvent/Why/@expires"),
                cancels: xpath("/VOEvent/Citations/EventIVORN/@cite = 'retraction'"),
                ..Self::default()
            },
        ]
    }
}

/// A rule has a faulty XPath.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the citation rule {name:?} is faulty: {cause}")]
pub struct RuleError {
    name: String,
    cause: FilterError,
}

#[derive(Debug)]
struct Compiled {
    source: CitationRule,
    documents: Option<Filter>,
    key: Option<Filter>,
    cites: Option<Filter>,
    sender: Option<Filter>,
    issued: Option<Filter>,
    expires: Option<Filter>,
    cancels: Option<Filter>,
    mentions: Option<Filter>,
}

impl Compiled {
    fn new(source: CitationRule) -> Result<Self, RuleError> {
        let compile = |xpath: &Option<String>| {
            let filter = xpath.as_deref().map(|xpath| Filter::compile(&xpath.into(), &Limits::default()));
            filter.transpose().map_err(|cause| RuleError { name: source.name.clone(), cause })
        };
        Ok(Self {
            documents: compile(&source.documents)?,
            key: compile(&source.key)?,
            cites: compile(&source.cites)?,
            sender: compile(&source.sender)?,
            issued: compile(&source.issued)?,
            expires: compile(&source.expires)?,
            cancels: compile(&source.cancels)?,
            mentions: compile(&source.mentions)?,
            source,
        })
    }
}

/// A document, as XPaths that may be absent see it.
struct Reader<'a>(&'a Document, &'a Context);

impl Reader<'_> {
    fn holds(&self, test: &Option<Filter>) -> Result<bool, Undecided> {
        test.as_ref().map_or(Ok(false), |test| test.matches(self.0, self.1))
    }

    fn texts(&self, xpath: &Option<Filter>) -> Result<Vec<String>, Undecided> {
        let found = xpath.as_ref().map_or(Ok(Vec::new()), |xpath| values(xpath, self.0, self.1))?;
        let trimmed = |value: &Scalar| value.to_string().trim().to_owned();
        Ok(found.iter().map(trimmed).filter(|text| !text.is_empty()).collect())
    }

    fn latest_us(&self, xpath: &Option<Filter>) -> Result<Option<u64>, Undecided> {
        let times = self.texts(xpath)?.into_iter().map(|text| seconds(&text)).filter(|time| !time.is_nan());
        Ok(times.map(|time| (time * 1e6) as u64).max())
    }
}

/// The table, compiled. The default has CAP and VOEvent.
#[derive(Clone, Debug)]
pub struct CitationRules(Arc<[Compiled]>);

impl Default for CitationRules {
    fn default() -> Self {
        Self::with(&[]).expect("the built-in rules compile")
    }
}

impl CitationRules {
    /// These rules, and then the built-in ones of other names. The first that is for a document applies.
    pub fn with(own: &[CitationRule]) -> Result<Self, RuleError> {
        let built_in =
            CitationRule::built_in().into_iter().filter(|it| own.iter().all(|own| own.name != it.name));
        own.iter().cloned().chain(built_in).map(Compiled::new).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        blake3::hash(&encode(&Vec::from_iter(self.0.iter().map(|rule| &rule.source)))).into()
    }

    fn rule_for(&self, reader: &Reader) -> Result<Option<&Compiled>, Undecided> {
        self.0
            .iter()
            .find_map(|rule| reader.holds(&rule.documents).map(|it| it.then_some(rule)).transpose())
            .transpose()
    }

    /// When a document says that it ends, in microseconds since 1970.
    pub fn stated_end_us(&self, document: &Document, context: &Context) -> Result<Option<u64>, Undecided> {
        let reader = Reader(document, context);
        self.rule_for(&reader)?.map_or(Ok(None), |rule| reader.latest_us(&rule.expires))
    }

    /// Whether a document says what it corrects.
    pub fn cites_any(&self, document: &Document, context: &Context) -> bool {
        self.read(document, context).is_ok_and(|citation| !citation.cites.is_empty())
    }

    pub(crate) fn read(&self, document: &Document, context: &Context) -> Result<Citation, Undecided> {
        let reader = Reader(document, context);
        let Some(rule) = self.rule_for(&reader)? else { return Ok(Citation::default()) };
        let sender = reader.texts(&rule.sender)?;
        let keys = |xpath| {
            let texts = reader.texts(xpath)?;
            let hash = |text| {
                let hash = blake3::hash(&encode(&(&rule.source.name, &sender, text)));
                std::array::from_fn(|at| hash.as_bytes()[at])
            };
            Ok::<Vec<Key>, Undecided>(
                texts[texts.len().saturating_sub(KEYS_MAX)..].iter().map(hash).collect(),
            )
        };
        let cites = keys(&rule.cites)?;
        let effect = match cites.is_empty() {
            false if reader.holds(&rule.cancels)? => Effect::Cancels,
            false if reader.holds(&rule.mentions)? => Effect::Mentions,
            _ => Effect::Supersedes,
        };
        Ok(Citation {
            keys: keys(&rule.key)?,
            issued_us: reader.latest_us(&rule.issued)?,
            stated_end_us: reader.latest_us(&rule.expires)?,
            cites,
            effect,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(sender: &str, identifier: &str, references: &str) -> Citation {
        let xml = format!(
            "<alert><identifier>{identifier}</identifier><sender> {sender} </sender><references>{references}</references></alert>"
        );
        let document = Document::parse(xml.as_bytes(), &Limits::default()).unwrap();
        CitationRules::default().read(&document, &Context::at(0, u64::MAX)).unwrap()
    }

    #[test]
    fn references_are_read_as_senders_write_them() {
        for (sender, references, cites) in [
            ("met@x.org", "met@x.org,A.1,2026-01-01T00:00:00+00:00", true),
            (
                "met@x.org",
                "\n met@x.org,B,2026-01-01T00:00:00Z\n\tmet@x.org, A.1, 2026-01-01T00:00:00Z",
                true,
            ),
            ("met@x.org", "met@x.org,A.1", true),
            ("met@x.org", "B/met@x.org A.1/met@x.org", true),
            ("met@x.org", "A.1", true),
            ("Met Office (+)", "Met Office (+),A.1,2026-01-01T00:00:00Z", true),
            ("met@x.org", "comet@x.org,A.1,2026-01-01T00:00:00Z", false),
            ("met@x.org", "A.1/other@x.org", false),
            ("met@x.org", "met@x.org,A.12,2026-01-01T00:00:00Z", false),
            ("met@x.org", "", false),
        ] {
            assert_eq!(read(sender, "C", references).cites(&read(sender, "A.1", "")), cites, "{references}");
        }
        assert!(!read("town", "C", "met,A,2026-01-01T00:00:00Z A").cites(&read("met", "A", "")));
    }
}
