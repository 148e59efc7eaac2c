//! Ids as people give and read them: by their start, and beside a label.

use std::{collections::HashMap, str::FromStr};

use anyhow::{Result, ensure};
use netx::{DocumentId, Member, NodeId};
use reqwest::Method;
use serde::Deserialize;

use super::Client;
use crate::output::label;

fn is_short_id(text: &str) -> bool {
    (4..64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A document's id, or the start of one.
#[derive(Clone)]
pub(crate) struct DocumentName(String);

impl FromStr for DocumentName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            is_short_id(text) || text.parse::<DocumentId>().is_ok(),
            "an id is 64 hexadecimal digits, of which the first 4 or more will do"
        );
        Ok(Self(text.into()))
    }
}

/// The members, for showing.
#[derive(Default)]
pub(crate) struct Labels(HashMap<NodeId, String>);

impl Labels {
    /// The start of a node's id, and its label.
    pub(crate) fn name(&self, id: NodeId) -> String {
        format!("{id:.8} {}", self.0.get(&id).map_or("", String::as_str)).trim_end().into()
    }
}

impl FromIterator<Member> for Labels {
    fn from_iter<I: IntoIterator<Item = Member>>(members: I) -> Self {
        Self(members.into_iter().map(|member| (member.id, label(&member.label, member.verified))).collect())
    }
}

#[derive(Deserialize)]
struct Found<T> {
    id: T,
}

impl Client {
    pub(crate) async fn document_id(&self, DocumentName(name): &DocumentName) -> Result<DocumentId> {
        if let Ok(id) = name.parse() {
            return Ok(id);
        }
        let request = self.request(Method::GET, &["documents"]).query(&[("prefix", name)]);
        Ok(self.call::<Found<_>>(request).await?.id)
    }

    /// Fails unless each name is a member's, since a mistyped one would just match nothing. It completes the ids.
    pub(crate) async fn member_names(&self, names: &[String]) -> Result<Vec<String>> {
        let mut whole = Vec::new();
        for name in names {
            let found: Found<NodeId> =
                self.call(self.request(Method::GET, &["resolve"]).query(&[("node", name)])).await?;
            let id = found.id.to_string();
            whole.push(if is_short_id(name) && id.starts_with(&name.to_lowercase()) {
                id
            } else {
                name.clone()
            });
        }
        Ok(whole)
    }

    /// The same for a token that may only publish, which can look up no name. The node checks those that are left.
    pub(crate) async fn reader_names(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        for name in names.iter_mut().filter(|name| is_short_id(name)) {
            match self.member_names(std::slice::from_ref(name)).await {
                Err(error) if crate::output::code_of(&error) == Some(netx::ErrorCode::NotPermitted) => {}
                whole => *name = whole?.concat(),
            }
        }
        Ok(names)
    }

    pub(crate) async fn members(&self, probe: bool) -> Result<Vec<Member>> {
        #[derive(Deserialize)]
        struct List {
            members: Vec<Member>,
        }
        Ok(self
            .call::<List>(self.request(Method::GET, &["members"]).query(&[("probe", probe)]))
            .await?
            .members)
    }

    pub(crate) async fn labels(&self) -> Result<Labels> {
        self.members(false).await.map(Labels::from_iter)
    }
}
