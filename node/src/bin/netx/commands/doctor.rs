//! `netx doctor`.

use anyhow::Result;
use netx::{Finding, Severity};
use reqwest::Method;
use serde::Deserialize;

use crate::{
    client::Client,
    output::{Outcome, Output, printable, say},
};

pub(crate) async fn run(client: &Client, out: &mut Output) -> Result<Outcome> {
    #[derive(Deserialize)]
    struct List {
        findings: Vec<Finding>,
    }
    let own = env!("CARGO_PKG_VERSION");
    let running = client.status().await?.version;
    if running != own {
        say!(
            "netx: this command is {own} and the node runs {}; restart a node after upgrading it",
            printable(&running)
        );
    }
    let List { findings } = client.call(client.request(Method::GET, &["doctor"])).await?;
    for finding in &findings {
        let severity = match finding.severity {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Fault => "FAULT",
        };
        let advice = finding.advice.as_ref().map(|advice| format!("\n{:23}to do: {}", "", printable(advice)));
        out.either(
            finding,
            format_args!(
                "{severity:9}{:14}{}{}",
                printable(&finding.check),
                printable(&finding.summary),
                advice.unwrap_or_default()
            ),
        )?;
    }
    Ok(if findings.iter().any(|it| it.severity == Severity::Fault) { Outcome::Failed } else { Outcome::Done })
}
