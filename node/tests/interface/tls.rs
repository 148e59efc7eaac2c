//! The API over TLS, and the commands that reach it.

use std::fs;

use netx::Config;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{Site, answer, folder_with};

/// `ca` is self-signed and has issued `node` and `elsewhere`; `other` has not. Each has a `.pem` and a `.key`.
pub(crate) fn certificates() -> TempDir {
    let folder = folder_with(&[("r.xml", "<r/>")]);
    let make = |name: &str, hosts: &[&str], issuer: Option<&(rcgen::Certificate, KeyPair)>| {
        let key = KeyPair::generate().unwrap();
        let mut wanted = CertificateParams::new(Vec::from_iter(hosts.iter().map(|&it| it.into()))).unwrap();
        wanted.distinguished_name.push(DnType::CommonName, name);
        let certificate = if let Some((issuer, issuer_key)) = issuer {
            wanted.signed_by(&key, issuer, issuer_key).unwrap()
        } else {
            wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            wanted.self_signed(&key).unwrap()
        };
        fs::write(folder.path().join(format!("{name}.pem")), certificate.pem()).unwrap();
        fs::write(folder.path().join(format!("{name}.key")), key.serialize_pem()).unwrap();
        (certificate, key)
    };
    let authority = make("ca", &[], None);
    make("other", &[], None);
    make("node", &["127.0.0.1", "node.example"], Some(&authority));
    make("elsewhere", &["node.example"], Some(&authority));
    folder
}

async fn showing(site: Site, files: &TempDir, name: &str) -> Site {
    let file = |ending| Some(files.path().join(name).with_extension(ending));
    site.offering(|http| (http.tls_cert, http.tls_key) = (file("pem"), file("key"))).await
}

#[tokio::test]
async fn commands_trust_the_folders_certificate_or_the_one_that_they_are_given() {
    let mut site = Site::start_with(Config::default(), Some("sesame")).await;
    let files = certificates();
    for (shown, trusted, is_trusted) in [
        ("node", "ca.pem", true),
        ("node", "other.pem", false),
        ("elsewhere", "ca.pem", false),
        ("elsewhere", "elsewhere.pem", true),
        ("other", "other.pem", true),
        ("other", "ca.pem", false),
    ] {
        site = showing(site, &files, shown).await;
        assert_eq!(site.netx(files.path(), &["pub", "r.xml"]).await.status, 0);
        let words = ["status", "--url", site.server.url(), "--token", "sesame", "--tls-ca", trusted];
        let ran = site.netx(files.path(), &words).await;
        assert_eq!(
            (ran.status == 0, ran.stderr.contains("not trusted")),
            (is_trusted, !is_trusted),
            "{ran:?}"
        );
    }
    site.netx(files.path(), &["status", "--url", site.server.url()]).await.assert_fails("certificate");
}

#[tokio::test]
async fn tls_stays_on_until_it_is_cleared_and_its_names_are_the_nodes() {
    let files = certificates();
    let site = showing(Site::start().await, &files, "node").await.offering(|_| {}).await;
    let authority = reqwest::Certificate::from_pem(&fs::read(files.path().join("ca.pem")).unwrap()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let url = format!("{}/v1/health", site.server.url());
    let plain = site.server.url().replace("https:", "http:");
    for (name, value, status) in [
        ("Host", "node.example:4471", 200),
        ("Host", "page.example", 403),
        ("Origin", site.server.url(), 200),
        ("Origin", &plain, 403),
    ] {
        assert_eq!(answer(client.get(&url).header(name, value)).await.0, status, "{value}");
    }
    assert!(client.get(plain).send().await.is_err());

    let file = |name| Some(files.path().join(name));
    assert!(site.refusing(|http| http.tls_key = file("ca.key")).await.contains("not the certificate's"));
    assert!(site.refusing(|http| http.tls_key = file("ca.pem")).await.contains("no unencrypted PEM"));
    assert!(site.refusing(|http| http.tls_cert = file("ca.key")).await.contains("no PEM certificate"));
    assert!(site.refusing(|http| http.tls_cert = file("absent")).await.contains("cannot read"));
    assert!(site.refusing(|http| http.tls_key = Some("".into())).await.contains("needs both"));
    let site = site.offering(|http| (http.tls_cert, http.tls_key) = (Some("".into()), Some("".into()))).await;
    assert_eq!(site.call("GET /v1/health", "").await.0, 200);
}
