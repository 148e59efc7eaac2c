//! Publish, subscribe and search for XML by content, with no broker.
