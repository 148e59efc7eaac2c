//! Changing tokens and certificates while the node runs.

use std::fs;

use netx::{Config, ServerConfig};

use crate::{
    support::{Site, answer, soon},
    tls::certificates,
};

#[tokio::test]
async fn a_token_that_ends_loses_its_streams_and_the_others_keep_theirs() {
    let site = Site::start_with(Config::default(), Some("full")).await;
    let site = site.offering(|http| http.read_tokens = Some(vec!["old".into(), "kept".into()])).await;
    site.node.subscribe_as("s", "/*").await.unwrap();
    let watch = async |token| {
        site.request("GET /v1/subscriptions/s/events?after=0").bearer_auth(token).send().await.unwrap()
    };
    let [mut old, mut kept] = [watch("old").await, watch("kept").await];
    site.server.reload_from(|| {
        let mut config = ServerConfig::default();
        config.read_tokens = Some(vec!["kept".into(), "new".into()]);
        Ok(config)
    });
    assert_eq!(site.netx(site.folder.path(), &["reload"]).await.status, 0);
    assert_eq!(answer(site.request("GET /v1/access").bearer_auth("new")).await.1["access"], "read");
    assert_eq!(answer(site.request("GET /v1/access").bearer_auth("old")).await.0, 401);
    assert!(!soon(old.chunk()).await.unwrap_err().is_timeout());
    site.node.publish("<a/>").await.unwrap();
    assert!(kept.chunk().await.unwrap().is_some());
}

#[tokio::test]
async fn a_renewed_certificate_is_shown_and_a_faulty_one_changes_nothing() {
    let files = certificates();
    let path = |name: &str| files.path().join(name);
    let site = Site::start()
        .await
        .offering(|http| (http.tls_cert, http.tls_key) = (Some(path("ca.pem")), Some(path("ca.key"))))
        .await;
    let is_shown = async |name| {
        site.netx(files.path(), &["status", "--url", site.server.url(), "--tls-ca", name]).await.status == 0
    };
    fs::copy(path("other.pem"), path("ca.pem")).unwrap();
    site.netx(files.path(), &["reload"]).await.assert_fails("not the certificate's");
    assert!(!is_shown("other.pem").await);
    fs::copy(path("other.key"), path("ca.key")).unwrap();
    assert_eq!(site.netx(files.path(), &["reload"]).await.status, 0);
    assert!(is_shown("other.pem").await);
    assert_eq!(site.netx(files.path(), &["status"]).await.status, 0);
}
