//! What crosses the wire and rests on disk.
