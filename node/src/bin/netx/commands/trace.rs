//! `netx trace`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::Args;
use netx::{Hop, HopState, NodeId, Trace};
use reqwest::Method;

use crate::{
    client::{Client, names::DocumentName},
    output::{Outcome, Output, counted, label},
};

#[derive(Args)]
pub(crate) struct Options {
    /// The id of a document that this node published, or its start
    id: DocumentName,
    /// Print it for Graphviz
    #[arg(long)]
    dot: bool,
}

pub(crate) async fn run(Options { id, dot }: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    ensure!(!(dot && out.json), "--dot and --json cannot be used together");
    let id = client.document_id(&id).await?;
    let trace: Trace =
        client.call(client.request(Method::GET, &["documents", &id.to_string(), "trace"])).await?;
    out.either(&trace, if dot { graph(&trace) } else { drawing(&trace) }.join("\n"))?;
    Ok(Outcome::Done)
}

fn describe(hop: &Hop) -> String {
    let label = format!(" {}", label(&hop.label, hop.verified));
    let state = match hop.state {
        HopState::Acknowledged => "acknowledged",
        HopState::InMailbox => "in its mailbox",
        HopState::Pending => "pending",
        _ => "no longer known",
    };
    format!("{:.8}{}: {state}, {}", hop.id, label.trim_end(), counted(hop.subscriptions, "subscription"))
}

fn drawing(Trace { publisher, published, nodes, .. }: &Trace) -> Vec<String> {
    let acknowledged = nodes.iter().filter(|hop| hop.state == HopState::Acknowledged).count();
    let audience = counted(nodes.len(), "node");
    let mut lines = vec![format!(
        "{publisher:.8} published it at {published:.0}; {acknowledged} of {audience} acknowledged"
    )];
    let last_children: BTreeMap<NodeId, NodeId> = nodes.iter().map(|hop| (hop.parent, hop.id)).collect();
    let mut indents = BTreeMap::from([(*publisher, String::new())]);
    for hop in nodes {
        let indent = indents.get(&hop.parent).cloned().unwrap_or_default();
        let (branch, trunk) =
            if last_children[&hop.parent] == hop.id { ("└─", "  ") } else { ("├─", "│ ") };
        lines.push(format!("{indent}{branch} {}", describe(hop)));
        // A publisher that subscribes is a leaf of its own tree.
        indents.entry(hop.id).or_insert(format!("{indent}{trunk} "));
    }
    lines
}

fn graph(Trace { publisher, nodes, .. }: &Trace) -> Vec<String> {
    let name = |node: &NodeId| if node == publisher { "publisher".into() } else { format!("\"{node}\"") };
    let mut lines =
        vec!["digraph trace {".into(), format!("  publisher [label=\"{publisher:.8}\", shape=box];")];
    for hop in nodes {
        let label = describe(hop).replace('\\', "\\\\").replace('"', "\\\"");
        let style = if hop.state == HopState::Acknowledged { "solid" } else { "dashed" };
        lines.push(format!("  \"{}\" [label=\"{label}\", style={style}];", hop.id));
        lines.push(format!("  {} -> \"{}\" [style={style}];", name(&hop.parent), hop.id));
    }
    lines.push("}".into());
    lines
}
