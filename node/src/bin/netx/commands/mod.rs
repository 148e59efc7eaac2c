//! The subcommands, and the options that only they share.

mod answers;
mod asking;
pub(crate) mod background;
pub(crate) mod backup;
pub(crate) mod check;
pub(crate) mod collection;
pub(crate) mod config_file;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod explore;
pub(crate) mod inspect;
mod limits;
pub(crate) mod matching;
pub(crate) mod members;
pub(crate) mod publish;
pub(crate) mod query;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod settings;
pub(crate) mod subscribe;
pub(crate) mod trace;
