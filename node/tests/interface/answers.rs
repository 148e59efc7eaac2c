//! Columns, orders, counts and dumps, by the commands and over HTTP.

use std::fs;

use netx::{ErrorCode, Grouping, Query};
use serde_json::json;

use crate::support::{Site, eventually, folder_with, objects};

const EVENTS: &str = "<e n='9'><host>b</host><user>=cmd|x</user><D Name='Image'>mimikatz.exe</D></e>\
    <e n='10'><host>a</host><user>ann, \"A\"</user><user>bo</user><D Name='Parent'>mimikatz.exe</D></e>\
    <e n='-1.5'><host>b</host><D Name='Image'>floods</D></e>";

#[tokio::test]
async fn each_question_is_one_command_for_published_documents_and_for_a_collection() {
    let folder = folder_with(&[("e.xml", EVENTS)]);
    for storing in ["pub e.xml --split e", "collection add c e.xml --split e"] {
        let site = Site::start().await;
        let netx = async |line: &str| site.netx(folder.path(), &Vec::from_iter(line.split(' '))).await;
        assert_eq!(netx(storing).await.status, 0);
        for (line, expected) in [
            ("query /e --sort /e/@n --select /e/@n --csv", "/e/@n\r\n-1.5\r\n10\r\n9\r\n"),
            (
                "query /e --sort number(/e/@n) --desc --select //user --select //host --csv",
                "//user,//host\r\n\"ann, \"\"A\"\"; bo\",a\r\n'=cmd|x,b\r\n,b\r\n",
            ),
            ("query /e --newest --limit 2 --select /e/@n --csv", "/e/@n\r\n-1.5\r\n10\r\n"),
            ("query /e --since 1h --count", "3\n"),
            ("query /e --until 1h --count", "0\n"),
            ("query /e --since 2001-01-01T00:00:00+01:00 --until 2999-01-01 --count --csv", "count\r\n3\r\n"),
            ("query seconds(now())>seconds('2001-01-01') --count", "3\n"),
            (
                "query /e --group-by //host --sum /e/@n --min //user --max /e/@n",
                "b\t2\t7.5\t=cmd|x\t9\na\t1\t10\tann, \"A\"\t10\n",
            ),
            (
                "query /e --group-by //user --limit 3 --csv",
                "//user,count\r\n,1\r\n'=cmd|x,1\r\n\"ann, \"\"A\"\"\",1\r\n",
            ),
            ("query /none --sum /e/@n --json", "{\"values\":[],\"count\":0,\"measures\":[null]}\n"),
            ("search mimi* --count", "2\n"),
            ("search mimi* --in //D[@Name='Image'] --select /e/@n --csv", "/e/@n\r\n9\r\n"),
            ("search flooding --stem en --group-by //host", "b\t1\n"),
            ("search mimikatz --sort //host --select //host --csv", "//host\r\na\r\nb\r\n"),
        ] {
            assert_eq!(netx(line).await.result(), (0, expected), "{storing}: {line}");
        }
        let hit =
            objects(&netx("query //@n=9 --select count(//user) --select //x --json").await.stdout).remove(0);
        assert_eq!(hit["selected"], json!([1, null]));
        assert!(netx("query /e --csv").await.stdout.starts_with("id,published,source,"));
        let explored = netx("explore").await;
        assert!(
            explored.stdout.contains("3  /e/host  \"b\" (2), \"a\" (1)\n") && explored.stderr.is_empty(),
            "{explored:?}"
        );
        assert!(explored.stdout.contains("2  /e/D[@Name = 'Image']  "));
        netx("search *katz").await.assert_fails("'*'");
        netx("search a --stem klingon").await.assert_fails("english");
        netx("query /e --since yesterday").await.assert_fails("period");
        netx("query /e --select //[").await.assert_fails("expected");

        let (_, counts) =
            site.call("POST /v1/query/count?group_by=//host&max=/e/@n", json!({ "xpath": "/e" })).await;
        assert_eq!(
            (&counts["count"], &counts["groups"][0]),
            (&json!(3), &json!({ "values": ["b"], "count": 2, "measures": [9] }))
        );
        let reply = site
            .request("GET /v1/search?q=mimi*&select=//host&sort=//host&csv=true&limit=1")
            .send()
            .await
            .unwrap();
        assert!(reply.headers()["netx-complete"] == "true" && reply.headers().contains_key("netx-next"));
        assert_eq!(reply.text().await.unwrap(), "//host\r\na\r\n");
    }
}

#[tokio::test]
async fn too_many_groups_are_refused() {
    let site = Site::start().await;
    let values = String::from_iter((0..400).map(|n| format!("<v>{n}</v>")));
    site.node.publish(format!("<a>{values}</a>")).await.unwrap();
    let by_value = Grouping::default().by("//v");
    assert_eq!(site.node.count("/a", &by_value).await.unwrap().groups.len(), 400);
    let refusal = site.node.count("/a", &by_value.by("//v")).await.unwrap_err();
    assert!(refusal.code() == ErrorCode::LimitExceeded && refusal.to_string().contains("100000 groups"));
}

#[tokio::test]
async fn a_collection_is_corrected_and_exported_and_reads_back_as_the_same_bytes() {
    let site = Site::start().await;
    let folder = folder_with(&[
        ("in/1.xml", "\u{feff}<?xml version='1.0'?>\r\n<!-- c --><r k='1'>é<r/></r>\r\n"),
        ("in/2.xml", "<!DOCTYPE r [<!ENTITY u 'ü'>]><r k='2'>&u;<![CDATA[<]]></r>"),
        ("in/3.xml", "<r k='3'>old</r>"),
        ("in/4.xml", "<r k='4'/><!-- <a> -->"),
        ("new.xml", "<all><r k='3'>new</r><r/></all>"),
    ]);
    fs::write(folder.path().join("in/5.xml"), b"<?xml version='1.0' encoding='latin1'?><r k='5'>\xe9</r>")
        .unwrap();
    fs::write(folder.path().join("in/6.xml"), "<r k='6'/>").unwrap();
    let netx = async |line: &str| site.netx(folder.path(), &Vec::from_iter(line.split(' '))).await;
    assert_eq!(netx("collection add c in").await.status, 0);
    let corrected = netx("collection add c new.xml --split r --key /r/@k").await;
    corrected.assert_fails("the key selects nothing");
    assert_eq!(corrected.stdout, "c: 1 added, 0 already there, 1 refused, 1 replaced\n");
    let removal = format!("rm {}", netx("query /r/@k=6").await.stdout.split(' ').next().unwrap());
    assert_eq!([netx(&removal).await.status, netx(&removal).await.status], [0, 2]);

    let dump = netx("collection export c").await.stdout;
    netx_xpath::Document::parse(dump.as_bytes(), &Default::default()).unwrap();
    fs::write(folder.path().join("dump.xml"), dump).unwrap();
    let listed = async |name: &str| {
        let query = Query::new("/*").collection(name).newest().select("/r/@k");
        let hits = site.node.query(query, None, 9).await.unwrap().hits.into_iter();
        Vec::from_iter(hits.map(|hit| (hit.selected[0].clone().unwrap().to_string(), hit.id, hit.source)))
    };
    assert_eq!(String::from_iter(listed("c").await.into_iter().map(|hit| hit.0)), "35421");
    for (name, options) in [("d", ""), ("e", " --split r")] {
        assert_eq!(netx(&format!("collection add {name} dump.xml{options}")).await.status, 0);
        assert_eq!(listed(name).await, listed("c").await);
    }
}

#[tokio::test]
async fn a_subscription_takes_a_prefix_within_nodes_since_a_time() {
    let site = Site::start().await;
    let folder = folder_with(&[("e.xml", EVENTS)]);
    let netx = async |line: &str| site.netx(folder.path(), &Vec::from_iter(line.split(' '))).await;
    site.node.publish("<e n='0'><D Name='Image'>mimikatz</D></e>").await.unwrap();
    let since = jiff::Timestamp::now();
    netx("pub e.xml --split e").await;
    let line = format!(
        "sub --name s --words mimi* --in //D[@Name='Image'] --since {since} --count 1 --select /e/@n"
    );
    assert_eq!(netx(&line).await.result(), (0, "9\n"));
    eventually(async || site.call("GET /v1/subscriptions/s", "").await.1["matches"] == 1).await;
}
