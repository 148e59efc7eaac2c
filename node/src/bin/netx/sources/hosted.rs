//! The sources in `netx.toml`, which run within the node's process.
//!
//! Each is `netx pub` on a thread of its own, since a drop folder on a share may block for any time.

use std::{thread, time::Duration};

use anyhow::{Context, Result};
use netx::{Node, internal::SourceReport};
use tokio::{runtime::Builder, time::sleep};

use super::{Gone, Polling};
use crate::{
    Common,
    commands::publish,
    output::{Output, SOURCE, say},
};

const RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Hosted {
    pub(crate) name: String,
    pub(crate) options: publish::Options,
}

impl Hosted {
    /// It ends with the process.
    pub(crate) fn start(self, node: &Node, common: &Common) -> Result<()> {
        let report = node.add_source(self.name.clone());
        let common = Common { dir: Some(common.folder()?), ..Common::default() };
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let run = move || runtime.block_on(self.run(&report, &common));
        thread::Builder::new()
            .name("netx-source".into())
            .spawn(run)
            .map(drop)
            .context("cannot start a source")
    }

    async fn run(self, report: &SourceReport, common: &Common) {
        SOURCE.set(Some((self.name, None)));
        let out = &mut Output::discarding();
        while let Err(error) =
            publish::publish(self.options.clone(), Polling::Hosted(report), common, out).await
        {
            say!("{error:#}");
            report.note(Err(format!("{error:#}")));
            if error.is::<Gone>() {
                return;
            }
            sleep(RETRY).await;
        }
    }
}
