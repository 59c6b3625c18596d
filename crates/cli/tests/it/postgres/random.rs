//! Random writes and pgbench, under random kills.

use chferry_services::{Restart, answer_of};
use fastrand::Rng;

use super::Database;
use super::pair::{Pair, in_both_modes, long_text, private};
use crate::databases::torment::{
    self, Body, Private, ROWS, Tormented, Transaction, Write, beside_writers, check_no_change_twice, torment,
};
use crate::support::{Server, Site, seeded};

impl Tormented for Database {
    fn write(&self, transactions: &[Transaction]) {
        let script = transactions.iter().map(|Transaction { writes, commits }| {
            let statements: String = writes.iter().map(|(table, write)| statement(table, *write) + ";\n").collect();
            let end = if *commits { "COMMIT" } else { "ROLLBACK" };
            format!("BEGIN; {statements} INSERT INTO ledger DEFAULT VALUES; {end}; SELECT pg_sleep(0.01);\n")
        });
        if let Err(error) = self.try_rows(&String::from_iter(script)) {
            let causes = ["deadlock", "duplicate key", "connection", "the database system is"];
            assert!(causes.iter().any(|cause| error.contains(cause)), "{error}");
        }
    }

    fn add_tier(&self, table: &str) -> bool {
        self.try_rows(&format!("ALTER TABLE {table} ADD tier int NOT NULL DEFAULT 7")).is_ok()
    }
}

impl Private for Database {
    fn apart(site: &Site) -> Self {
        Self::on(private(""), site)
    }

    fn server(&self) -> &dyn Restart {
        &*self.server
    }
}

fn statement(table: &str, write: Write) -> String {
    let text = |body| match body {
        Body::Null => "NULL".into(),
        Body::Short => "'short'".into(),
        Body::Long(seed) => long_text(&seed.to_string(), 3000),
    };
    match write {
        Write::Insert(id, n, body) => {
            format!("INSERT INTO {table} VALUES ({id}, {n}, {}) ON CONFLICT DO NOTHING", text(body))
        }
        Write::Move(id, other) => format!(
            "UPDATE {table} SET id = {other} WHERE id = {id} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})"
        ),
        Write::SetBody(id, body) => format!("UPDATE {table} SET body = {} WHERE id = {id}", text(body)),
        other => other.plain_sql(table),
    }
}

fn random_changes_end_equal(mode: &str) {
    let script = format!(
        "CREATE TABLE kept (id int PRIMARY KEY, n int, body text); ALTER TABLE kept ALTER body SET STORAGE EXTERNAL;
         CREATE TABLE emptied (LIKE kept INCLUDING ALL); CREATE TABLE ledger (id bigserial PRIMARY KEY);
         INSERT INTO kept SELECT id, 0, CASE WHEN id % 5 = 0 THEN {} ELSE md5(id::text) END FROM generate_series(0, {ROWS}) id;
         INSERT INTO emptied SELECT * FROM kept WHERE id % 10 = 0",
        long_text("id", 3000)
    );
    let pair = Pair::on(private("deadlock_timeout = 20ms"), Site::on(Server::private()).proxied(), &script);
    torment::random_changes_end_equal(&pair, mode);
    pair.source.check_holds(1, 1);
}

fn pgbench_ends_equal(mode: &str) {
    let pair = Pair::on(private(""), Site::on(Server::private()).proxied(), "");
    let pgbench =
        |options: &str| answer_of(pair.source.server.client("pgbench", &pair.source.name).args(options.split(' ')), "");
    pgbench("--initialize --quiet").unwrap();
    pair.source.sql("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
    let write = |random: &mut Rng| {
        if let Err(error) =
            pgbench(&format!("--no-vacuum --client=3 --rate=200 --transactions=30 --random-seed={}", random.u32(1..)))
        {
            assert!(error.to_string().contains("connection"), "{error}");
        }
    };
    beside_writers(&mut seeded(mode), 1, write, |random| drop(torment(&pair, mode, "pgbench_accounts", random)));
    pair.sync("", 0);
    for (table, columns) in [
        ("accounts", "aid, bid, abalance, filler, tier"),
        ("branches", "bid, bbalance, filler"),
        ("tellers", "tid, bid, tbalance"),
        ("history", "id, tid, aid, delta"),
    ] {
        let table = format!("pgbench_{table}");
        pair.check_equal(&table, columns);
        if mode.ends_with("history") {
            check_no_change_twice(&pair, &table, columns.split(',').next().unwrap());
        }
    }
    if mode.ends_with("history") {
        // Every transaction updates the one branch, so none may be missing from either table.
        let commits = |table, operation| {
            pair.sql(&format!("SELECT __source_ts_ms FROM {table} WHERE __op = '{operation}' ORDER BY __version DESC"))
        };
        let (updates, inserts) = (commits("pgbench_branches", 'u'), commits("pgbench_history", 'c'));
        // A table whose first snapshot started over has a shorter history.
        let shared = updates.len().min(inserts.len());
        assert!(shared > 100 && updates[..shared] == inserts[..shared], "the last {shared} commits differ");
    }
}

in_both_modes!([random_changes_end_equal, pgbench_ends_equal]);
