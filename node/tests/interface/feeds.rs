//! `pub --feed`.

use std::{fs, sync::Arc};

use axum::{
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use netx::{Document, DocumentId, Events};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    stub::Stub,
    support::{Ran, Site, eventually, next_document},
};

/// A node, and a feed's server that answers as it is told.
struct Feed {
    site: Site,
    stub: Stub,
    reply: Arc<Mutex<(StatusCode, HeaderMap, Vec<u8>)>>,
    events: Events,
}

impl Feed {
    async fn start() -> Self {
        let site = Site::start().await;
        let mut stub = Stub::new();
        let reply = Arc::<Mutex<(StatusCode, HeaderMap, Vec<u8>)>>::default();
        let served = reply.clone();
        stub.serve(move |request| {
            let reply = served.lock().clone();
            match request.headers.get("if-none-match") {
                Some(known) if Some(known) == reply.1.get("etag") => StatusCode::NOT_MODIFIED.into_response(),
                _ => reply.into_response(),
            }
        });
        Self { events: site.node.subscribe("/*").await.unwrap(), site, stub, reply }
    }

    fn answer(&self, status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        *self.reply.lock() = (status.try_into().unwrap(), headers.collect(), body.as_ref().into());
    }

    async fn run(&self, options: &[&str]) -> Ran {
        self.site.netx(self.site.folder.path(), &[&["pub", "--feed", &self.stub.url], options].concat()).await
    }

    /// What one poll publishes.
    async fn poll(&mut self, body: impl AsRef<[u8]>) -> Vec<Document> {
        self.answer(200, &[], body);
        let ran = self.run(&["--once"]).await;
        assert_eq!(ran.status, 0, "{ran:?}");
        self.published(&ran).await
    }

    async fn published(&mut self, ran: &Ran) -> Vec<Document> {
        let mut documents = Vec::new();
        for _ in ran.stdout.lines() {
            documents.push(next_document(&mut self.events).await);
        }
        documents
    }
}

fn atom(entries: &[(&str, u32, &str)]) -> String {
    let entry = |(id, day, text): &(_, _, _)| {
        format!("<entry><id>{id}</id><updated>2026-03-{day:02}T00:00:00Z</updated><n>{text}</n></entry>")
    };
    format!(
        "<feed xmlns='http://www.w3.org/2005/Atom'>{}</feed>",
        entries.iter().map(entry).collect::<String>()
    )
}

fn rss(items: &[&str]) -> String {
    format!("<rss><channel><item>{}</item></channel></rss>", items.join("</item><item>"))
}

#[tokio::test]
async fn atom_entries_come_once_and_only_a_later_version_corrects() {
    let mut feed = Feed::start().await;
    assert!(feed.poll(atom(&[])).await.is_empty());
    // A mistake in the options loses no entry.
    feed.answer(200, &[], atom(&[("a", 2, "")]));
    feed.run(&["--once", "--ttl", "0s"]).await.assert_fails("ttl");
    let first = feed.poll(atom(&[("b", 2, ""), ("a", 2, "")])).await;
    assert!(first.len() == 2 && first[0].xml.contains("<id>a"));

    let second = feed.poll(atom(&[("a", 3, "new"), ("b", 2, "5 likes")])).await;
    assert!(second.len() == 1 && second[0].replaces == [first[0].id]);
    assert!(feed.poll(atom(&[("a", 2, ""), ("b", 1, "stale")])).await.is_empty());
}

#[tokio::test]
async fn an_rss_item_is_corrected_by_its_text_and_not_by_its_date() {
    let mut feed = Feed::start().await;
    let item = |title, day| {
        rss(&[&format!("<guid>g</guid><title>{title}</title><pubDate>{day} Mar 2026 10:00 GMT</pubDate>")])
    };
    let mut latest = feed.poll(item("Watch", 1)).await[0].id;
    assert!(feed.poll(item("Watch", 2)).await.is_empty());
    for title in ["Warning", "Watch", "Warning"] {
        let correction = feed.poll(item(title, 1)).await.remove(0);
        assert_eq!(correction.replaces, [latest]);
        latest = correction.id;
    }
}

#[tokio::test]
async fn items_that_share_a_guid_all_come_and_rss_1_is_known_by_about() {
    let mut feed = Feed::start().await;
    let items = ["<guid>g</guid><title>1</title>", "<guid>g</guid><title>2</title>"];
    let published = feed.poll(rss(&items)).await;
    assert!(published.len() == 2 && published.iter().all(|document| document.replaces.is_empty()));
    assert!(feed.poll(rss(&[items[1], items[0]])).await.is_empty());

    let rdf = |title, day| {
        format!(
            "<r:RDF xmlns:r='urn:r' xmlns:dc='urn:dc'><item r:about='urn:1'><title>{title}</title>\
             <dc:date>2026-03-0{day}</dc:date></item></r:RDF>"
        )
    };
    let original = feed.poll(rdf("a", 1)).await[0].id;
    assert!(feed.poll(rdf("a", 2)).await.is_empty());
    assert_eq!(feed.poll(rdf("b", 2)).await[0].replaces, [original]);
}

#[tokio::test]
async fn entries_that_are_not_well_formed_are_repaired_and_named() {
    let mut feed = Feed::start().await;
    for (item, repaired, named) in [
        ("<t>caf&eacute;&nbsp;&lt;</t>", "<t>café\u{a0}&lt;</t>", "&eacute;"),
        ("<t>R&D, AT&T; a & b</t>", "<t>R&amp;D, AT&amp;T; a &amp; b</t>", "a bare &"),
        ("<l h='?a=1&b=2'/>", "<l h=\"?a=1&amp;b=2\"/>", "the attribute h"),
        ("<dc:creator>x</dc:creator>", "xmlns:dc=\"http://purl.org/dc/elements/1.1/\"", "prefix dc"),
        ("<t>a<br>b</t>", "<t>a<br/>b</t>", "<br>"),
    ] {
        feed.answer(200, &[], rss(&[item]));
        let ran = feed.run(&["--once"]).await;
        assert!(
            ran.status == 0 && ran.stderr.contains(named) && !ran.stderr.contains("secret-path"),
            "{ran:?}"
        );
        let xml = feed.published(&ran).await.remove(0).xml;
        assert!(xml.contains(repaired), "{xml}");
    }
    feed.answer(200, &[], "<html><p>Maintenance</p></html>");
    feed.run(&["--once"]).await.assert_fails("not RSS or Atom");
}

#[tokio::test]
async fn a_feed_is_asked_conditionally_only_after_it_came_whole() {
    let feed = Feed::start().await;
    let whole = atom(&[("b", 1, ""), ("a", 1, "")]);
    for end in [whole.find("</entry>").unwrap() + "</entry>".len(), whole.len() - 20] {
        feed.answer(200, &[("etag", "\"1\"")], &whole[..end]);
        feed.run(&["--once"]).await.assert_fails("cut off");
    }
    feed.answer(200, &[("etag", "\"1\"")], &whole);
    assert_eq!(feed.run(&["--once"]).await.stdout.lines().count(), 1);
    assert_eq!(feed.run(&["--once"]).await.result(), (0, ""));
    let is_conditional = feed.stub.heard().into_iter().map(|it| it.headers.contains_key("if-none-match"));
    assert_eq!(Vec::from_iter(is_conditional), [false, false, false, true]);
}

#[tokio::test]
async fn a_feed_that_changed_within_the_second_is_asked_for_whole_again() {
    let feed = Feed::start().await;
    let modified = "Sun, 01 Mar 2026 10:00:00 GMT";
    for date in [modified, "Sun, 01 Mar 2026 10:00:01 GMT", modified] {
        feed.answer(200, &[("last-modified", modified), ("date", date)], atom(&[]));
        assert_eq!(feed.run(&["--once"]).await.status, 0);
    }
    let is_conditional = feed.stub.heard().into_iter().map(|it| it.headers.contains_key("if-modified-since"));
    assert_eq!(Vec::from_iter(is_conditional), [false, false, true]);
}

#[tokio::test]
async fn the_charset_counts_unless_it_is_plainly_untrue() {
    let mut feed = Feed::start().await;
    let declared = b"<?xml version='1.0' encoding='ISO-8859-1'?><rss><item>2 \xe9</item></rss>";
    for (charset, body) in [("ISO-8859-1", &b"<rss><item>1 \xe9</item></rss>"[..]), ("utf-8", declared)] {
        feed.answer(200, &[("content-type", &format!("text/xml; charset={charset}"))], body);
        let ran = feed.run(&["--once"]).await;
        assert!(feed.published(&ran).await[0].xml.ends_with("é</item>"));
    }
}

#[tokio::test]
async fn a_server_is_left_alone_when_it_asks() {
    let feed = Feed::start().await;
    feed.answer(410, &[], "");
    feed.run(&[]).await.assert_fails("410 Gone");
    feed.answer(429, &[("retry-after", "3600")], "");
    feed.run(&["--once"]).await.assert_fails("429");
    feed.run(&["--once"]).await.assert_fails("left alone until");
    assert_eq!(feed.stub.heard().len(), 2);
}

#[tokio::test]
async fn a_redirect_does_not_learn_the_feeds_url() {
    let feed = Feed::start().await;
    let mut target = Stub::new();
    target.serve(|_| atom(&[]).into_response());
    feed.answer(302, &[("location", &target.url)], "");
    assert_eq!(feed.run(&["--once"]).await.status, 0);
    let headers = target.heard().remove(0).headers;
    assert!(headers["user-agent"].as_bytes().starts_with(b"netx/") && !headers.contains_key("referer"));
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_single_poll_is_incomplete() {
    let site = Site::start().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    let mut polling = site.spawn(site.folder.path(), &["pub", "--feed", &url, "--once"]);
    let _connection = silent.accept().await.unwrap();
    std::process::Command::new("kill").arg(polling.id().unwrap().to_string()).status().unwrap();
    eventually(async || polling.try_wait().unwrap().is_some()).await;
    assert_eq!(polling.wait().await.unwrap().code(), Some(3));
}

#[tokio::test]
async fn what_format_1_remembered_is_not_published_again() {
    let mut feed = Feed::start().await;
    let original = feed.site.node.publish("<entry/>").await.unwrap().id;
    next_document(&mut feed.events).await;
    let known = json!({ "version": "2026-03-01T00:00:00Z", "published": original, "last_seen": jiff::Timestamp::now() });
    let [a, b] = [b"a", b"b"].map(|id| DocumentId::of(id).to_string());
    let name = DocumentId::of(format!("{} {}", feed.site.node.id(), feed.stub.url).as_bytes());
    let state = json!({ "etag": null, "last_modified": null, "entries": { a: known, b: known } });
    fs::write(feed.site.folder.path().join(format!("feed-{name:.32}")), state.to_string()).unwrap();

    let published = feed.poll(atom(&[("a", 1, ""), ("b", 2, "")])).await;
    assert!(published.len() == 1 && published[0].replaces == [original]);
}
