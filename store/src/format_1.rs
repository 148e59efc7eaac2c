//! A data folder of format 1, as the crates that own its rows read it to convert them.

use bytes::Bytes;

use crate::{StoreError, Table};

/// A table of format 1, by its number. Those that are still there have their numbers from [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OldTable(pub u8);

impl OldTable {
    /// The bytes of published documents, by id.
    pub const DOCUMENTS: Self = Self(3);
    /// Why each of those is stored, by id.
    pub const REFERENCES: Self = Self(4);
    /// This node's signed publications, by number.
    pub const LOG: Self = Self(6);
    /// Their numbers, by document id.
    pub const PUBLICATIONS: Self = Self(20);
    /// The private documents, by reader and id.
    pub const PRIVATE: Self = Self(24);
    /// The blocks of collections' segments.
    pub const BLOCKS: Self = Self(27);
    /// Which documents each of this node's collections has.
    pub const COLLECTED: Self = Self(28);
}

impl From<Table> for OldTable {
    fn from(table: Table) -> Self {
        Self(table as u8)
    }
}

/// Keys and values, in key order.
pub type OldRows<'a> = Box<dyn Iterator<Item = Result<(Bytes, Bytes), StoreError>> + 'a>;

/// The tables of a folder of format 1. Nothing writes to them.
pub trait OldStore {
    /// One row.
    fn get(&self, table: OldTable, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// The rows that begin with a prefix.
    fn rows(&self, table: OldTable, prefix: &[u8]) -> OldRows<'_>;
}
