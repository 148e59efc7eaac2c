//! Finds and fetches the documents stored across an overlay.
