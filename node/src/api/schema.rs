//! Validating documents against XML Schemas.

use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use netx_xpath::{Document, Limits, roxmltree::Node};
use uppsala::XsdValidator;

use crate::{Error, ErrorCode};

/// XML Schemas, each for the documents with some root.
///
/// ```no_run
/// let mut config = netx::Config::default();
/// config.schemas.require(Some("alert"), "CAP-v1.2.xsd")?;
/// # Ok::<(), netx::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Schemas(Vec<Arc<Schema>>);

struct Schema {
    /// None is for any.
    root: Option<String>,
    namespace: String,
    file_name: String,
    validator: XsdValidator,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema")
            .field("root", &self.root)
            .field("file_name", &self.file_name)
            .finish_non_exhaustive()
    }
}

fn unusable(file: &Path, cause: impl fmt::Display) -> Error {
    Error::new(ErrorCode::BadSetting, format!("cannot use the schema {}: {cause}", file.display()))
}

fn read(file: &Path) -> Result<Document, Error> {
    let bytes = fs::read(file).map_err(|cause| unusable(file, cause))?;
    let document = Document::parse(&bytes, &Limits::default()).map_err(|cause| unusable(file, cause))?;
    let is_schema =
        document.tree().root_element().has_tag_name(("http://www.w3.org/2001/XMLSchema", "schema"));
    if is_schema { Ok(document) } else { Err(unusable(file, "it is no XML Schema")) }
}

/// The validator passes over an import that it cannot find, and would then refuse or admit documents for no clear cause.
fn check_imports(
    file: &Path,
    schema: &Document,
    folder: &Path,
    seen: &mut BTreeSet<PathBuf>,
) -> Result<(), Error> {
    for location in
        schema.tree().root_element().children().filter_map(|it: Node| it.attribute("schemaLocation"))
    {
        let found = file.with_file_name(location).canonicalize().ok().filter(|path| path.starts_with(folder));
        let missing = || {
            unusable(file, format_args!("it needs {location:?}, and only files in its own folder are read"))
        };
        let path = found.ok_or_else(missing)?;
        if seen.insert(path.clone()) {
            check_imports(&path, &read(&path)?, folder, seen)?;
        }
    }
    Ok(())
}

impl Schemas {
    /// Requires a schema of the documents whose root has a local name, or of all. Of several for one root, such as the
    /// versions of CAP, the one for the document's namespace counts. This blocks.
    pub fn require(&mut self, root: Option<&str>, file: impl AsRef<Path>) -> Result<(), Error> {
        let file = &file.as_ref().canonicalize().map_err(|cause| unusable(file.as_ref(), cause))?;
        let schema = read(file)?;
        check_imports(file, &schema, &file.with_file_name(""), &mut BTreeSet::new())?;
        let validator = uppsala::parse(schema.text())
            .and_then(|it| XsdValidator::from_schema_with_base_path(&it, Some(file)));
        self.0.push(Arc::new(Schema {
            root: root.map(Into::into),
            namespace: schema.tree().root_element().attribute("targetNamespace").unwrap_or_default().into(),
            file_name: file.file_name().unwrap_or_default().to_string_lossy().into(),
            validator: validator.map_err(|cause| unusable(file, cause))?,
        }));
        Ok(())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with the line and the rule of a document's first fault.
    pub fn validate(&self, xml: &[u8]) -> Result<(), Error> {
        let limits = Limits {
            document_bytes_max: xml.len().max(Limits::default().document_bytes_max),
            ..Limits::default()
        };
        self.check(&Document::parse(xml, &limits)?)
    }

    pub(crate) fn check(&self, document: &Document) -> Result<(), Error> {
        let root = document.tree().root_element().tag_name();
        let required =
            self.0.iter().filter(|schema| schema.root.as_ref().is_none_or(|name| name == root.name()));
        let Some(schema) =
            required.min_by_key(|schema| schema.namespace != root.namespace().unwrap_or_default())
        else {
            return Ok(());
        };
        let invalid = |cause: &dyn fmt::Display| {
            Error::new(ErrorCode::BadDocument, format!("not valid by {}: {cause}", schema.file_name))
        };
        let faults =
            schema.validator.validate(&uppsala::parse(document.text()).map_err(|cause| invalid(&cause))?);
        let Some(fault) = faults.first() else { return Ok(()) };
        let line = fault.line.unwrap_or(1) + document.lines_before();
        Err(invalid(&format_args!("{:.500}", fault.message)).within(format_args!("line {line}")))
    }
}
