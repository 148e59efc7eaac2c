//! Shards of signed records, held by the nodes closest to their key.
