//! TLS, logins and the secrecy of passwords.

use chferry_services::Restart;

use std::os::unix::fs::PermissionsExt;

use chferry_services::answer_of;

use super::pair::{Pair, private};
use crate::support::{ODD_PASSWORD, Site};

const TABLE: &str = "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES;";

/// Writes `NAME.crt` and `NAME.key` into the site's folder. Without an issuer, it is an authority.
fn make_certificate(pair: &Pair, name: &str, issuer: Option<&str>) {
    let mut options = format!(
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} -keyout {name}.key -out {name}.crt"
    );
    if let Some(issuer) = issuer {
        options += &format!(
            " -CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{name}"
        );
    }
    answer_of(pair.source.server.client("openssl", "").current_dir(pair.path("")).args(options.split(' ')), "")
        .unwrap();
}

/// Its certificate is for `localhost`. Each role may log in only in the way of its name.
fn with_tls() -> Pair {
    let pair = Pair::on(private(""), Site::new(), TABLE);
    for (name, issuer) in
        [("authority", None), ("stranger", None), ("localhost", Some("authority")), ("certified", Some("authority"))]
    {
        make_certificate(&pair, name, issuer);
    }
    let server = &pair.source.server;
    for (file, copy) in
        [("localhost.crt", "server.crt"), ("localhost.key", "server.key"), ("authority.crt", "root.crt")]
    {
        server.home.write(&format!("data/{copy}"), std::fs::read(pair.path(file)).unwrap()).unwrap();
    }
    let rules = ["host all postgres", "hostssl all encrypted", "hostnossl all plain"]
        .map(|rule| format!("{rule} 127.0.0.1/32 scram-sha-256\n"));
    let older = "host all hashed 127.0.0.1/32 md5\nhost all clear 127.0.0.1/32 password\nhostssl all certified 127.0.0.1/32 cert\n";
    server.home.write("data/pg_hba.conf", rules.concat() + older).unwrap();
    let role = |name| format!("CREATE ROLE {name} SUPERUSER LOGIN PASSWORD 'pass';");
    pair.source.sql(&["encrypted", "plain", "clear", "certified"].map(role).concat());
    pair.source.sql(&format!("SET password_encryption = md5; {}", role("hashed")));
    pair.source.sql("ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    server.restart(true).unwrap();
    pair
}

#[test]
fn each_sslmode_and_login_connects_or_refuses_as_libpq_does() {
    let pair = with_tls();
    let url = |user: &str, host: &str, parameters: &str| {
        format!(
            "postgres://{user}:pass@{host}:{}/{}?hostaddr=127.0.0.1&{parameters}",
            pair.source.server.port, pair.source.name
        )
    };
    for (user, host, parameters, refusal) in [
        ("plain", "localhost", "sslmode=disable", None),
        ("encrypted", "localhost", "sslmode=disable", Some("pg_hba.conf")),
        ("plain", "localhost", "sslmode=allow", None),
        ("encrypted", "localhost", "sslmode=allow", None),
        ("plain", "localhost", "sslmode=prefer", None),
        ("encrypted", "localhost", "sslmode=prefer", None),
        ("plain", "localhost", "sslmode=require", Some("pg_hba.conf")),
        ("encrypted", "localhost", "sslmode=require&channel_binding=require", None),
        ("plain", "localhost", "sslmode=disable&channel_binding=require", Some("channel binding")),
        ("encrypted", "localhost", "sslmode=require&sslrootcert=stranger.crt", Some("TLS")),
        ("encrypted", "127.0.0.1", "sslmode=verify-ca&sslrootcert=authority.crt", None),
        ("encrypted", "localhost", "sslmode=verify-ca&sslrootcert=stranger.crt", Some("TLS")),
        ("encrypted", "localhost", "sslmode=verify-full&sslrootcert=authority.crt", None),
        ("encrypted", "127.0.0.1", "sslmode=verify-full&sslrootcert=authority.crt", Some("TLS")),
        ("encrypted", "localhost", "sslmode=verify-full", Some("TLS")),
        ("hashed", "localhost", "sslmode=disable", None),
        ("clear", "localhost", "sslmode=require", None),
        ("certified", "localhost", "sslmode=require&sslcert=certified.crt&sslkey=certified.key", None),
        ("certified", "localhost", "sslmode=require", Some("certificate")),
    ] {
        let url = url(user, host, parameters);
        let ended = pair.call(&format!("discover {url}")).env("HOME", pair.path("")).run();
        match refusal {
            Some(cause) => ended.exited(1).says(cause).briefly(),
            None => ended.exited(0).says("public.t"),
        };
        let mut psql = pair.source.server.psql(&pair.source.name);
        let by_libpq = answer_of(psql.arg(&url).current_dir(pair.path("")).env("HOME", pair.path("")), "");
        assert_eq!(by_libpq.is_ok(), refusal.is_none(), "{url}: {by_libpq:?}");
    }

    let sync =
        format!("sync {} --mode dedup", url("encrypted", "localhost", "sslmode=verify-full&sslrootcert=authority.crt"));
    for _ in 0..2 {
        pair.source.sql("INSERT INTO t SELECT FROM generate_series(1, 20000)");
        pair.run(&sync, 0);
        pair.check_equal("t", "id");
    }
}

#[test]
fn tls_that_is_required_is_never_given_up() {
    let pair = Pair::new(TABLE);
    pair.run(&format!("sync {}?sslmode=require", pair.source.url()), 1).says("does not offer TLS");
    pair.call_sync("").env("PGSSLMODE", "require").exits(1).says("does not offer TLS");
}

#[test]
fn a_password_comes_from_any_of_its_places_and_shows_nowhere() {
    const ENCODED: &str = "p%40s%2Fw%25t%26%2B%23";
    let pair = Pair::new(&format!("{TABLE} CREATE ROLE {{db}} SUPERUSER LOGIN PASSWORD '{ODD_PASSWORD}'"));
    let (server, name) = (&pair.source.server, &pair.source.name);
    let sync = |login: &str, rest: &str| {
        pair.call(&format!("sync {}{rest} --mode dedup --verbose --json", server.url_as(login, name)))
            .env("HOME", pair.path(""))
    };
    sync(name, "").exits(1).says("PGPASSWORD");
    sync(&format!("{name}:wrong-guess"), "").exits(1).says("password").never_says("wrong-guess");
    pair.write("passwords", format!("127.0.0.1:*:*:{name}:{ODD_PASSWORD}\n"));
    std::fs::set_permissions(pair.path("passwords"), std::fs::Permissions::from_mode(0o600)).unwrap();
    for call in [
        sync(name, "").env("PGPASSWORD", ODD_PASSWORD),
        sync(&format!("{name}:{ENCODED}"), ""),
        sync(name, &format!("?password={ENCODED}")),
        sync(name, "").env("PGPASSFILE", "passwords"),
    ] {
        pair.source.sql("INSERT INTO t DEFAULT VALUES");
        call.exits(0).never_says(ODD_PASSWORD).never_says(ENCODED);
        pair.check_equal("t", "id");
    }
    pair.source.check_holds(1, 1);
    sync(&format!("{name}:{ENCODED}"), "?sslmode=typo").exits(2).never_says(ENCODED);
    pair.run("status --json", 0).never_says(ODD_PASSWORD).never_says(ENCODED);
    for secret in [ODD_PASSWORD, ENCODED, "wrong-guess"] {
        pair.check_nowhere(secret);
    }
}

#[test]
fn a_roles_timeouts_do_not_end_a_sync() {
    let pair = Pair::new(&format!("{TABLE} CREATE VIEW slow AS SELECT id FROM t, pg_sleep(0.5)"));
    let url = pair.add_role();
    pair.source.sql(
        "GRANT SELECT ON slow TO {db}; ALTER ROLE {db} SET statement_timeout = '100ms';
         ALTER ROLE {db} SET idle_in_transaction_session_timeout = '100ms'",
    );
    pair.run(&format!("sync {url} --stream slow"), 0).never_says("trying again");
    pair.check_ids("slow", [1]);
}
