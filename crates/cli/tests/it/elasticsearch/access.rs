//! Logins, privileges, TLS and proxies.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Rig;
use super::fake::{Real, refusal};
use crate::support::http::{Listener, Reply};
use crate::support::{ODD_PASSWORD, for_each};

/// `reader` with [`ODD_PASSWORD`].
const BASIC: &str = "Basic cmVhZGVyOnBAcy93JXQmKyM=";

/// `login` stands before the host. `variable` ends a name that starts with `CHFERRY_ELASTICSEARCH_`.
fn a_login_is_sent_and_shown_nowhere(login: &str, variable: &str, secret: &str, header: &'static str) {
    let mut rig = Rig::with_docs(1, 3);
    let _fake = rig.fake(move |request, real| match request.header("authorization") {
        Some(given) if given == header => real.pass(&request),
        // As a careless proxy would.
        given => Some(Reply { status: 401, ..Reply::ok("content-type", "text/plain", given.unwrap_or_default()) }),
    });
    let stranger = format!("sync {} --verbose", rig.url.replace("://", "://reader:hunter2@"));
    rig.site.run(&stranger, 1).says("the cluster refused the login").never_says("hunter2").never_says("cmVhZGVy");

    rig.url = rig.url.replace("://", &format!("://{login}"));
    rig.site.write("secret", format!("{secret}\n"));
    let value = if variable.ends_with("_FILE") { "secret" } else { secret };
    let ended = rig.call("--mode dedup --verbose").env(&format!("CHFERRY_ELASTICSEARCH_{variable}"), value).exits(0);
    rig.site.check_ids("docs", 0..3);
    let stored = "SELECT toString(tuple(*)) FROM _chferry_state UNION ALL \
                  SELECT comment FROM system.tables WHERE database = currentDatabase()";
    let seen = format!("{ended}{}", rig.site.sql(stored).concat()).replace(&rig.url, "");
    for hidden in [secret, "p%40s", &header[7..]] {
        assert!(!seen.contains(hidden), "{hidden} shows in {seen}");
    }
}

for_each!([a_login_is_sent_and_shown_nowhere] {
    a_password_in_the_url: ("reader:p%40s%2Fw%25t%26%2B%23@", "PASSWORD", "not this one", BASIC),
    a_password_in_the_environment: ("reader@", "PASSWORD", ODD_PASSWORD, BASIC),
    an_api_key: ("", "API_KEY", "key-id:key-secret", "ApiKey a2V5LWlkOmtleS1zZWNyZXQ="),
    an_encoded_api_key_in_a_file: ("", "API_KEY_FILE", "a2V5LWlkOmtleS1zZWNyZXQ=", "ApiKey a2V5LWlkOmtleS1zZWNyZXQ="),
    a_token: ("", "TOKEN", "a.signed.token", "Bearer a.signed.token"),
});

#[test]
fn wrong_calls_are_refused_before_any_request() {
    let mut rig = Rig::new();
    let fake = rig.fake(|_, _| None);
    let both = rig.call("").env("CHFERRY_ELASTICSEARCH_API_KEY", "key").env("CHFERRY_ELASTICSEARCH_TOKEN", "token");
    both.exits(2).says("more than one login");
    rig.sync("--ca-cert nowhere.pem", 2).says("cannot use nowhere.pem").says("--ca-cert");
    rig.site.run(&format!("sync elasticsearch://127.0.0.1:{}", fake.port), 2).says("+http or +https");
    rig.sync("", 1).says("cannot use the cluster at").says("check the URL").briefly();
}

#[test]
fn a_user_who_may_only_read_can_overwrite_and_use_a_cursor() {
    for (endpoint, privilege) in [("/_stats", "monitor"), ("/_refresh", "maintenance")] {
        let mut rig = Rig::with_docs(2, 250);
        let _fake = rig.fake(move |request, real| {
            if request.target.contains(endpoint) { refusal(403, "security_exception") } else { real.pass(&request) }
        });
        assert_eq!([rig.rows_synced(""), rig.rows_synced("")], [250, 250]);
        rig.sync("--into {db}.new --mode dedup", 1)
            .says(&format!("index privilege {privilege}"))
            .says("--cursor")
            .briefly();
        assert_eq!([250, 0], [(); 2].map(|()| rig.rows_synced("--into {db}.new --cursor id")));
    }
}

#[test]
fn a_proxy_may_add_a_path_prefix_and_compress() {
    let mut rig = Rig::with_docs(2, 250);
    let _fake = rig.fake(|mut request, real| {
        request.target = request.target.strip_prefix("/search/v1")?.to_owned();
        let mut reply = real.pass(&request)?;
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&reply.body).unwrap();
        reply.body = encoder.finish().unwrap();
        reply.headers.push(("content-encoding".into(), "gzip".into()));
        Some(reply)
    });
    rig.url += "/search/v1/";
    rig.sync("", 0);
    rig.site.check_ids("docs", 0..250);
}

#[test]
fn a_private_authority_is_trusted_only_if_it_is_named() {
    let mut rig = Rig::with_docs(1, 3);
    let openssl = |name: &str, options: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
                                 -keyout {name}.key -out {name}.pem {options}"
        );
        let mut command = Command::new(rig.cluster.server().prefix.join("bin/openssl"));
        chferry_services::answer_of(command.args(arguments.split_whitespace()).current_dir(rig.site.path("")), "")
            .unwrap();
    };
    openssl("ca", "");
    openssl("other", "");
    openssl("node", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let chain = vec![CertificateDer::from_pem_file(rig.site.path("node.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(rig.site.path("node.key")).unwrap();
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let real = Real(rig.cluster.server().port);
    let front = Listener::start_on(
        move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
        move |request| real.pass(&request),
    );
    rig.url = format!("elasticsearch+https://127.0.0.1:{}", front.port);
    for options in ["", "--ca-cert other.pem"] {
        rig.sync(options, 1).says("TLS handshake failed").says("--ca-cert").briefly();
    }
    rig.sync("--ca-cert ca.pem", 0);
    rig.site.check_ids("docs", 0..3);
}
