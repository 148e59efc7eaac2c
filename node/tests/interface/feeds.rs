//! `pub --feed`.

use std::{fs, sync::Arc};

use axum::{http::StatusCode, response::IntoResponse};
use parking_lot::Mutex;

use crate::{
    stub::Stub,
    support::{Site, command, eventually, folder_with, next_document},
};

#[tokio::test]
async fn a_feed_is_asked_conditionally_and_each_entry_is_published_once() {
    let (site, mut stub, feed) = (Site::start().await, Stub::new(), Arc::new(Mutex::new(String::new())));
    let served = feed.clone();
    stub.serve(move |request| {
        let tag = format!("\"{}\"", blake3::hash(served.lock().as_bytes()));
        match request.headers.get("if-none-match").is_some_and(|known| *known == tag) {
            true => StatusCode::NOT_MODIFIED.into_response(),
            false => ([("etag", tag)], served.lock().clone()).into_response(),
        }
    });
    let poll = async |text: String| {
        *feed.lock() = text;
        site.netx(site.folder.path(), &["pub", "--feed", &stub.url, "--once"]).await
    };
    let atom = |entries: &[(&str, u32, u32)]| {
        let entry = |(id, day, likes): &(_, _, _)| {
            format!("<entry><id>{id}</id><updated>{day}</updated><n>{likes}</n></entry>")
        };
        format!(
            "<feed xmlns='http://www.w3.org/2005/Atom'>{}</feed>",
            entries.iter().map(entry).collect::<String>()
        )
    };
    let mut events = site.node.subscribe("/*").await.unwrap();
    assert_eq!(poll(atom(&[])).await.result(), (0, ""));
    // A mistake in the options loses no entry.
    *feed.lock() = atom(&[("a", 1, 0)]);
    let mistaken = ["pub", "--feed", &stub.url, "--once", "--ttl", "0s"];
    site.netx(site.folder.path(), &mistaken).await.assert_fails("ttl");
    assert_eq!(poll(atom(&[("b", 1, 0), ("a", 1, 0)])).await.stdout.lines().count(), 2);
    let [a, b] = [next_document(&mut events).await, next_document(&mut events).await];
    assert!(a.xml.contains("<id>a") && b.xml.contains("<id>b"));
    assert_eq!(poll(atom(&[("b", 1, 0), ("a", 1, 0)])).await.result(), (0, ""));
    assert_eq!(
        stub.heard()[3].headers["if-none-match"],
        format!("\"{}\"", blake3::hash(feed.lock().as_bytes()))
    );

    assert_eq!(poll(atom(&[("a", 2, 0), ("b", 1, 5)])).await.stdout.lines().count(), 1);
    assert_eq!(next_document(&mut events).await.replaces, [a.id]);
    let ran = poll("<html><p>Maintenance</p></html>".into()).await;
    ran.assert_fails("not RSS or Atom");
    let rss = "<rss><channel><item><link>l</link><title>1</title></item><item>&</item><item><link>l</link></item></channel></rss>";
    let ran = poll(rss.into()).await;
    ran.assert_fails("in the record at line 1");
    assert!(ran.stdout.lines().count() == 2 && !ran.stderr.contains("secret-path"));
    assert_eq!(poll(format!("{rss} ")).await.result(), (0, ""));
}
