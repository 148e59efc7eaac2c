//! Collections, by the commands and over HTTP.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use netx::{Config, ErrorCode, Publication, Query, Search};
use serde_json::json;

use crate::support::{Site, answer, eventually, folder_with, objects};

const DTD: &str = "<!ENTITY uuml \"&#252;\">";

/// As DBLP writes it: Latin-1, with entities that only its DTD declares.
fn dump() -> Vec<u8> {
    let xml =
        b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\n<!DOCTYPE dblp SYSTEM \"dblp.dtd\">\n<dblp>\n\
        <article><author>J&uuml;rgen</author><title>Sorting</title></article>\n\
        <article><title>A < B</title></article>\n\
        <book><author>Ren\xe9e</author><title>Sorting again</title></book>\n</dblp>";
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(xml).unwrap();
    gzip.finish().unwrap()
}

#[tokio::test]
async fn a_dump_is_added_past_its_bad_record_then_found_fetched_and_withdrawn() {
    let owner = Site::start().await;
    let folder = folder_with(&[("dblp.dtd", DTD), ("more/a.xml", "<book>Sorting</book>")]);
    fs::write(folder.path().join("dblp.xml.gz"), dump()).unwrap();
    let mut config = Config::default();
    config.join = Some(owner.node.invite().unwrap().ticket);
    config.worker = Some(Vec::new());
    let _worker = Site::start_with(config, None).await;
    let reader = owner.neighbour().await;
    let netx =
        async |site: &Site, line: &str| site.netx(folder.path(), &Vec::from_iter(line.split(' '))).await;

    let add = "collection add dblp dblp.xml.gz --split * --dtd dblp.dtd --meta year=2005";
    let ran = netx(&owner, add).await;
    ran.assert_fails("dblp.xml.gz: in the record at line 5: ");
    assert_eq!(ran.stdout, "dblp: 2 added, 0 already there, 1 refused\n");
    assert_eq!(netx(&owner, add).await.stdout, "dblp: 0 added, 2 already there, 1 refused\n");
    assert_eq!(netx(&owner, "collection add dblp more --meta year=2006").await.status, 0);
    owner.node.publish(Publication::new("<note>Sorting</note>").meta("year", "2005")).await.unwrap();

    for (line, count) in [
        ("search sorting", 4),
        ("search sorting --collection dblp", 3),
        ("search sorting --where year=2005", 3),
        ("query /* --where year=2005 --collection dblp", 2),
        ("query //author='Jürgen'", 1),
        ("search renée", 1),
    ] {
        eventually(async || netx(&reader, line).await.stdout.lines().count() == count).await;
    }
    netx(&reader, "query /* --collection dplb").await.assert_fails("no collection named \"dplb\"");
    netx(&reader, "query /* --where a=1 --where a=2").await.assert_fails("twice");
    let hit = objects(&netx(&reader, "search renée --json").await.stdout).remove(0);
    assert_eq!([&hit["collection"], &hit["source"], &hit["meta"]["year"]], ["dblp", "dblp.xml.gz", "2005"]);
    assert!(netx(&reader, &format!("get {}", hit["id"].as_str().unwrap())).await.stdout.contains("Renée"));

    assert_eq!(netx(&reader, "collection fetch dblp").await.status, 0);
    let listed = objects(&netx(&reader, "collection list --where year=2005 --json").await.stdout).remove(0);
    assert_eq!([&listed["documents"], &listed["documents_indexed"], &listed["documents_here"]], [2, 2, 2]);
    netx(&reader, "collection rm dblp").await.assert_fails("does not own");
    assert_eq!(netx(&owner, "collection rm dblp").await.status, 0);
    eventually(async || netx(&reader, "collection list").await.result() == (0, "")).await;
    assert_eq!(netx(&reader, "search sorting").await.stdout.lines().count(), 1);
}

#[tokio::test]
async fn http_takes_a_dump_after_its_dtd_or_framed_documents() {
    let site = Site::start().await;
    let line = format!("POST /v1/collections/c?split=article,book&dtd_bytes={}&meta.k=v", DTD.len());
    let (status, reply) = answer(site.request(&line).body([DTD.as_bytes(), &dump()].concat())).await;
    assert_eq!((status, &reply["added"], &reply["refused"][0]["index"]), (200, &json!(2), &json!(1)));
    let framed = "{\"length\": 4, \"ttl\": \"1h\"}\n<a/>{\"length\": 4}\n<b/>";
    let (_, reply) = site.call("POST /v1/collections/c", framed).await;
    assert_eq!((&reply["added"], &reply["refused"][0]["error"]["code"]), (&json!(1), &json!("bad_request")));
    assert_eq!(site.call("POST /v1/collections/c?ttl=1h", "").await.0, 400);
    assert_eq!(site.call("DELETE /v1/collections/d", "").await.0, 404);
    let labelled = Query::new("/*").collection("c").where_meta("k", "v");
    eventually(async || site.node.query(labelled.clone(), None, 9).await.unwrap().hits.len() == 2).await;
}

#[tokio::test]
async fn an_unknown_name_is_an_error_and_an_unindexed_part_makes_a_search_incomplete() {
    let site = Site::start().await;
    let unknown = site.node.search(Search::new("ash").collection("c"), None, 9).await.unwrap_err();
    assert_eq!(unknown.code(), ErrorCode::UnknownCollection);
    let added = site.node.collection_add("c", &[], ["<r>ash</r>", "<r>"]).await.unwrap();
    assert_eq!((added.added, added.refused[0].error.code()), (1, ErrorCode::BadDocument));
    let page = site.node.search(Search::new("ash").collection("c"), None, 9).await.unwrap();
    assert_eq!(page.complete, page.hits.len() == 1);
}
