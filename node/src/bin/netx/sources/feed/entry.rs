//! What tells one entry of a feed from another, and one version of it from the next.

use netx::{DocumentId, Record};
use netx_xpath::{Document, Limits, roxmltree::Node, syntax::seconds};
use serde::{Deserialize, Serialize};

use super::repair::repaired;

const DATES: [&str; 7] = ["pubDate", "date", "updated", "modified", "published", "issued", "created"];
/// Counts of comments, views and votes.
const COUNTERS: [&str; 5] = ["comments", "total", "community", "statistics", "starRating"];

pub(super) struct Entry {
    pub(super) record: Record,
    /// What was wrong with it, in words.
    pub(super) repairs: String,
    /// The hash of its id, or else of its link, or else of its text.
    pub(super) name: DocumentId,
    pub(super) has_id: bool,
    /// The name under which format 1 remembered it.
    pub(super) first_format_name: DocumentId,
    pub(super) version: Version,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    /// The hash of all that it says, less dates and counters.
    pub(super) text: DocumentId,
    pub(super) link: Option<DocumentId>,
    pub(super) date: Option<String>,
    /// Atom's `updated`, in seconds since 1970.
    pub(super) updated: Option<f64>,
}

fn hash(text: &str) -> DocumentId {
    DocumentId::of(text.as_bytes())
}

impl Entry {
    pub(super) fn read(mut record: Record) -> Self {
        // The node has the last word on limits.
        let parse = |xml: &[u8]| Document::parse(xml, &Limits::default()).ok();
        let mut repairs = String::new();
        let document = parse(&record.xml).or_else(|| {
            let (xml, made) = repaired(str::from_utf8(&record.xml).ok()?)?;
            let document = parse(xml.as_bytes())?;
            record.xml = xml.into();
            repairs = made;
            Some(document)
        });
        let root = document.as_ref().map(|document| document.tree().root_element());
        let text_of = |node: Node| Some(node.text()?.trim().to_owned()).filter(|text| !text.is_empty());
        let field = |name: &str| {
            let is_own =
                |it: &Node| it.tag_name().namespace() == root.and_then(|root| root.tag_name().namespace());
            text_of(root?.children().filter(is_own).find(|it| it.tag_name().name() == name)?)
        };
        let bytes = DocumentId::of(&record.xml);
        let about = || Some(root?.attributes().find(|it| it.name() == "about")?.value().to_owned());
        let href =
            || Some(root?.children().find(|it| it.has_tag_name("link"))?.attribute("href")?.to_owned());
        let date = |name| text_of(root?.children().find(|it| it.tag_name().name() == name)?);
        let version = Version {
            text: root.map_or(bytes, text_hash),
            link: field("link").or_else(href).as_deref().map(hash),
            date: DATES.into_iter().find_map(date),
            updated: field("updated").map(|text| seconds(&text)).filter(|time| !time.is_nan()),
        };
        let own_id = field("id").or_else(|| field("guid")).as_deref().map(hash);
        let likeness = || {
            let rest = [field("title"), field("pubDate")].map(Option::unwrap_or_default);
            Some(hash(&format!("{}\n{}", field("link")?, rest.join("\n"))))
        };
        let id = own_id.or_else(|| about().as_deref().map(hash));
        Self {
            name: id.or(version.link).unwrap_or(version.text),
            has_id: id.is_some(),
            first_format_name: own_id.or_else(likeness).unwrap_or(bytes),
            version,
            repairs,
            record,
        }
    }
}

fn text_hash(entry: Node) -> DocumentId {
    let is_incidental =
        |node: &Node| DATES.iter().chain(&COUNTERS).any(|name| node.tag_name().name() == *name);
    let mut hasher = blake3::Hasher::new();
    // A date further in, such as that of an event, is a part of what the entry says.
    let nodes = entry.children().filter(|node| !is_incidental(node)).flat_map(|node| node.descendants());
    for node in nodes.filter(|node| !matches!(node.tag_name().name(), "statistics" | "starRating")) {
        let values = node.attributes().map(|attribute| attribute.value());
        let texts = node.text().filter(|_| node.is_text()).into_iter().chain(values);
        for word in texts.flat_map(str::split_whitespace) {
            hasher.update(word.as_bytes()).update(b" ");
        }
    }
    DocumentId(hasher.finalize().into())
}
