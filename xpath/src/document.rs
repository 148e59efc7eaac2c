//! From bytes to a tree.

use std::{collections::HashSet, fmt, sync::OnceLock};

use roxmltree::{Error, ParsingOptions};

use crate::{
    Bounds, DocumentError, Limits, area, attributes, doctype,
    encoding::{body_start, decode},
    entities,
    error::line_and_column,
    words::{Passage, Text, Word, each_passage},
};

/// Storing a document costs some 600 bytes of memory for each distinct name. The largest schemas have a few thousand.
const NAMES_MAX: usize = 1 << 16;

type Tree<'a> = roxmltree::Document<'a>;

self_cell::self_cell!(
    struct Parsed {
        owner: String,
        #[covariant]
        dependent: Tree,
    }
);

/// A well-formed XML document within the limits, which owns its text.
pub struct Document(Parsed, OnceLock<Text>);

impl Document {
    /// Reads `bytes` in their declared encoding. Nothing outside them is ever opened or fetched.
    pub fn parse(bytes: &[u8], limits: &Limits) -> Result<Self, DocumentError> {
        if bytes.len() > limits.document_bytes_max {
            return Err(DocumentError::limit(format_args!(
                "the document has {} bytes, over the limit of {} (document_bytes_max)",
                bytes.len(),
                limits.document_bytes_max
            )));
        }
        let parse = |text| Parsed::try_new_or_recover(text, |text| build(text, limits));
        let parsed = parse(decode(bytes)?).or_else(|(text, error)| match doctype::simplified(&text) {
            Some(simplified) if !error.is_limit() => parse(simplified).map_err(|(_, error)| error),
            _ => Err(error),
        })?;
        Ok(Self(parsed, OnceLock::new()))
    }

    /// Reads a document that is to be stored and indexed, which also limits its distinct names.
    pub fn parse_for_storing(bytes: &[u8], limits: &Limits) -> Result<Self, DocumentError> {
        let document = Self::parse(bytes, limits)?;
        let nodes = document.tree().descendants();
        // Entities can add elements, but no name that the text lacks.
        if document.text().len() <= NAMES_MAX {
            return Ok(document);
        }
        let mut names = HashSet::new();
        for element in nodes.filter(|node| node.is_element()) {
            names.insert(element.tag_name().name());
            names.extend(element.attributes().map(|attribute| attribute.name()));
            if names.len() > NAMES_MAX {
                return Err(DocumentError::limit(format_args!(
                    "the document is past the limit of {NAMES_MAX} distinct names of elements and attributes"
                )));
            }
        }
        Ok(document)
    }

    /// The parsed tree.
    pub fn tree(&self) -> &roxmltree::Document<'_> {
        self.0.borrow_dependent()
    }

    /// The decoded text without its XML declaration, as [`text`](crate::text) gives it.
    pub fn text(&self) -> &str {
        self.tree().input_text()
    }

    /// How many lines of its file come before its [text](Self::text).
    pub fn lines_before(&self) -> usize {
        let whole = self.0.borrow_owner();
        whole[..whole.len() - self.text().len()].matches('\n').count()
    }

    /// Read when a keyword query first needs them.
    pub(crate) fn words(&self) -> &Text {
        self.1.get_or_init(|| Text::of(self.tree()))
    }

    /// Its words, each once.
    pub fn distinct_words(&self) -> &[Word] {
        self.words().distinct()
    }

    /// Boxes around all of its elements, attributes and texts that are areas.
    pub fn areas(&self) -> Vec<Bounds> {
        area::bounds_in(self.tree())
    }

    /// Calls `take` with each passage of its text, and then with each attribute's.
    pub fn each_passage(&self, take: impl FnMut(&Passage)) {
        each_passage(self.tree().root(), take);
    }

    /// Calls `take` with each of its words, as often as it occurs.
    pub fn each_word(&self, mut take: impl FnMut(Word)) {
        self.each_passage(|passage| passage.each_word(|word, _| take(word)));
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.tree().root_element().tag_name();
        f.debug_struct("Document").field("root", &root).field("bytes", &self.text().len()).finish()
    }
}

fn build<'a>(text: &'a str, limits: &Limits) -> Result<Tree<'a>, DocumentError> {
    attributes::bound(text, limits)?;
    let (head, body) = text.split_at(body_start(text));
    let parse =
        |allow_dtd| Tree::parse_with_options(body, ParsingOptions { allow_dtd, ..Default::default() });
    // Most documents have no DTD, and so pay nothing for the scan of entities.
    let tree = match parse(false) {
        Err(Error::DtdDetected) => {
            entities::bound(text, limits)?;
            parse(true)
        }
        other => other,
    };
    let tree = tree.map_err(|error| describe(&error, head, text))?;
    match too_deep(&tree, limits.depth_max) {
        None => Ok(tree),
        Some(offset) => Err(DocumentError::limit(format_args!(
            "elements are nested deeper than the limit of {} (depth_max)",
            limits.depth_max
        ))
        .after(&text[..head.len() + offset])),
    }
}

/// Where the first element below `depth_max` levels starts.
fn too_deep(tree: &Tree, depth_max: usize) -> Option<usize> {
    if tree.descendants().len() <= depth_max {
        return None;
    }
    let mut open = Vec::new();
    for element in tree.descendants().filter(|node| node.is_element()) {
        let parent = element.parent().map(|parent| parent.id());
        while open.pop_if(|last| Some(*last) != parent).is_some() {}
        open.push(element.id());
        if open.len() > depth_max {
            return Some(element.range().start);
        }
    }
    None
}

/// Words the parser's error, with its place in the whole `text`, of which the parser did not see `head`.
fn describe(error: &Error, head: &str, text: &str) -> DocumentError {
    let body = &text[head.len()..];
    let cause = match error {
        _ if body.is_empty() => return DocumentError::malformed("the document is empty"),
        _ if body.bytes().take(2).any(|byte| byte == 0) => {
            return DocumentError::malformed("the text has zero bytes; UTF-16 needs a byte order mark");
        }
        Error::NodesLimitReached | Error::AttributesLimitReached | Error::NamespacesLimitReached => {
            return DocumentError::limit(error);
        }
        Error::NoRootNode => return DocumentError::malformed("the document has no element").after(text),
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream => {
            return DocumentError::malformed("the document ends too soon, with markup still open")
                .after(text);
        }
        Error::UnknownToken(_) if !body.starts_with('<') => {
            format!("not XML: it starts with {:?}, not '<'", body.chars().take(16).collect::<String>())
        }
        Error::UnknownToken(_) => "unexpected text or markup (a document has one root element)".into(),
        Error::UnknownEntityReference(name, _) => {
            format!("the entity &{name}; is not defined in the document (external ones are never read)")
        }
        Error::MalformedEntityReference(_) => "'&' starts no entity reference; write it as &amp;".into(),
        _ => error.to_string().replace(&format!(" at {}", error.pos()), ""),
    };
    let (line, column) = line_and_column(head);
    let row = error.pos().row as usize;
    let col = error.pos().col as usize;
    DocumentError::malformed(cause).at(line + row - 1, if row == 1 { column + col - 1 } else { col })
}
