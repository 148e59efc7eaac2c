//! `pub --feed --follow`.

use std::{collections::HashMap, sync::Arc};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use parking_lot::Mutex;

use crate::{
    stub::Stub,
    support::{Ran, Site, next_document},
};

/// A site whose pages can be changed. A page that begins with `http` is a redirect.
struct Pages {
    stub: Stub,
    texts: Arc<Mutex<HashMap<String, String>>>,
}

impl Pages {
    fn serve(pages: &[(&str, &str)]) -> Self {
        let mut stub = Stub::new();
        let texts = Arc::<Mutex<HashMap<String, String>>>::default();
        let served = texts.clone();
        stub.serve(move |request| match served.lock().get(&request.path) {
            Some(url) if url.starts_with("http") => Redirect::temporary(url).into_response(),
            Some(text) => text.clone().into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        });
        let site = Self { stub, texts };
        pages.iter().for_each(|(path, text)| site.set(path, text));
        site
    }

    fn origin(&self) -> &str {
        self.stub.url.trim_end_matches("/secret-path")
    }

    fn set(&self, path: &str, text: &str) {
        self.texts.lock().insert(path.into(), text.into());
    }

    /// The newest comes first, as in real feeds.
    fn list(&self, entries: &[&str]) {
        let entry = |(id, rest)| {
            format!("<entry><id>{id}</id><updated>2026-03-0{}T00:00:00Z</updated>{rest}</entry>", id + 1)
        };
        let entries = String::from_iter(entries.iter().enumerate().rev().map(entry));
        self.set("/secret-path", &format!("<feed xmlns='http://www.w3.org/2005/Atom'>{entries}</feed>"));
    }

    async fn poll(&self, site: &Site, options: &[&str]) -> Ran {
        site.netx(site.folder.path(), &[&["pub", "--feed", &self.stub.url, "--once"], options].concat()).await
    }
}

#[tokio::test]
async fn linked_and_embedded_documents_come_in_order_and_a_failed_link_later() {
    let site = Site::start().await;
    let mut events = site.node.subscribe("/*").await.unwrap();
    let pages =
        Pages::serve(&[("/a", "<?xml version='1.0'?>\r\n<a/>"), ("/page", "<html/>"), ("/d.xml", "<d/>")]);
    pages.list(&[
        "<link href='/page'/><link type='application/cap+xml' href='/a'/>",
        "<link href='/b.xml'/>",
        "<content type='text/xml'><c xmlns='urn:c'><n/></c></content>",
        "<link href='d.xml'/>",
    ]);
    let ran = pages.poll(&site, &["--follow"]).await;
    assert!(ran.status == 3 && ran.stderr.contains("tried again"), "{ran:?}");
    assert_eq!(next_document(&mut events).await.bytes().unwrap(), b"<?xml version='1.0'?>\r\n<a/>");
    assert!(next_document(&mut events).await.xml.starts_with("<c "));
    assert_eq!(next_document(&mut events).await.xml, "<d/>");

    // By now it has left the feed.
    pages.list(&[]);
    pages.set("/b.xml", "<b/>");
    let ran = pages.poll(&site, &["--follow"]).await;
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 1), "{ran:?}");
    assert_eq!(next_document(&mut events).await.xml, "<b/>");
    assert_eq!(pages.stub.heard().iter().filter(|it| it.path == "/a").count(), 1);
}

#[tokio::test]
async fn no_link_or_redirect_leads_to_another_origin_unless_that_is_named() {
    let site = Site::start().await;
    let other = Pages::serve(&[("/a.xml", "<a/>"), ("/b.xml", "<b/>")]);
    let pages = Pages::serve(&[("/moved.xml", &format!("{}/b.xml", other.origin()))]);
    pages.list(&[&format!("<link href='{}/a.xml'/>", other.origin()), "<link href='/moved.xml'/>"]);
    let ran = pages.poll(&site, &["--follow"]).await;
    assert!(ran.stdout.is_empty() && ran.stderr.contains("--follow-origin"), "{ran:?}");
    assert!(other.stub.heard().is_empty());
    let ran = pages.poll(&site, &["--follow", "--follow-origin", other.origin()]).await;
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 2), "{ran:?}");
}

#[tokio::test]
async fn a_feed_that_links_to_cap_says_so_once() {
    let pages = Pages::serve(&[]);
    pages.list(&[
        "<link type='application/cap+xml' href='/a'/>",
        "<link type='application/cap+xml' href='/b'/>",
    ]);
    let ran = pages.poll(&Site::start().await, &[]).await;
    assert_eq!((ran.stdout.lines().count(), ran.stderr.matches("--follow").count()), (2, 1), "{ran:?}");
}

#[tokio::test]
async fn an_older_page_that_fails_is_read_at_the_next_poll() {
    let site = Site::start().await;
    let page = |name, rest| {
        let entry = format!("<entry><id>{name}</id><link href='/{name}.xml'/></entry>");
        format!("<feed xmlns='http://www.w3.org/2005/Atom'>{rest}{entry}</feed>")
    };
    let first = page("a", "<link rel='next' href='/older'/>");
    let pages = Pages::serve(&[("/secret-path", &first), ("/a.xml", "<a/>"), ("/b.xml", "<b/>")]);
    let ran = pages.poll(&site, &["--follow"]).await;
    assert!(ran.stdout.lines().count() == 1 && ran.stderr.contains("older page"), "{ran:?}");

    pages.set("/older", &page("b", ""));
    for published in [1, 0] {
        let ran = pages.poll(&site, &["--follow"]).await;
        assert_eq!((ran.status, ran.stdout.lines().count()), (0, published), "{ran:?}");
    }
    assert_eq!(pages.stub.heard().iter().filter(|it| it.path == "/older").count(), 2);
}
