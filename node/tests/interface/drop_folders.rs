//! `pub --watch`.

use std::{
    fs::{self, File},
    io::Write,
};

use crate::support::{Site, eventually, folder_with, next_document};

#[tokio::test]
async fn a_drop_folder_waits_for_a_slow_writer_and_sorts_its_files() {
    let site = Site::start().await;
    let folder = folder_with(&[
        ("in/bad.xml", "no"),
        ("in/slow.xml", "<r>ha"),
        ("in/.a.xml", "<r/>"),
        ("in/a.tmp", "<r/>"),
    ]);
    let inbox = folder.path().join("in");
    let mut events = site.node.subscribe("/r").await.unwrap();
    let _watching = site.spawn(folder.path(), &["pub", "--watch", "in"]);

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
    let site = Site::start().await;
    let folder = folder_with(&[]);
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

#[cfg(unix)]
#[tokio::test]
async fn a_writer_that_keeps_its_file_open_is_followed_through_a_move_and_a_restart() {
    let site = Site::start().await;
    let folder = folder_with(&[]);
    let words = ["pub", "--watch", ".", "--split", "e"];
    let mut events = site.node.subscribe("/e").await.unwrap();
    let mut watching = site.spawn(folder.path(), &words);
    let mut file = File::create(folder.path().join("a.xml")).unwrap();

    writeln!(file, "<e>1</e>").unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<e>1</e>");
    eventually(async || folder.path().join("published/a.xml").exists()).await;
    write!(file, "<e>2</e><e>").unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<e>2</e>");

    watching.kill().await.unwrap();
    write!(file, "3</e><e>3</e><e>4</e>").unwrap();
    let _watching = site.spawn(folder.path(), &words);
    for expected in ["<e>3</e>", "<e>3</e>", "<e>4</e>"] {
        assert_eq!(next_document(&mut events).await.xml, expected);
    }
}

#[tokio::test]
async fn a_file_that_ends_within_a_record_stays_for_a_writer_that_appends_by_name() {
    let site = Site::start().await;
    let folder = folder_with(&[("a.xml", "<e>1</e><e>")]);
    let words = ["pub", "--watch", ".", "--split", "e", "--once"];
    let ran = site.netx(folder.path(), &words).await;
    ran.assert_fails("stays here for its writer");
    assert_eq!(ran.stdout.lines().count(), 1);

    File::options().append(true).open(folder.path().join("a.xml")).unwrap().write_all(b"2</e>").unwrap();
    let ran = site.netx(folder.path(), &words).await;
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 1));
    assert!(ran.stdout.starts_with(&netx::DocumentId::of(b"<e>2</e>").to_string()));
    assert!(folder.path().join("published/a.xml").exists());
}

#[tokio::test]
async fn other_names_are_named_once_and_taken_on_request() {
    let site = Site::start().await;
    let folder = folder_with(&[("a.xml", "<a/>"), ("b.CAP", "<b/>")]);
    let ran = site.netx(folder.path(), &["pub", "--watch", ".", "--once"]).await;
    assert_eq!((ran.status, ran.stderr.matches("b.CAP: left alone").count()), (0, 1));
    let ran = site.netx(folder.path(), &["pub", "--watch", ".", "--once", "--include", "*.cap"]).await;
    assert!(ran.stdout.lines().count() == 1 && ran.stdout.contains("b.CAP"), "{ran:?}");
}

#[tokio::test]
async fn a_file_that_is_written_afresh_is_published_afresh() {
    let site = Site::start().await;
    let folder = folder_with(&[]);
    site.node.subscribe_as("n", "/e").await.unwrap();
    for (name, text) in [("a.xml", "<e>beat</e><e>1</e>"), ("published/a.xml", "<e>beat</e><e>22</e>")] {
        fs::write(folder.path().join(name), text).unwrap();
        let ran = site.netx(folder.path(), &["pub", "--watch", ".", "--split", "e", "--once"]).await;
        assert_eq!(ran.status, 0, "{ran:?}");
    }
    eventually(async || site.node.subscription("n").unwrap().matches == 4).await;
}
