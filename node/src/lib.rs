//! Publish, subscribe and search for XML by content, with no broker.

#[allow(dead_code, unreachable_pub)]
mod disk;
#[allow(dead_code, unreachable_pub)]
mod folder;
#[allow(dead_code, unreachable_pub)]
mod net;
