//! What users see: the library, the HTTP API and the commands, on nodes inside this process.

mod access;
mod bulk;
mod collections;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod http;
mod library;
mod offline;
mod privacy;
mod search;
mod secrets;
mod splitting;
mod support;
mod tls;
