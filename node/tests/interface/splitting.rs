//! Publishing the records of feeds and of rootless input.

use std::{fs, io::Write};

use netx::Split;

use crate::support::{Site, command, folder_with, next_document, objects};

const EVENT: &str = "<Event xmlns='urn:e'><Data>Zoë</Data></Event>";

#[tokio::test]
async fn windows_events_are_read_in_utf_16_with_no_root() {
    let site = Site::start().await;
    let folder = folder_with(&[]);
    let text = format!("\u{feff}{EVENT}\r\n{EVENT}\r\n");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("log.xml"), &wide).unwrap();
    fs::write(folder.path().join("bare.xml"), &wide[2..]).unwrap();
    let mut events = site.node.subscribe("//Data = 'Zoë'").await.unwrap();
    let ran = site.netx(folder.path(), &["pub", ".", "--split", "Event", "--json"]).await;
    ran.assert_fails("bare.xml: the text has zero bytes");
    assert_eq!(Vec::from_iter(objects(&ran.stdout).iter().map(|it| it["line"].as_u64().unwrap())), [1, 2]);
    assert_eq!([next_document(&mut events).await.xml, next_document(&mut events).await.xml], [EVENT; 2]);
    site.netx(folder.path(), &["pub", "log.xml", "--split", "event"])
        .await
        .assert_fails("no element named event");
}

#[tokio::test]
async fn a_record_from_a_pipe_is_published_before_the_next_comes() {
    let site = Site::start().await;
    let mut events = site.node.subscribe("/Event").await.unwrap();
    let mut child =
        command(site.folder.path(), &["--dir", ".", "pub", "-", "--split", "Event"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(EVENT.as_bytes()).unwrap();
    assert_eq!(next_document(&mut events).await.xml, EVENT);
    assert!(tokio::task::spawn_blocking(move || child.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn http_splits_a_feed_and_gives_each_entry_the_options() {
    let site = Site::start().await;
    let mut events = site.node.subscribe("/entry").await.unwrap();
    let feed = "<feed xmlns='urn:a'>\n<entry>&</entry>\n<entry>2</entry></feed>";
    let reply =
        site.request("POST /v1/documents/batch?split=entry&meta.k=v").body(feed).send().await.unwrap();
    let results = objects(&reply.text().await.unwrap());
    assert!(results[0]["error"]["message"].as_str().unwrap().starts_with("in the record at line 2: "));
    let entry = next_document(&mut events).await;
    assert_eq!((&entry.xml[..], &entry.meta["k"][..]), ("<entry xmlns='urn:a'>2</entry>", "v"));
    assert_eq!(site.call("POST /v1/documents/batch?meta.k=v", "").await.0, 400);
}

#[test]
fn input_that_cannot_be_decoded_is_named() {
    for (input, cause) in [
        (&b"<?xml version='1.0' encoding='klingon'?><e/>"[..], "unknown encoding \"klingon\""),
        (b"<?xml version='1.0' encoding='Shift_JIS'?><e>\x81</e>", "not valid Shift_JIS"),
        (b"\x1f\x8b\x08\x00", "ends"),
    ] {
        let error = Split::new(["e"]).records(input).next().unwrap().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn dumps_are_read_in_each_compression_and_in_several_streams() {
    fn compressed<W: Write>(mut writer: W, finish: impl Fn(W) -> Vec<u8>) -> Vec<u8> {
        writer.write_all(EVENT.as_bytes()).unwrap();
        finish(writer)
    }
    let xz = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1)).unwrap();
    for stream in [
        compressed(flate2::write::GzEncoder::new(Vec::new(), Default::default()), |it| it.finish().unwrap()),
        compressed(bzip2::write::BzEncoder::new(Vec::new(), Default::default()), |it| it.finish().unwrap()),
        compressed(xz, |it| it.finish().unwrap()),
        zstd::encode_all(EVENT.as_bytes(), 1).unwrap(),
    ] {
        let split = Split::new(["Event"]);
        let records = Vec::from_iter(split.records(&stream.repeat(2)[..]).map(|record| record.unwrap().xml));
        assert_eq!(records, [EVENT; 2]);
        assert!(split.records(&stream[..stream.len() - 5]).any(|record| record.is_err()));
    }
}

#[tokio::test]
async fn a_file_that_declares_no_encoding_is_read_in_the_one_that_is_given() {
    let site = Site::start().await;
    let folder = folder_with(&[("f", "/a = 'Zoë'\n")]);
    fs::write(folder.path().join("a.xml"), b"<a>Zo\xeb</a>").unwrap();
    let mut events = site.node.subscribe("/a").await.unwrap();
    site.netx(folder.path(), &["pub", "a.xml"]).await.assert_fails("--encoding");
    for words in [&["pub"][..], &["pub", "--split", "a"], &["match", "-f", "f"], &["explain", "-f", "f"]] {
        let ran = site.netx(folder.path(), &[words, &["a.xml", "--encoding", "latin1"]].concat()).await;
        assert_eq!(ran.status, 0, "{ran:?}");
    }
    for _ in 0..2 {
        assert_eq!(next_document(&mut events).await.xml, "<a>Zoë</a>");
    }
}
