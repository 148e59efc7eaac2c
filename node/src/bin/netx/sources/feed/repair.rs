//! Makes an entry that is not well-formed into one that is, with a reader that goes on past faults.

use std::collections::BTreeSet;

use html_escape::{decode_html_entities, encode_double_quoted_attribute, encode_text};
use quick_xml::{
    NsReader,
    events::{BytesStart, Event},
    name::ResolveResult,
};

/// What feeds mean by the prefixes that they most often forget to declare.
const NAMESPACES: [(&str, &str); 8] = [
    ("atom", "http://www.w3.org/2005/Atom"),
    ("content", "http://purl.org/rss/1.0/modules/content/"),
    ("dc", "http://purl.org/dc/elements/1.1/"),
    ("geo", "http://www.w3.org/2003/01/geo/wgs84_pos#"),
    ("georss", "http://www.georss.org/georss"),
    ("itunes", "http://www.itunes.com/dtds/podcast-1.0.dtd"),
    ("media", "http://search.yahoo.com/mrss/"),
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
];
/// HTML's elements that have no end tag.
const VOID: [&str; 3] = ["br", "hr", "img"];
/// No message names more than this many.
const REPAIRS_SHOWN_MAX: usize = 8;

/// The entry, and what was repaired.
pub(super) fn repaired(xml: &str) -> Option<(String, String)> {
    let mut reader = NsReader::from_str(xml);
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;

    let mut entry = Repair::default();
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => entry.start(&tag, false, &reader)?,
            Event::Empty(tag) => entry.start(&tag, true, &reader)?,
            Event::End(tag) => entry.end(tag.name().as_ref()),
            Event::Text(text) => entry.text(&text),
            Event::GeneralRef(name) => entry.reference(&name),
            Event::CData(text) => entry.xml.push_str(&encode_text(&*text)),
            Event::DocType(declarations) => entry.xml.extend(["<!DOCTYPE ", &declarations, ">"]),
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            Event::Eof => return Some(entry.finish()),
        }
    }
}

#[derive(Default)]
struct Repair {
    xml: String,
    /// Where the root's attributes begin.
    root_name_end: usize,
    open: Vec<String>,
    undeclared: BTreeSet<String>,
    made: BTreeSet<String>,
}

impl Repair {
    fn start(&mut self, tag: &BytesStart, is_empty: bool, reader: &NsReader<&[u8]>) -> Option<()> {
        let name: &str = tag.name().into_inner();
        self.xml.extend(["<", name]);
        if self.root_name_end == 0 {
            self.root_name_end = self.xml.len();
        }
        self.bind(reader.resolver().resolve_element(tag.name()).0);
        for attribute in tag.html_attributes() {
            let attribute = attribute.ok()?;
            self.bind(reader.resolver().resolve_attribute(attribute.key).0);
            let value = decode_html_entities(&attribute.value);
            if quick_xml::escape::unescape(&attribute.value).is_err() {
                self.made.insert(format!("an & in the attribute {}", attribute.key.into_inner()));
            }
            self.xml.extend([
                " ",
                attribute.key.into_inner(),
                "=\"",
                &encode_double_quoted_attribute(&value),
                "\"",
            ]);
        }
        if is_empty || VOID.contains(&name) {
            self.made.extend((!is_empty).then(|| format!("<{name}> with no end tag")));
            self.xml.push_str("/>");
        } else {
            self.xml.push('>');
            self.open.push(name.into());
        }
        Some(())
    }

    fn bind(&mut self, namespace: ResolveResult) {
        if let ResolveResult::Unknown(prefix) = namespace {
            self.undeclared.insert(prefix);
        }
    }

    fn end(&mut self, name: &str) {
        let Some(depth) = self.open.iter().rposition(|open| open == name) else {
            self.made.insert(format!("</{name}> with no start tag"));
            return;
        };
        for open in self.open.drain(depth..).rev() {
            self.made.extend((open != name).then(|| format!("<{open}> with no end tag")));
            self.xml.extend(["</", &open, ">"]);
        }
    }

    fn text(&mut self, text: &str) {
        self.made.extend(text.contains('&').then(|| "a bare &".into()));
        self.xml.push_str(&encode_text(text));
    }

    fn reference(&mut self, name: &str) {
        let reference = format!("&{name};");
        let is_declared = || self.xml[..self.root_name_end].contains(&format!("<!ENTITY {name} "));
        if quick_xml::escape::unescape(&reference).is_ok() || is_declared() {
            return self.xml.push_str(&reference);
        }
        match decode_html_entities(&reference) {
            text if text == reference => self.text(&text),
            text => {
                self.xml.push_str(&encode_text(&text));
                self.made.insert(format!("the HTML entity {reference}"));
            }
        }
    }

    fn finish(mut self) -> (String, String) {
        let mut declarations = String::new();
        for prefix in &self.undeclared {
            let usual = NAMESPACES.iter().find(|(known, _)| known == prefix);
            let uri = usual.map_or_else(|| format!("urn:undeclared:{prefix}"), |(_, uri)| (*uri).into());
            declarations += &format!(" xmlns:{prefix}=\"{uri}\"");
            self.made.insert(format!("the undeclared prefix {prefix}"));
        }
        self.xml.insert_str(self.root_name_end, &declarations);
        let made = Vec::from_iter(self.made.into_iter().take(REPAIRS_SHOWN_MAX)).join(", ");
        (self.xml, if made.is_empty() { "markup that is not well-formed".into() } else { made })
    }
}
