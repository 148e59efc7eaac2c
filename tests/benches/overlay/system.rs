//! Starting the processes of one system under test, all on loopback.

use std::{
    env, fs,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    proc::{netx_binary, wait_for},
    process::Process,
    role::{Access, Job},
    workload::Workload,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum System {
    Library,
    /// The library after a search, so that words are indexed.
    Searched,
    Http,
    Nats,
    ActiveMq,
}

/// A system that is running, with its subscriptions in force.
pub(crate) struct Running {
    pub(crate) publisher: Process,
    pub(crate) subscribers: Vec<Process>,
    pub(crate) servers: Vec<Process>,
    _folder: TempDir,
}

impl System {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Library => "netx, library",
            Self::Searched => "netx, library, searched",
            Self::Http => "netx, HTTP",
            Self::Nats => "NATS JetStream",
            Self::ActiveMq => "ActiveMQ",
        }
    }

    pub(crate) fn is_installed(self) -> bool {
        match self {
            Self::Library | Self::Searched | Self::Http => true,
            Self::Nats => find_program("nats-server").is_some(),
            Self::ActiveMq => {
                find_program("java").is_some() && activemq_home().join("bin/activemq.jar").exists()
            }
        }
    }

    pub(crate) fn start(self, workload: Workload) -> Result<Running> {
        // Not the system's temporary folder, which may be in memory.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut servers = Vec::new();
        let mut join = None;
        let broker = match self {
            Self::Library | Self::Searched | Self::Http => None,
            Self::Nats => Some(Access::Nats { port: start_broker(nats, folder.path(), &mut servers)? }),
            Self::ActiveMq => {
                Some(Access::ActiveMq { port: start_broker(activemq, folder.path(), &mut servers)? })
            }
        };
        let mut start = |subscriber: Option<usize>| {
            let folder = folder.path().join(subscriber.map_or("publisher".into(), |n| n.to_string()));
            let access = match &broker {
                Some(broker) => broker.clone(),
                None if self == Self::Http => {
                    Access::Http { url: start_node(&folder, &mut join, &mut servers)? }
                }
                None => Access::Library { folder, join: join.clone() },
            };
            let process = Process::role(&Job { access, workload, subscriber })?;
            join = process.answer::<Option<_>>()?.or(join.take());
            anyhow::Ok(process)
        };
        let publisher = start(None)?;
        let subscribers = (0..workload.subscribers).map(Some).map(start).collect::<Result<_>>()?;
        Ok(Running { publisher, subscribers, servers, _folder: folder })
    }
}

impl Running {
    pub(crate) fn processes(&self) -> impl Iterator<Item = &Process> {
        [&self.publisher].into_iter().chain(&self.subscribers).chain(&self.servers)
    }
}

/// Returns its URL. The first node founds the overlay and leaves a ticket.
pub(crate) fn start_node(
    folder: &Path,
    join: &mut Option<String>,
    servers: &mut Vec<Process>,
) -> Result<String> {
    let netx = || {
        let mut command = Command::new(netx_binary());
        command.env_clear().arg("--dir").arg(folder);
        command
    };
    let mut node = netx();
    node.args(["node", "--http", "127.0.0.1:0", "--http-connections-max", "4096"]);
    node.args(join.iter().map(|ticket| format!("--join={ticket}")));
    servers.push(Process::server(&mut node, &folder.with_extension("log"))?);
    let url = wait_for("a node", || fs::read_to_string(folder.join("api")).ok())?;
    if join.is_none() {
        let invited = netx().arg("invite").output()?;
        ensure!(invited.status.success(), "{}", String::from_utf8_lossy(&invited.stderr));
        *join = Some(str::from_utf8(&invited.stdout)?.trim().into());
    }
    Ok(url.trim().into())
}

/// Returns its port.
pub(crate) fn start_broker(
    command: fn(&Path, u16) -> Command,
    folder: &Path,
    servers: &mut Vec<Process>,
) -> Result<u16> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let log = folder.join("log");
    servers.push(Process::server(&mut command(folder, port), &log)?);
    wait_for("a broker", || TcpStream::connect(("127.0.0.1", port)).ok())
        .with_context(|| fs::read_to_string(log).unwrap_or_default())?;
    Ok(port)
}

pub(crate) fn nats(folder: &Path, port: u16) -> Command {
    let mut command = Command::new(find_program("nats-server").unwrap_or_default());
    command.args(["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd"]).arg(folder);
    command
}

fn activemq(folder: &Path, port: u16) -> Command {
    let mut command = Command::new("java");
    let home = activemq_home();
    command.current_dir(folder).arg(format!("-Dactivemq.home={}", home.display()));
    command.args(["base", "conf", "data"].map(|name| format!("-Dactivemq.{name}={}", folder.display())));
    // Otherwise it looks up the host's name, and listens on every interface for a moment.
    command.args(["-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=1"]);
    command.arg("-jar").arg(home.join("bin/activemq.jar")).arg("start").arg(format!(
        "broker:(stomp://127.0.0.1:{port})/bench?persistent=false&useJmx=false&advisorySupport=false"
    ));
    command
}

fn activemq_home() -> PathBuf {
    env::var_os("ACTIVEMQ_HOME").unwrap_or_else(|| "/usr/share/activemq".into()).into()
}

/// Debian puts servers in `/usr/sbin`, which is on root's path only.
fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|it| it.exists())
}
