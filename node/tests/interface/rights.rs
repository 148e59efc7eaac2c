//! Rights, vouched labels and tenants, as a user meets them.

use netx::{Config, ErrorCode, Invite, Node, Publication, Query, Right, Subscription};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

async fn netx(site: &Site, words: &[&str]) -> Ran {
    site.netx(site.folder.path(), words).await
}

async fn joining(inviter: &Site, options: &[&str]) -> Site {
    let mut config = Config::default();
    config.join = Some(netx(inviter, &[&["invite"], options].concat()).await.stdout.parse().unwrap());
    Site::start_with(config, None).await
}

async fn assert_forbidden(site: &Site, line: &str, body: &str, right: &str) {
    let (status, reply) = site.call(line, body).await;
    assert_eq!((status, &reply["error"]["code"]), (403, &json!("not_permitted")), "{line}");
    assert!(reply["error"]["message"].as_str().unwrap().contains(&format!("`{right}`")), "{reply}");
}

#[tokio::test]
async fn a_node_refuses_its_user_what_its_ticket_did_not_give_until_an_admin_grants_it() {
    let hub = Site::start().await;
    let met =
        joining(&hub, &["--label", "met", "--may", "publish", "--publishes", "/alert[sender = 'met']"]).await;
    let town = joining(&hub, &["--may", "read", "--reads", "//zone = 'A'"]).await;
    let alert = |zone| format!("<alert><sender>met</sender><zone>{zone}</zone></alert>");
    assert_forbidden(&town, "POST /v1/documents", &alert("A"), "publish").await;
    assert_forbidden(&town, "POST /v1/invite", "", "invite").await;
    assert_forbidden(&town, "POST /v1/grant", r#"{"node": "met", "may": []}"#, "admin").await;
    assert_forbidden(&met, "POST /v1/documents", "<alert/>", "publish").await;
    assert_forbidden(&met, "POST /v1/query", r#"{"xpath": "/*"}"#, "read").await;
    assert_forbidden(&met, "PUT /v1/subscriptions/s", r#"{"xpath": "/*"}"#, "read").await;
    netx(&hub, &["invite", "--reads", "a["]).await.assert_fails("in `reads`");
    netx(&hub, &["invite", "--may", "read", "--publishes", "/a"]).await.assert_fails("`publish`");

    let mut events = town.node.subscribe(Subscription::new("/alert").only_from("met")).await.unwrap();
    met.node.publish(alert("B")).await.unwrap();
    let wanted = met.node.publish(alert("A")).await.unwrap().id;
    assert_eq!(next_document(&mut events).await.id, wanted);
    let found =
        async || town.node.query(Query::new("/alert").only_from("met"), None, 9).await.unwrap().hits.len();
    eventually(async || found().await == 1).await;
    let met_id = met.node.id().to_string();
    assert_eq!(netx(&hub, &["grant", &met_id, "--may", "none"]).await.status, 0);
    assert_eq!(netx(&hub, &["grant", &met_id, "--may", "publish"]).await.status, 0);
    let listed = netx(&town, &["members"]).await.stdout;
    assert!(listed.contains("met  may publish  publishes /alert[sender = 'met']\n"), "{listed}");

    let id = town.node.id().to_string();
    let granted = netx(&hub, &["grant", &id, "--may", "read,publish,invite", "--reads", "", "--json"]).await;
    let granted = &objects(&granted.stdout)[0];
    assert_eq!((&granted["may"], &granted["reads"]), (&json!(["read", "publish", "invite"]), &json!([])));
    eventually(async || found().await == 2).await;
    town.node.publish("<note/>").await.unwrap();
    assert_forbidden(&town, "POST /v1/invite", r#"{"label": "met"}"#, "admin").await;
    assert_forbidden(&town, "POST /v1/invite", r#"{"may": ["admin"]}"#, "admin").await;

    let unused = town.node.invite().unwrap().ticket;
    let invitee = town.neighbour().await;
    assert_eq!(netx(&hub, &["grant", &id, "--may", "none"]).await.status, 0);
    invitee.node.publish("<note/>").await.unwrap();
    let mut config = Config::default();
    config.join = Some(unused);
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Node::open(&folder, config).await.unwrap_err().code(), ErrorCode::BadTicket);
}

#[tokio::test]
async fn a_self_chosen_label_is_refused_and_shadows_nothing() {
    let hub = Site::start().await;
    let impostor = hub.invitee(Invite::default(), Some("met")).await;
    let id = impostor.node.id().to_string();
    for words in
        [&["sub", "/a", "--from", "met"][..], &["pub", "-", "--to", "met"], &["query", "/a", "--from", "met"]]
    {
        netx(&hub, words).await.assert_fails(&format!("`netx grant {id} --label \"met\"`"));
    }
    netx(&hub, &["grant", "met", "--label", "met"]).await.assert_fails("unverified");
    for command in ["members", "status"] {
        assert!(netx(&hub, &[command]).await.stdout.contains("met (unverified)"));
    }

    let met = hub.invitee(Invite::default().label("met").may([Right::Read]), Some("other")).await;
    assert_eq!(impostor.node.resolve("met").await.unwrap(), met.node.id());
    let mut wanted = met.node.subscribe("/a").await.unwrap();
    let mut unwanted = impostor.node.subscribe("/a").await.unwrap();
    let private = hub.node.publish(Publication::new("<a>1</a>").only_to("met")).await.unwrap().id;
    let public = hub.node.publish("<a>2</a>").await.unwrap().id;
    assert_eq!(
        (next_document(&mut wanted).await.id, next_document(&mut unwanted).await.id),
        (private, public)
    );
}

#[tokio::test]
async fn revoking_says_what_it_hides_and_so_do_subscriptions_and_queries() {
    let team = Site::start().await;
    let branch = team.invitee(Invite::default().label("branch"), None).await;
    let mut reading =
        team.spawn(team.folder.path(), &["sub", "/*", "--name", "s", "--from", "branch", "--keep"]);
    let mut said = BufReader::new(reading.stderr.take().unwrap()).lines();
    assert!(soon(said.next_line()).await.unwrap().unwrap().contains("in force"));
    let event = branch.node.publish("<event>logon</event>").await.unwrap().id.to_string();
    let mut printed = BufReader::new(reading.stdout.take().unwrap()).lines();
    assert!(soon(printed.next_line()).await.unwrap().unwrap().contains("logon"));

    let id = branch.node.id().to_string();
    assert!(netx(&team, &["revoke", "branch"]).await.stderr.contains(&format!("--from {id}")));
    assert!(soon(said.next_line()).await.unwrap().unwrap().contains("been revoked"));
    assert!(netx(&team, &["subs"]).await.stdout.contains("BEEN REVOKED"));
    for question in [["query", "/event"], ["search", "logon"]] {
        let ordinary = netx(&team, &question).await;
        assert!(ordinary.result() == (0, "") && ordinary.stderr.contains(&id), "{ordinary:?}");
        assert!(netx(&team, &[&question[..], &["--from", &id]].concat()).await.stdout.starts_with(&event));
    }
}

#[tokio::test]
async fn a_tenants_documents_are_private_by_default_and_its_token_only_publishes() {
    let mut config = Config::default();
    config.label = Some("team".into());
    let team = Site::start_with(config, None).await;
    let other = team.neighbour().await;
    let mut config = Config::default();
    config.join = Some(team.node.invite().unwrap().ticket);
    config.default_to = Some(vec!["team".into()]);
    let Site { server, node, folder } = Site::start_with(config, None).await;
    server.stop().await;
    node.stop().await;
    let node = Node::open(&folder, Config::default()).await.unwrap();
    let mut http = netx::ServerConfig::default();
    http.address = Some("127.0.0.1:0".parse().unwrap());
    http.publish_tokens = Some(vec!["shipper".into()]);
    let tenant = Site { server: netx::Server::start(&node, http).await.unwrap(), node, folder };

    let mut all = team.node.subscribe(Subscription::new("/e").where_meta("site", "a")).await.unwrap();
    let mut public = other.node.subscribe("/e").await.unwrap();
    let files = folder_with(&[("1.xml", "<e>1</e>"), ("2.xml", "<e>2</e>"), ("3.xml", "<e>3</e>")]);
    for options in
        [&["1.xml", "--meta", "site=b"][..], &["2.xml", "--meta", "site=a"], &["3.xml", "--public"]]
    {
        assert_eq!(
            tenant.netx(files.path(), &[&["pub", "--token", "shipper"], options].concat()).await.status,
            0
        );
    }
    assert_eq!(next_document(&mut all).await.xml, "<e>2</e>");
    assert_eq!(next_document(&mut public).await.xml, "<e>3</e>");
    for words in [&["status"][..], &["query", "/e"], &["invite"], &["sub", "/e"]] {
        netx(&tenant, &[words, &["--token", "shipper"]].concat())
            .await
            .assert_fails("a publish token may not");
    }
    tenant.netx(files.path(), &["collection", "add", "c", "1.xml"]).await.assert_fails("private by default");
    assert_eq!(tenant.netx(files.path(), &["collection", "add", "c", "1.xml", "--public"]).await.status, 0);
}
