//! A node as a process of its own.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
    path::Path,
    process::{Child, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use netx::{NodeId, Status};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::common::{PATIENCE, command_under, run};

const LOG_LINES_SHOWN: usize = 40;

#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// A founder and the nodes that it invited, each connected to all the others.
pub(crate) fn overlay<const N: usize>(flags: &[&str]) -> [Member; N] {
    let mut members = std::array::from_fn(|_| Member::new(None));
    let (founder, invited) = members.split_first_mut().unwrap();
    founder.start(flags);
    for member in invited {
        member.join(founder, flags);
    }
    await_connected(&members.each_ref());
    members
}

/// Waits until each is connected to exactly the others.
#[track_caller]
pub(crate) fn await_connected(members: &[&Member]) {
    for member in members {
        let mut others: Vec<_> = members.iter().map(|it| it.id()).filter(|id| *id != member.id()).collect();
        others.sort();
        eventually("a node has just the expected peers", || {
            member.status().connected.iter().map(|peer| &peer.id).eq(&others)
        });
    }
}

/// A data folder and its process. Dropping it kills the process, and shows the log if the test is failing.
pub(crate) struct Member {
    home: TempDir,
    /// What its commands are started by.
    launcher: Vec<String>,
    process: Option<Child>,
    /// As of the last start.
    started: Option<Status>,
    /// Holds its port while it is down, or another test's node might be given that.
    placeholder: Option<UdpSocket>,
}

impl Member {
    pub(crate) fn new(namespace: Option<&str>) -> Self {
        namespace.map_or_else(|| Self::under(&[]), |name| Self::under(&["ip", "netns", "exec", name]))
    }

    pub(crate) fn under(launcher: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let launcher = launcher.iter().copied().map(String::from).collect();
        Self { home, launcher, process: None, started: None, placeholder: None }
    }

    /// Where its commands run.
    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.home().join("log")).unwrap_or_default()
    }

    pub(crate) fn id(&self) -> NodeId {
        self.started.as_ref().unwrap().id
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.started.as_ref().unwrap().listen
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let words = [&["--dir", "data", "--json"], words].concat();
        command_under(&Vec::from_iter(self.launcher.iter().map(String::as_str)), self.home(), &words)
    }

    /// The address of its HTTP API.
    pub(crate) fn api(&self) -> SocketAddr {
        let url = fs::read_to_string(self.home().join("data/api")).unwrap();
        url.trim().trim_start_matches("http://").trim_end_matches('/').parse().unwrap()
    }

    /// The whole reply to a GET, from its status line on.
    pub(crate) fn http(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.api()).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n").unwrap();
        io::read_to_string(stream).unwrap()
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.http("/v1/health").starts_with("HTTP/1.1 200")
    }

    /// Runs a command that must succeed, and reads the lines that it prints.
    #[track_caller]
    pub(crate) fn netx<T: DeserializeOwned>(&self, words: &[&str]) -> Vec<T> {
        let ran = run(self.command(words), b"");
        assert_eq!(ran.status, 0, "{words:?} printed {} lines: {}", ran.stdout.lines().count(), ran.stderr);
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Runs a command that must fail, and returns its complaint.
    #[track_caller]
    pub(crate) fn refusal(&self, words: &[&str]) -> String {
        let ran = run(self.command(words), b"");
        assert_eq!(ran.status, 2, "{words:?}: {ran:?}");
        ran.stderr
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Status {
        self.netx(&["status"]).remove(0)
    }

    pub(crate) fn join(&mut self, inviter: &Self, flags: &[&str]) {
        let ticket = inviter.netx::<netx::Invitation>(&["invite"]).remove(0).ticket.to_string();
        self.start(&[flags, &["--join", &ticket]].concat());
    }

    pub(crate) fn start(&mut self, flags: &[&str]) {
        assert!(self.process.is_none(), "it is running already");
        let log = File::options().create(true).append(true).open(self.home().join("log")).unwrap();
        let mut command = self.command(&[&["node", "--http", "127.0.0.1:0"], flags].concat());
        command.env("NETX_LOG", "netx=debug").stderr(log);
        // A start on another port then cannot be given the old one.
        let _placeholder = self.placeholder.take().filter(|_| flags.contains(&"--listen"));
        let api = self.home().join("data/api");
        let process = self.process.insert(command.spawn().unwrap());
        eventually("a node has started", || {
            assert_eq!(process.try_wait().unwrap(), None, "the node ended as it started");
            api.exists()
        });
        self.started = Some(self.status());
    }

    /// Sends a signal such as `STOP`.
    pub(crate) fn signal(&self, name: &str) {
        let id = self.process.as_ref().unwrap().id().to_string();
        assert!(
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &id]).status().unwrap().success()
        );
    }

    /// `kill -9`.
    pub(crate) fn kill(&mut self) {
        self.process.as_mut().unwrap().kill().unwrap();
        self.await_end();
        fs::remove_file(self.home().join("data/api")).unwrap();
    }

    /// Tells it to stop, and sees that it ends well.
    pub(crate) fn terminate(&mut self) {
        self.signal("TERM");
        assert_eq!(self.await_end().code(), Some(0));
    }

    pub(crate) fn await_end(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        eventually("a node has ended", || process.try_wait().unwrap().is_some());
        self.placeholder = UdpSocket::bind(self.address()).ok();
        self.process.take().unwrap().wait().unwrap()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill().and_then(|()| process.wait()).ok();
        }
        let log = self.log();
        if thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- the log of {:?}\n{last}", self.started.as_ref().map(|status| status.id));
        } else {
            // A task that panics leaves its process running.
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
