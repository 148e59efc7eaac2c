//! The signals that ask a command to stop, or a node to reload.

use std::io;

/// Ctrl-C, and on Unix SIGTERM.
pub(crate) struct StopSignals {
    #[cfg(unix)]
    unix: [tokio::signal::unix::Signal; 2],
}

#[cfg(unix)]
impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { unix: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.unix;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(not(unix))]
impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(crate) async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}

/// SIGHUP, which asks a daemon to reload. On a terminal it means that that has closed, and ends the process as usual.
pub(crate) struct HangUps(#[cfg(unix)] Option<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl HangUps {
    pub(crate) fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let is_daemon = !io::IsTerminal::is_terminal(&io::stderr());
        is_daemon.then(|| signal(SignalKind::hangup())).transpose().map(Self)
    }

    pub(crate) async fn next(&mut self) {
        match &mut self.0 {
            Some(signal) => _ = signal.recv().await,
            None => std::future::pending().await,
        }
    }
}

#[cfg(not(unix))]
impl HangUps {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self())
    }

    pub(crate) async fn next(&mut self) {
        std::future::pending().await
    }
}
