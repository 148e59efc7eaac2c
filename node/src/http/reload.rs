//! Changing tokens, origins and the certificate while the server runs.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::{
    ServerConfig,
    guard::Guard,
    settings::{Settings, bad_setting},
    tokens::Credential,
};
use crate::{Error, Node};

/// The reply to a reload may itself be on a connection whose token has just ended.
const GRACE: Duration = Duration::from_secs(1);

type ReadConfig = Box<dyn Fn() -> Result<ServerConfig, Error> + Send>;

/// The guard that is in force, and where the next one's settings come from.
pub(super) struct Guards {
    current: watch::Sender<Arc<Guard>>,
    /// Held through a reload.
    pub(super) read_config: Mutex<ReadConfig>,
}

impl Guards {
    pub(super) fn new(guard: Guard) -> Arc<Self> {
        let read_config: ReadConfig = Box::new(|| Ok(ServerConfig::default()));
        Arc::new(Self { current: watch::Sender::new(guard.into()), read_config: read_config.into() })
    }

    pub(super) fn current(&self) -> Arc<Guard> {
        self.current.borrow().clone()
    }

    /// If it fails, all stays as it was.
    pub(super) fn reload(&self, node: &Node) -> Result<(), Error> {
        let read_config = self.read_config.lock();
        let reload = || {
            let last = Settings::recall(node.folder(), ServerConfig::default())?;
            let settings = Settings::recall(node.folder(), read_config()?)?;
            if settings.address != last.address || settings.tls_cert.is_some() != last.tls_cert.is_some() {
                return Err(bad_setting("only a restart can change the HTTP address, or turn TLS on or off"));
            }
            let guard = Guard::new(node.id(), &settings)?;
            settings.remember(node.folder(), guard.tls.as_ref())?;
            self.current.send_replace(guard.into());
            Ok(())
        };
        reload()
            .inspect(|()| tracing::info!("reloaded the tokens, the origins and the TLS files"))
            .inspect_err(|error| tracing::warn!(%error, "cannot reload, so all stays as it was"))
    }

    /// Ends soon after what a connection last showed is worth less than it was.
    pub(super) async fn until_withdrawn(&self, shown: &Mutex<Option<Credential>>) {
        let is_withdrawn = |guard: &Arc<Guard>| shown.lock().is_some_and(|it| !guard.tokens.honours(it));
        self.current.subscribe().wait_for(is_withdrawn).await.ok();
        sleep(GRACE).await;
    }
}
