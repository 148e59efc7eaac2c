//! `sub` writing into a pipe.

#![cfg(target_os = "linux")]

use tokio::io::AsyncReadExt;

use crate::support::{Site, eventually, soon};

#[tokio::test]
async fn only_what_the_reader_took_is_acknowledged() {
    let site = Site::start().await;
    site.node.subscribe_as("n", "/e").await.unwrap();
    site.node.publish_all((1..10).map(|n| format!("<e>{n}</e>").into()).collect()).await.unwrap();
    eventually(async || site.node.subscription("n").unwrap().matches == 9).await;

    // The second reader goes away within an event.
    for (taken, acknowledged) in [("<e>1</e>\n<e>2</e>\n", 2), ("<e>3</e>\n<e>", 3), ("<e>4</e>\n", 4)] {
        eventually(async || site.node.subscribe_as("n", "/e").await.is_ok()).await;
        let mut reading = site.spawn(site.folder.path(), &["sub", "--name", "n"]);
        let mut bytes = vec![0; taken.len()];
        soon(reading.stdout.take().unwrap().read_exact(&mut bytes)).await.unwrap();
        assert_eq!(bytes, taken.as_bytes());
        assert!(soon(reading.wait()).await.unwrap().success());
        assert_eq!(site.node.subscription("n").unwrap().acknowledged, acknowledged);
    }
}
