//! TLS, ended by a relay in front of the server.

use std::process::Command;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use super::{MANY, Over};
use crate::support::{Call, Feed, Relay, Site, Via, for_each, numbered};

/// `ca.pem` has signed `server.pem`, for 127.0.0.1, and `client.pem`. `other.pem` has signed nothing.
pub fn feed_with_certificates(site: Site) -> Feed {
    const SIGNED: &str =
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let feed = Feed::at(site, Via::File).with(&numbered(0..MANY));
    for (name, options) in [("ca", ""), ("other", ""), ("server", SIGNED), ("client", SIGNED)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} -keyout {name}.key \
             -out {name}.pem {options}"
        );
        let mut openssl = Command::new("openssl");
        chferry_services::answer_of(openssl.args(arguments.split_whitespace()).current_dir(feed.path("")), "").unwrap();
    }
    feed
}

pub fn front(feed: &Feed, over: Over, asks_for_certificate: bool) -> Relay {
    let certificate = |name| CertificateDer::from_pem_file(feed.path(name)).unwrap();
    let provider = Arc::new(default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca.pem")).unwrap();
    let verifier = match asks_for_certificate {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivateKeyDer::from_pem_file(feed.path("server.key")).unwrap();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier).with_single_cert(vec![certificate("server.pem")], key);
    Relay::start(format!("127.0.0.1:{}", over.port(feed)), Some(config.unwrap().into()))
}

fn secure_url(feed: &Feed, over: Over, port: u16) -> String {
    feed.url_at(&format!("{}s", over.scheme()), port)
}

fn sync_to(feed: &Feed, url: &str, options: &str) -> Call {
    feed.call_sync(options).env("CHFERRY_TO", url)
}

fn only_a_trusted_certificate_for_the_host_is_accepted(over: Over) {
    let feed = feed_with_certificates(Site::new());
    let front = front(&feed, over, false);
    let url = secure_url(&feed, over, front.port);
    let by_other_name = url.replace("127.0.0.1", "localhost");
    for (url, options) in [(&url, ""), (&url, "--to-ca other.pem"), (&by_other_name, "--to-ca ca.pem")] {
        sync_to(&feed, url, options).exits(1).briefly().says("certificate is not trusted").says("--to-ca");
    }
    feed.check_tables(&[]);
    // The second is how the system's roots are replaced.
    for variable in ["CHFERRY_TO_CA", "SSL_CERT_FILE"] {
        sync_to(&feed, &url, "").env(variable, "ca.pem").exits(0);
        feed.check_ids("events", 0..MANY);
    }
}

fn a_client_certificate_is_shown(over: Over) {
    let feed = feed_with_certificates(Site::new());
    let front = front(&feed, over, true);
    let url = secure_url(&feed, over, front.port);
    let sync = |options| sync_to(&feed, &url, &format!("--to-ca ca.pem {options}"));
    for options in ["", "--to-cert other.pem --to-key other.key"] {
        sync(options).exits(1).briefly().says("refused the TLS handshake").says("--to-cert");
    }
    sync("--to-cert client.pem --to-key other.key").exits(2).says("does not go with the certificate");
    sync("--to-cert client.pem").exits(2).says("holds no private key");
    sync("--to-cert client.pem --to-key client.key").exits(0);
    feed.check_ids("events", 0..MANY);
}

fn tls_at_one_end_only_is_named(over: Over) {
    let feed = feed_with_certificates(over.expendable_site());
    let front = front(&feed, over, false);
    let plain = feed.url_at(over.scheme(), front.port);
    sync_to(&feed, &plain, "").exits(1).briefly().says("this port speaks TLS");
    sync_to(&feed, &plain, "--to-ca ca.pem").exits(2).says("has no TLS");
    let secure = secure_url(&feed, over, over.port(&feed));
    sync_to(&feed, &secure, "--to-ca ca.pem").exits(1).briefly().says("this port does not speak TLS");
}

for_each!([
    only_a_trusted_certificate_for_the_host_is_accepted,
    a_client_certificate_is_shown,
    tls_at_one_end_only_is_named,
] {
    http: (Over::Http),
    native: (Over::Native),
});
