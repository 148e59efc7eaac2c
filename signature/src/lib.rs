//! Polynomial signatures of documents and filters, and their indexes.
