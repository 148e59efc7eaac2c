//! Reads XML documents and evaluates XPath filters exactly.
