//! The certificate and key that the API is offered with.
//!
//! No message quotes a file's contents or its path, which by mistake may be the key itself.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    client::verify_server_name,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_rustls::TlsAcceptor;

use super::settings::{Settings, bad_setting};
use crate::Error;

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) acceptor: TlsAcceptor,
    /// The node's own, without its issuers'.
    pub(super) certificate: CertificateDer<'static>,
}

impl Tls {
    pub(super) fn load(settings: &Settings) -> Result<Option<Self>, Error> {
        let (chain, key) = match (&settings.tls_cert, &settings.tls_key) {
            (Some(chain), Some(key)) => (read(chain, "--tls-cert")?, read(key, "--tls-key")?),
            (None, None) => return Ok(None),
            _ => {
                return Err(bad_setting("TLS needs both a certificate (--tls-cert) and its key (--tls-key)"));
            }
        };
        let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        let certificate = chain.first().cloned();
        let certificate =
            certificate.ok_or_else(|| bad_setting("the --tls-cert file has no PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&key)
            .map_err(|_| bad_setting("the --tls-key file has no unencrypted PEM private key"))?;
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| match cause {
                rustls::Error::InconsistentKeys(_) => bad_setting("the TLS key is not the certificate's"),
                _ => bad_setting(format!("cannot use the TLS certificate and key: {cause}")),
            })?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Some(Self { acceptor: Arc::new(config).into(), certificate }))
    }

    /// Whether the certificate is for this host name.
    pub(super) fn names(&self, host: &str) -> bool {
        let parsed = ParsedCertificate::try_from(&self.certificate).ok().zip(ServerName::try_from(host).ok());
        parsed.is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
    }
}

fn read(path: &Path, option: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|cause| bad_setting(format!("cannot read the {option} file: {cause}")))
}
