//! What users see: the library, the HTTP API and the commands, on nodes inside this process.

mod access;
mod answers;
mod bulk;
mod collections;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod drop_folders;
mod feeds;
mod following;
mod handlers;
mod http;
mod library;
mod offline;
mod operations;
mod pipes;
mod privacy;
mod public_feeds;
mod reloading;
mod rights;
mod schemas;
mod search;
mod secrets;
mod sharing;
mod shippers;
mod splitting;
mod stub;
mod support;
mod tls;
