//! Logging in, TLS, and what `check` says of rights and settings.

use super::Pair;
use crate::support::Site;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);";

#[test]
fn each_way_of_connecting_works_or_is_refused_and_shows_no_password() {
    let pair = Pair::with(&format!(
        "{TABLE} CREATE USER {{db}} IDENTIFIED BY 'p@s/w%t&+#'; CREATE USER {{db}}_tls IDENTIFIED BY 'p@s/w%t&+#' REQUIRE SSL;
         GRANT SELECT ON {{db}}.* TO {{db}}, {{db}}_tls"
    ));
    let (server, database) = (&pair.source.server, &pair.source.name);
    let discover =
        |login: &str, query: &str| pair.call(&format!("discover {}?{query}", server.url_as(login, database)));
    let (authority, socket) = (server.home.path("data/ca.pem"), server.home.path("socket"));
    let other = server.home.path("data/client-cert.pem");
    for (user, query, status, words) in [
        // The first fills the server's cache by its public key, and the second is let in from there.
        ("", "ssl-mode=DISABLED".to_owned(), 0, "Int32"),
        ("", "ssl-mode=DISABLED".into(), 0, "Int32"),
        ("", format!("socket={}", socket.display()), 0, "Int32"),
        ("_tls", String::new(), 0, "Int32"),
        ("_tls", "ssl-mode=DISABLED".into(), 1, "Access denied"),
        ("_tls", format!("ssl-ca={}", authority.display()), 0, "Int32"),
        ("_tls", format!("ssl-ca={}", other.display()), 1, "cannot make a TLS connection"),
        ("_tls", format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={}", authority.display()), 1, "alternative names"),
    ] {
        discover(&format!("{database}{user}:p%40s%2Fw%25t%26%2B%23"), &query)
            .exits(status)
            .says(words)
            .never_says("w%");
    }
    discover(database, "").env("CHFERRY_MYSQL_PASSWORD", "p@s/w%t&+#").exits(0);
    discover(database, "").env("MYSQL_PWD", "mistaken").exits(1).says("check the user").never_says("mistaken");
}

#[test]
fn check_names_each_lack_and_its_cures_are_enough() {
    let pair = Pair::apart(
        "--binlog-row-image=MINIMAL --binlog-row-value-options=PARTIAL_JSON --binlog-format=MIXED --innodb-native-foreign-keys=ON",
        Site::new(),
        &format!(
            "{TABLE} CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE);
             CREATE TABLE faces (face enum('none', '🙁') PRIMARY KEY, n int); INSERT INTO child VALUES (1);
             CREATE USER me IDENTIFIED BY 'password'; GRANT SELECT ON t TO me; GRANT SELECT ON faces TO me; GRANT INSERT ON child TO me"
        ),
    );
    let url = pair.source.server.url_as("me:password", &pair.source.name);
    pair.run(&format!("sync {url} --stream t --into {{db}}.copy"), 0);
    pair.run(&format!("sync {url} --mode dedup"), 1).says("SET PERSIST binlog_format");
    pair.run(&format!("check {url} --mode overwrite"), 0).says("MINIMAL");
    let checked = pair.run(&format!("check {url}"), 1).says("CASCADE").says("PARTIAL_JSON").says("MINIMAL");
    let said = checked.stdout + &checked.stderr;
    let cures = Vec::from_iter(said.split("run in MySQL: ").skip(1).filter_map(|rest| rest.split(';').next()));
    assert_eq!(cures.len(), 7, "{said}");
    pair.source.sql(&cures.join(";"));
    pair.run(&format!("check {url}"), 0).never_says("run in MySQL");

    pair.run(&format!("sync {url} --mode dedup"), 0);
    pair.source.sql("DELETE FROM t; INSERT INTO faces VALUES ('🙁', 1)");
    pair.run(&format!("sync {url}"), 0);
    pair.check_equal("t", "id");
    pair.check_equal("faces", "face");
    // The log lacks the cascade, as `check` has warned.
    pair.check("SELECT id FROM child__current", &["1"]);
    pair.run(&format!("verify {url}"), 3);
    pair.run(&format!("verify {url} --repair"), 0);
    pair.check_equal("child", "id");
}
