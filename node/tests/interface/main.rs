//! What users see: the library, the HTTP API and the commands, on nodes inside this process.

mod access;
mod bulk;
mod collections;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod handlers;
mod http;
mod library;
mod offline;
mod operations;
mod privacy;
mod search;
mod secrets;
mod sources;
mod splitting;
mod stub;
mod support;
mod tls;
