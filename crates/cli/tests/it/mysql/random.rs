//! Random writes under random kills.

use chferry_services::Restart;

use super::{Database, Pair, numbers, private};
use crate::databases::in_both_modes;
use crate::databases::torment::{self, Body, Private, ROWS, Tormented, Transaction, Write};
use crate::support::{Server, Site};

impl Tormented for Database {
    fn write(&self, transactions: &[Transaction]) {
        let script = transactions.iter().map(|Transaction { writes, commits }| {
            let statements: String = writes.iter().map(|(table, write)| statement(table, *write) + ";\n").collect();
            let end = if *commits { "COMMIT" } else { "ROLLBACK" };
            format!("BEGIN; {statements} INSERT INTO ledger VALUES (); {end}; DO SLEEP(0.02);\n")
        });
        if let Err(error) = self.try_rows(&String::from_iter(script)) {
            let causes = ["Deadlock", "onnect", "shutdown", "gone away", "interrupted", "definition has changed"];
            assert!(causes.iter().any(|cause| error.contains(cause)), "{error}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    fn add_tier(&self, table: &str) -> bool {
        self.try_rows(&format!("ALTER TABLE {table} ADD tier int NOT NULL DEFAULT 7 AFTER id")).is_ok()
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
        Body::Long(seed) => format!("REPEAT({seed}, 500)"),
    };
    match write {
        Write::Insert(id, n, body) => format!("INSERT IGNORE {table} (id, n, body) VALUES ({id}, {n}, {})", text(body)),
        Write::Move(id, other) => format!("UPDATE IGNORE {table} SET id = {other} WHERE id = {id}"),
        Write::SetBody(id, body) => format!("UPDATE {table} SET body = {} WHERE id = {id}", text(body)),
        other => other.plain_sql(table),
    }
}

/// One mode goes by file and position, and the other has GTIDs and compressed transactions.
fn random_changes_end_equal(mode: &str) {
    let script = format!(
        "CREATE TABLE kept (id int PRIMARY KEY, n int, body text); CREATE TABLE emptied LIKE kept;
         CREATE TABLE ledger (id bigint AUTO_INCREMENT PRIMARY KEY);
         INSERT INTO kept SELECT n, 0, REPEAT(n, IF(n % 5 = 0, 500, 5)) FROM {};
         INSERT INTO emptied SELECT * FROM kept WHERE id % 10 = 0",
        numbers(ROWS)
    );
    let settings = match mode.ends_with("history") {
        true => "--gtid-mode=ON --enforce-gtid-consistency=ON --binlog-transaction-compression=ON",
        false => "--gtid-mode=OFF --max-binlog-size=64K",
    };
    torment::random_changes_end_equal(&Pair::apart(settings, Site::on(Server::private()).proxied(), &script), mode);
}

in_both_modes!([random_changes_end_equal]);
