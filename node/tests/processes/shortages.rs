//! A node that runs out of descriptors or of disk says so, and goes on by itself afterwards.

use std::{fs, io, net::TcpStream, path::Path, process::Command};

use crate::{
    common::run,
    support::{Member, eventually},
};

fn publishes(member: &Member, xml: &str) -> bool {
    run(member.command(&["pub", "-"]), xml.as_bytes()).status == 0
}

fn with_descriptors(count: usize) -> Member {
    let mut member = Member::under(&["sh", "-c", &format!(r#"ulimit -n {count} && exec "$0" "$@""#)]);
    member.start(&[]);
    member.subscribe("/tick");
    member
}

#[test]
fn a_node_recovers_from_running_out_of_descriptors() {
    let member = with_descriptors(256);
    // It has its connection before the rest are taken, and brings enough to need new files.
    let mut publishing = member.command(&["pub", "-", "--split", "bulk"]);
    let mut publishing = publishing.stdout(std::process::Stdio::null()).spawn().unwrap();
    let mut input = publishing.stdin.take().unwrap();
    io::Write::write_all(&mut input, b"<bulk>first</bulk>").unwrap();
    eventually("it is connected", || member.status().documents_stored == 1);
    let clients = Vec::from_iter((0..300).map(|_| TcpStream::connect(member.api()).unwrap()));
    eventually("it has run out", || member.log().contains("cannot accept an HTTP connection"));
    let filler = " ".repeat(1 << 20);
    let writing = std::thread::spawn(move || {
        (0..40).try_for_each(|n| {
            io::Write::write_all(&mut input, format!("<bulk>{n}{filler}</bulk>").as_bytes())
        })
    });
    eventually("a write has failed", || {
        member.log().lines().any(|line| line.contains("data/db") && line.contains("Too many open files"))
    });
    drop(clients);
    writing.join().unwrap().ok();
    publishing.wait().unwrap();

    eventually("it is well again", || member.is_healthy() && publishes(&member, "<other/>"));
    member.publish(0..10);
    member.expect(0..10);
}

#[test]
fn the_most_connections_leave_enough_of_1024_descriptors() {
    let member = with_descriptors(1024);
    let _clients = Vec::from_iter((0..500).map(|_| TcpStream::connect(member.api()).unwrap()));
    member.publish(0..10);
    member.expect(0..10);
    assert!(!member.log().contains("Too many open files"));
}

/// Dropping it unmounts it.
struct SmallDisk<'a>(&'a Path);

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(self.0).status().ok();
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_node_recovers_from_a_disk_that_another_program_fills() {
    let mut member = Member::new(None);
    let folder = member.home().join("data");
    fs::create_dir(&folder).unwrap();
    let mount =
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=32m,mode=700", "none"]).arg(&folder).status();
    assert!(mount.unwrap().success());
    let _disk = SmallDisk(&folder);
    member.start(&["--disk-reserve-bytes", "0"]);
    member.subscribe("/tick");
    member.publish(0..10);

    let filler = folder.join("filler");
    io::copy(&mut io::repeat(1), &mut fs::File::create(&filler).unwrap()).unwrap_err();
    // Subscribing does not ask for room first, and so meets the full disk in the middle of a write.
    let long = format!("/a[. = '{}']", "x".repeat(20_000));
    assert!(member.refusal(&["sub", &long, "--name", "zz", "--detach"]).contains("space"));
    assert!(!publishes(&member, "<other/>") && !member.is_healthy());
    assert!(member.log().contains("No space left on device"));

    fs::remove_file(filler).unwrap();
    eventually("it is well again", || member.is_healthy() && publishes(&member, "<other/>"));
    member.publish(10..20);
    member.kill();
    member.start(&["--disk-reserve-bytes", "0"]);
    member.expect(0..20);
}
