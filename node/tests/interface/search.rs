//! Keyword search and keyword subscriptions, through the library, HTTP and the commands.

use netx::{ErrorCode, Filter, Node, Search};

use crate::support::{Site, eventually, folder_with, next_document, objects};

async fn snippets(node: &Node, search: impl Into<Search>) -> Option<Vec<String>> {
    let page = node.search(search, None, 100).await.unwrap();
    page.complete.then(|| page.hits.into_iter().map(|hit| hit.snippet.unwrap()).collect())
}

async fn finds(node: &Node, search: impl Into<Search>, expected: &[&str]) {
    let search = search.into();
    eventually(async || snippets(node, search.clone()).await.is_some_and(|found| found == expected)).await;
}

#[tokio::test]
async fn a_search_finds_ranks_and_forgets_another_nodes_documents() {
    let first = Site::start().await;
    let second = first.neighbour().await;
    let long = first.node.publish("<a n='1'>A flood warning for Zürich</a>").await.unwrap();
    for xml in ["<a n='2'>Flood</a>", "<b>東京に洪水警報</b>"] {
        first.node.publish(xml).await.unwrap();
    }
    finds(&second.node, "FLOOD", &["Flood", "A flood warning for Zürich"]).await;
    finds(&second.node, "洪水 OR \"warning flood\"", &["東京に洪水警報"]).await;
    finds(&second.node, "flood -zurich", &["Flood"]).await;
    finds(&second.node, Search::new("flood").filter("/a[@n = 1]"), &["A flood warning for Zürich"]).await;
    first.node.withdraw(long.id).await.unwrap();
    assert!(second.node.search("zurich", None, 1).await.unwrap().hits.is_empty());
}

#[tokio::test]
async fn the_route_pages_and_refuses_what_it_cannot_read() {
    let site = Site::start().await;
    for xml in ["<a>ash ash</a>", "<a>ash bay</a>"] {
        site.node.publish(xml).await.unwrap();
    }
    finds(&site.node, "ash", &["ash ash", "ash bay"]).await;
    let (_, first) = site.call("GET /v1/search?q=ash&limit=1", "").await;
    let next = first["next"].as_str().unwrap();
    let (_, second) = site.call(&format!("GET /v1/search?q=ash&limit=1&after={next}"), "").await;
    assert!(first["hits"][0]["score"].as_f64() > second["hits"][0]["score"].as_f64());
    assert!(second["hits"][0]["snippet"] == "ash bay" && second.get("next").is_none());

    for (parameters, code) in [
        ("q=(ash", "bad_query"),
        ("q=", "bad_query"),
        ("q=ash&xpath=//", "bad_filter"),
        ("q=ash&after=x", "bad_request"),
        (&format!("q=bay&after={next}"), "bad_request"),
        ("q=ash&limit=0", "bad_request"),
        ("q=ash&stem=true", "bad_query"),
        ("q=ash&fuzzy=true", "bad_request"),
        ("limit=1", "bad_request"),
    ] {
        let (status, body) = site.call(&format!("GET /v1/search?{parameters}"), "").await;
        assert_eq!((status, body["error"]["code"].as_str()), (400, Some(code)), "{parameters}");
    }
}

#[tokio::test]
async fn the_commands_search_and_subscribe_by_keyword() {
    let site = Site::start().await;
    let folder = folder_with(&[]);
    let netx = async |words: &[&str]| site.netx(folder.path(), words).await;
    assert_eq!(netx(&["sub", "/a", "--words", "-test flood", "--name", "n", "--detach"]).await.status, 0);
    let mut events = site.node.subscribe(Filter::words("\"flood warning\"")).await.unwrap();
    let mut last = None;
    for xml in ["<a>flood test</a>", "<b>Flood warning</b>", "<a>flood\u{9b}&amp;\nrain</a>"] {
        last = Some(site.node.publish(xml).await.unwrap().id);
    }
    assert_eq!(next_document(&mut events).await.xml, "<b>Flood warning</b>");
    let event = objects(&netx(&["sub", "--name", "n", "--count", "1", "--json"]).await.stdout).remove(0);
    assert_eq!(event["id"], last.unwrap().to_string());

    finds(&site.node, "rain", &["flood\u{9b}& rain"]).await;
    let ran = netx(&["search", "flood -test", "--xpath", "/a", "--explain"]).await;
    assert_eq!(ran.result(), (0, &*format!("{}  flood\\u{{9b}}& rain\n", last.unwrap())));
    assert!(ran.stderr.contains("filter bits") && ran.stderr.contains("for whole lists"), "{ran:?}");
    assert_eq!(netx(&["search", "test", "OR", "rain", "--json"]).await.stdout.lines().count(), 2);
    netx(&["search", "flood OR"]).await.assert_fails("flood OR\n          ^");
    netx(&["sub", "--words", "\"flood"]).await.assert_fails("never closed");
    assert_eq!(site.node.search("-flood", None, 1).await.unwrap_err().code(), ErrorCode::BadQuery);
}
