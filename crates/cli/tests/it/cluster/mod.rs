//! `--cluster`, on real shards that have no Keeper.

mod faults;
mod replicas;
mod tables;

use crate::support::{Feed, Server, Site, Via};

fn feed(shards: usize) -> Feed {
    Feed::at(Site::on(Server::cluster(shards)), Via::File)
}

impl Site {
    /// The name of the table that has a spread table's rows.
    fn local(&self, table: &str) -> String {
        let name = r"extract(engine_full, '\'([^\']*__local[^\']*)\'')";
        self.sql(&format!("SELECT {name} FROM system.tables WHERE database = currentDatabase() AND name = '{table}'"))
            .concat()
    }

    #[track_caller]
    fn on_shard(&self, shard: usize, sql: &str) -> Vec<String> {
        let text =
            self.server.nodes()[shard].query(&self.database, sql).unwrap_or_else(|error| panic!("{sql}\n{error}"));
        text.lines().map(|row| row.replace('\t', "|")).collect()
    }

    #[track_caller]
    fn check_everywhere(&self, sql: &str, expected: &[&str]) {
        for shard in 0..self.server.nodes().len() {
            assert_eq!(self.on_shard(shard, sql), expected, "{sql}, on shard {shard}");
        }
    }

    /// Checks every node's tables, less the state and the part of a name that is drawn at random.
    #[track_caller]
    fn check_tables_everywhere(&self, expected: &[&str]) {
        let name = "replaceRegexpOne(name, '_[0-9a-f]{8}$', '')";
        let tables = "system.tables WHERE database = currentDatabase() AND name != '_chferry_state'";
        self.check_everywhere(&format!("SELECT {name} AS short FROM {tables} ORDER BY short"), expected);
    }
}
