//! `pub --watch`.

use std::fs;

use crate::support::{Site, command, eventually, folder_with, next_document};

#[tokio::test]
async fn a_drop_folder_waits_for_a_slow_writer_and_sorts_its_files() {
    let site = Site::start().await;
    let folder = folder_with(&[
        ("in/bad.xml", "no"),
        ("in/slow.xml", "<r>ha"),
        ("in/.a.xml", "<r/>"),
        ("in/a.tmp", "<r/>"),
    ]);
    let (inbox, mut events) = (folder.path().join("in"), site.node.subscribe("/r").await.unwrap());
    let words = ["pub", "--watch", "in", "--dir", site.folder.path().to_str().unwrap()];
    let mut watching = tokio::process::Command::from(command(folder.path(), &words));
    let _watching = watching.kill_on_drop(true).spawn().unwrap();

    // By the second, it has tried the half-written one.
    for _ in 0..2 {
        fs::write(inbox.join("beat.xml"), "<r>beat</r>").unwrap();
        assert_eq!(next_document(&mut events).await.source.unwrap(), "beat.xml");
        eventually(async || !inbox.join("beat.xml").exists()).await;
    }
    fs::write(inbox.join("slow.xml"), "<r>half</r>").unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<r>half</r>");
    eventually(async || inbox.join("refused/bad.xml.error").exists()).await;
    assert!(fs::read_to_string(inbox.join("refused/bad.xml.error")).unwrap().contains("not XML"));
    assert_eq!([inbox.join("published"), inbox].map(|it| fs::read_dir(it).unwrap().count()), [3, 4]);
}

#[cfg(unix)]
#[tokio::test]
async fn equal_records_and_a_copy_that_keeps_its_time_are_all_published() {
    let (site, folder) = (Site::start().await, folder_with(&[]));
    site.node.subscribe_as("n", "/e").await.unwrap();
    for _ in 0..2 {
        let path = folder.path().join("x".repeat(250) + ".xml");
        fs::write(&path, "<e/><e/>").unwrap();
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(
            site.netx(folder.path(), &["pub", "--watch", ".", "--split", "e", "--once"]).await.status,
            0
        );
    }
    eventually(async || site.node.subscription("n").unwrap().matches == 4).await;
}
