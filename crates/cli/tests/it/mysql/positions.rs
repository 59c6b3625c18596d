//! A log that is purged, reset, or on another server.

use chferry_services::Restart;

use super::Pair;
use crate::databases::Source;
use crate::support::{Relay, Site};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);";
const USE_GTIDS: &str =
    "SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON;";

impl Pair {
    /// Leaves only a new file.
    fn purge(&self) {
        let files = self.source.sql("FLUSH BINARY LOGS; SHOW BINARY LOGS");
        let purge =
            format!("PURGE BINARY LOGS TO '{}'; SHOW BINARY LOGS", files.last().unwrap().split('|').next().unwrap());
        // The server holds a file for a reader until it has noticed that the reader is gone.
        crate::support::wait_until("the log is purged", || self.source.sql(&purge).len() == 1);
    }
}

#[test]
fn a_lost_place_stops_the_sync_and_gtids_carry_it_over_a_purge_and_to_another_server() {
    let pair = Pair::apart("--gtid-mode=OFF --enforce-gtid-consistency=ON", Site::new(), TABLE);
    let stops_until_resync = |cause: &str| {
        let before = pair.sql("SELECT * FROM t ORDER BY id");
        pair.sync("", 1).says(cause).says("--resync").briefly();
        assert_eq!(pair.sql("SELECT * FROM t ORDER BY id"), before);
        pair.sync("--resync", 0);
        pair.check_equal("t", "id");
    };
    pair.sync("--mode history", 0);
    pair.source.sql("DELETE FROM t WHERE id = 1");
    pair.purge();
    stops_until_resync("purged");
    pair.source.sql(&format!("{USE_GTIDS} RESET BINARY LOGS AND GTIDS; INSERT INTO t VALUES (3)"));
    stops_until_resync("binary log");

    pair.source.sql("INSERT INTO t VALUES (4); SET gtid_next = 'AUTOMATIC:tag'; INSERT INTO t VALUES (5)");
    pair.sync("", 0);
    pair.purge();
    pair.source.sql("SET gtid_next = 'AUTOMATIC:tag'; INSERT INTO t VALUES (6)");
    pair.sync("", 0).never_says("snapshot");

    // A server that has lost its UUID is another one with the same transactions, as a replica is.
    pair.source.server.shut_down().unwrap();
    std::fs::remove_file(pair.source.server.home.path("data/auto.cnf")).unwrap();
    pair.source.server.revive().unwrap();
    pair.source.sql(USE_GTIDS);
    for id in [7, 8] {
        pair.source.sql(&format!("INSERT INTO t VALUES ({id}); DELETE FROM t WHERE id = {id} - 3"));
        pair.sync("", 0).never_says("snapshot");
    }
    pair.check_equal("t", "id");
    pair.check("SELECT id FROM t WHERE __op = 'c' ORDER BY __version", &["4", "5", "6", "7", "8"]);

    pair.source.sql("INSERT INTO t VALUES (9)");
    pair.purge();
    stops_until_resync("binary log is gone");
}

#[test]
fn a_cut_connection_is_made_again() {
    let pair = Pair::with(TABLE);
    let port = pair.source.server.port;
    let relay = Relay::start(format!("127.0.0.1:{port}"), None);
    let url = pair.source.url().replace(&format!(":{port}/"), &format!(":{}/", relay.port));
    let mut running = pair.call(&format!("sync {url} --follow --mode history")).start();
    pair.wait_until_equal(&mut running, "t", "id");
    pair.source.sql("INSERT INTO t VALUES (3)");
    relay.hang_up();
    pair.source.sql("INSERT INTO t VALUES (4)");
    pair.wait_until_equal(&mut running, "t", "id");
    running.end_with(libc::SIGTERM).exited(0).says("trying again");
    pair.check_ids("t", 1..=4);
}
