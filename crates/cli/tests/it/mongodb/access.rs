//! A server that stands alone, behind TLS and a login; and what `check` says of it.

use std::process::Command;
use std::sync::Arc;

use chferry_services::mongodb::bson::{Document, doc};
use chferry_services::mongodb::sync::Client;
use chferry_services::{Home, MongoDb, answer_of};

use super::{Pair, numbered};
use crate::databases::Source;
use crate::support::Site;

#[test]
fn a_standalone_server_is_copied_over_tls_and_scram_and_check_names_what_it_lacks() {
    let (site, home) = (Site::new(), Home::new().unwrap());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test -keyout - \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let pem = answer_of(Command::new("openssl").args(request.split_whitespace()), "").unwrap();
    home.write("server.pem", &pem).unwrap();
    site.write("ca.pem", &pem[pem.find("-----BEGIN CERT").unwrap()..]);
    let settings = "--auth --tlsMode=allowTLS --tlsCertificateKeyFile=server.pem --tlsCAFile=server.pem \
                    --tlsAllowConnectionsWithoutCertificates";
    let pair = Pair::apart(Arc::new(MongoDb::start_in(home, settings).unwrap()), site);
    let name = &pair.source.name;
    let url =
        |login: &str, query: &str| format!("{}?{query}", pair.source.url().replace("://", &format!("://{login}@")));
    let first_user = doc! {"createUser": "root", "pwd": "root", "roles": ["root"]};
    pair.source.server.client.database("admin").run_command(first_user).run().unwrap();
    let database = Client::with_uri_str(url("root:root", "authSource=admin")).unwrap().database(name);
    database.run_command(doc! {"createUser": "me", "pwd": "p@s/w%t&+#", "roles": []}).run().unwrap();
    database.collection::<Document>("t").insert_many(numbered(1..=3)).run().unwrap();

    let me = url("me:p%40s%2Fw%25t%26%2B%23", "tls=true&tlsCAFile=ca.pem");
    let cure = format!(r#"db.getSiblingDB("{name}").grantRolesToUser("me", [{{"role":"read","db":"{name}"}}])"#);
    pair.run(&format!("check {me}"), 1).says(&cure).never_says("w%");
    database.run_command(doc! {"grantRolesToUser": "me", "roles": ["read"]}).run().unwrap();
    pair.run(&format!("check {me}"), 1).says("--replSet").says("--cursor");
    pair.run(&format!("sync {me} --follow"), 2).says("stands alone").says("--cursor");
    pair.run(&format!("sync {me}"), 0);
    pair.call(&format!("sync {} --cursor n --into {{db}}.new", url("me", "")))
        .env("CHFERRY_MONGODB_PASSWORD", "p@s/w%t&+#")
        .exits(0);
    pair.check("SELECT n FROM t JOIN new__current USING n ORDER BY n", &["1", "2", "3"]);
    pair.run(&format!("discover {}", url("me:mistaken", "")), 1).says("cannot log in").never_says("mistaken").briefly();
    let untrusted = url("me:mistaken", "tls=true&serverSelectionTimeoutMS=1500");
    pair.run(&format!("discover {untrusted}"), 1).says("cannot connect").never_says("mistaken").briefly();
}
