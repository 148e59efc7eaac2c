//! Tickets, tokens and keys stay out of everything that is printed, and the data folder stays private.

use std::{
    fs::{self, File},
    path::Path,
    process::Child,
};

use netx::{Config, ServerConfig};

use crate::{
    support::{Ran, Site, command, eventually, run},
    tls::certificates,
};

const TOKEN: &str = "quizzical-sesame";
const READ_TOKEN: &str = "Peek0nly5esame";

/// Not even a part of one.
#[track_caller]
fn assert_hides(text: &str, secrets: &[&str]) {
    for piece in secrets.iter().flat_map(|secret| secret.as_bytes().chunks_exact(12)) {
        let piece = str::from_utf8(piece).unwrap();
        assert_eq!(text.lines().find(|line| line.contains(piece)), None, "it shows {piece}");
    }
}

async fn netx(folder: &Path, words: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = command(folder, words);
    command.env("NETX_DIR", "data").env("NETX_HTTP", "127.0.0.1:0").envs(variables.iter().copied());
    tokio::task::spawn_blocking(move || run(command, b"")).await.unwrap()
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
async fn a_node_joins_from_a_file_or_the_environment_and_logs_no_secret() {
    let founder = Site::start().await;
    let files = certificates();
    let home = files.path();
    let key = fs::read_to_string(home.join("node.key")).unwrap();
    for variable in ["NETX_JOIN_FILE", "NETX_JOIN"] {
        let ticket = founder.node.invite().unwrap().ticket.to_string();
        fs::write(home.join("ticket"), format!("{ticket}\r\n")).unwrap();
        let words = ["node", "--http", "127.0.0.1:0", "--tls-cert", "node.pem", "--tls-key", "node.key"];
        let mut node = command(home, &words);
        node.args(["--dir", variable, "--token", TOKEN, "--read-token", READ_TOKEN]).env("NETX_LOG", "trace");
        node.env(variable, if variable == "NETX_JOIN" { &ticket } else { "ticket" });
        let node = Running(node.stderr(File::create(home.join("log")).unwrap()).spawn().unwrap());
        let netx = async |words: &[&str]| netx(home, words, &[("NETX_DIR", variable)]).await;
        let status = async || netx(&["status", "--json", "--token", READ_TOKEN]).await.stdout;
        eventually(async || status().await.contains(&founder.node.id().to_string())).await;

        let issued = netx(&["invite"]).await.stdout;
        issued.parse::<netx::Ticket>().unwrap();
        let mistyped = netx(&["status", "--token", &format!("{TOKEN}x")]).await;
        mistyped.assert_fails("the token is not this node's");
        netx(&["node"]).await.assert_fails("another node is running");
        let shown = status().await + &mistyped.stderr;
        drop(node);

        let log = fs::read_to_string(home.join("log")).unwrap();
        assert!(log.contains("TRACE"));
        assert_hides(&(log + &shown), &[TOKEN, READ_TOKEN, &ticket, &issued, &key]);
        #[cfg(unix)]
        for name in ["", "token", "http"] {
            use std::os::unix::fs::PermissionsExt;
            assert_eq!(home.join(variable).join(name).metadata().unwrap().permissions().mode() & 0o077, 0);
        }
    }
}

#[tokio::test]
async fn a_mistyped_or_misplaced_secret_is_not_quoted() {
    let site = Site::start().await;
    let files = certificates();
    let ticket = site.node.invite().unwrap().ticket.to_string();
    let key = fs::read_to_string(files.path().join("node.key")).unwrap();
    let secrets = [TOKEN, READ_TOKEN, &ticket, &key];
    let (head, tail) = ticket.split_at(60);
    let url = site.server.url();
    let cases: &[(&[&str], &str)] = &[
        (&["node", "--join", &ticket[..ticket.len() - 1]], "mistyped"),
        (&["node", "--join", &ticket[1..]], "not a ticket"),
        (&["node", "--join", head, tail], "<argument 4>"),
        (&["node", &ticket], "argument 2 is a ticket"),
        (&["node", "--advertise", &ticket], "argument 3 is a ticket"),
        (&["node", &format!("--jion={ticket}")], "is a ticket"),
        (&["node", "--join-file", &ticket[1..]], "cannot read"),
        (&["node", "--join-file", "node.key"], "not a ticket"),
        (&["node", "--token", &format!("{TOKEN} ")], "no spaces"),
        (&["node", "--tls-cert", "node.pem", "--tls-key", &key], "unexpected"),
        (&["node", "--tls-cert", "node.pem", &format!("--tls-key={key}")], "cannot read"),
        (&["status", TOKEN], "<argument 2>"),
        (&["status", &format!("--token{TOKEN}")], "--token"),
        (&["--token", "=", TOKEN, "status"], "<argument 3>"),
        (&["status", "--url", url, "--token", &format!("{TOKEN}\n")], "not printable"),
        (&["status", "--url", &url.replace("//", &format!("//me:{TOKEN}@"))], "--token"),
        (&["status", "--url", &format!("{url}?token={TOKEN}")], "--token"),
        (&["status", "--jsno"], "'--jsno'"),
        (&["stauts"], "'stauts'"),
    ];
    for (words, cause) in cases {
        let ran = netx(files.path(), words, &[]).await;
        ran.assert_fails(cause);
        assert_hides(&(ran.stdout + &ran.stderr), &secrets);
    }

    let misplaced = netx(files.path(), &["node"], &[("NETX_LISTEN", &ticket)]).await;
    misplaced.assert_fails("NETX_LISTEN is a ticket");
    let names = ["NETX_TOKEN", "NETX_READ_TOKEN", "NETX_JOIN", "NETX_TLS_KEY"];
    let help = netx(files.path(), &["node", "--help"], &Vec::from_iter(names.into_iter().zip(secrets))).await;
    assert!(names.iter().all(|name| help.stdout.contains(name)));
    assert_hides(&(misplaced.stderr + &help.stdout), &secrets);
}

#[tokio::test]
async fn debug_output_has_no_secret() {
    let site = Site::start_with(Config::default(), Some(TOKEN)).await;
    let invitation = site.node.invite().unwrap();
    let mut config = Config::default();
    let mut http = ServerConfig::default();
    config.join = Some(invitation.ticket.clone());
    http.token = Some(TOKEN.into());
    http.read_tokens = Some(vec![READ_TOKEN.into()]);
    let shown = format!("{invitation:?} {config:?} {http:?} {:?} {:?}", site.node, site.server);
    assert_hides(&shown, &[TOKEN, READ_TOKEN, &invitation.ticket.to_string()]);
    // A key would show as a list of its bytes.
    let numbers: Vec<_> = shown.split(", ").map(|item| item.parse::<u8>().is_ok()).collect();
    assert!(!numbers.windows(8).any(|run| run == [true; 8]), "{shown}");
}
