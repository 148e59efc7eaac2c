//! How large and how costly documents and filters may be.

/// Bounds on documents, filters and the work of matching them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in a document, before and after its entities are expanded.
    pub document_bytes_max: usize,
    /// Levels of nested elements.
    pub depth_max: usize,
    /// Bytes in one XPath.
    pub xpath_bytes_max: usize,
    /// Levels of nested parentheses, predicates and calls. The default fits a stack of 2 MiB.
    pub xpath_depth_max: usize,
    /// Work for one filter on one document. A unit is about the cost of looking at one node.
    pub work_max: u64,
}

impl Limits {
    /// How many names the XML parser may compare while it resolves attributes, namespaces or entities.
    pub(crate) fn comparisons_max(&self) -> usize {
        self.document_bytes_max.saturating_mul(16)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            document_bytes_max: 16 << 20,
            depth_max: 1024,
            xpath_bytes_max: 64 << 10,
            xpath_depth_max: 64,
            // Some fifty passes over the four million nodes that the largest document can have.
            work_max: 200_000_000,
        }
    }
}
