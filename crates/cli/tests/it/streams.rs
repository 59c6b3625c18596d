//! Several streams: which are read, and where they land.

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Connector, Ended, Site, StreamSpec, numbered};

const NAMES: [&str; 3] = ["users", "orders", "order_lines"];

struct Shop {
    site: Site,
    connector: Connector,
}

impl Shop {
    /// Each stream has the ids 0 and 1.
    fn new() -> Self {
        let site = Site::new();
        let mut shop =
            Self { connector: Connector::new(&site, NAMES.map(|name| StreamSpec::new(name).key("id"))), site };
        NAMES.into_iter().for_each(|stream| shop.add(stream, 0..2));
        shop
    }

    fn add(&mut self, stream: &str, ids: std::ops::Range<u64>) {
        self.connector.append(&self.site, stream, &numbered(ids));
    }

    #[track_caller]
    fn sync(&self, options: &str, status: i32) -> Ended {
        self.site.run(&format!("sync {} {options}", self.connector.source()), status)
    }

    #[track_caller]
    fn check_counts(&self, table: &str, expected: &[&str]) {
        self.site.check(&format!("SELECT __stream, count() FROM {table} GROUP BY 1 ORDER BY 1"), expected);
    }
}

#[test]
fn patterns_choose_streams_and_are_remembered() {
    let mut shop = Shop::new();
    shop.sync("--stream nothing", 2).says("users");
    shop.sync("--mode append --stream order* --skip-stream *lines", 0);
    NAMES.into_iter().for_each(|stream| shop.add(stream, 2..3));
    shop.sync("", 0);
    shop.site.check_tables(&["orders"]);
    shop.sync("--stream users --stream orders", 0);
    shop.site.check_tables(&["orders", "users"]);
    shop.site.check_ids("orders", 0..3);
    shop.site.check_ids("users", 0..3);
}

#[test]
fn a_resync_with_a_pattern_rebuilds_only_those_streams() {
    let mut shop = Shop::new();
    shop.sync("--mode dedup", 0);
    NAMES.into_iter().for_each(|stream| shop.connector.replace(&shop.site, stream, &numbered([5])));
    shop.sync("--resync=users", 0);
    shop.site.check_ids("users__current", [5]);
    shop.site.check_ids("orders__current", [0, 1, 5]);
}

#[test]
fn a_vanished_stream_keeps_its_table_until_it_is_pruned() {
    let mut shop = Shop::new();
    shop.sync("--mode dedup", 0);
    shop.connector.withdraw(&shop.site, "users");
    shop.sync("--resync", 0);
    shop.site.check_ids("users__current", 0..2);
    shop.sync("--prune", 0).says("users");
    shop.site.check_tables(&["order_lines", "order_lines__current", "orders", "orders__current"]);
}

#[test]
fn streams_share_a_table_and_a_vanished_one_keeps_its_rows_until_it_is_pruned() {
    let modes =
        [("overwrite", "", "all"), ("append", "--resync --replace", "all"), ("dedup", "--resync", "all__current")];
    for (mode, rebuild, table) in modes {
        let mut shop = Shop::new();
        shop.sync(&format!("--into {{db}}.all --mode {mode}"), 0);
        shop.connector.append(&shop.site, "orders", &[r#"{"id":2,"total":9.5}"#]);
        shop.sync("--into {db}.all", 0);
        shop.check_counts(table, &["order_lines|2", "orders|3", "users|2"]);

        shop.connector.withdraw(&shop.site, "users");
        shop.add("orders", 3..4);
        shop.sync(&format!("--into {{db}}.all {rebuild}"), 0);
        shop.check_counts(table, &["order_lines|2", "orders|4", "users|2"]);
        shop.sync("--into {db}.all --prune", 0);
        shop.check_counts(table, &["order_lines|2", "orders|4"]);
        shop.site.check_no_staging();
    }
}

#[test]
fn several_streams_survive_a_kill_between_their_steps() {
    for (into, tables, block) in [("{db}", "merge('^(users|orders|order_lines)$')", 2), ("{db}.all", "all", 1)] {
        for (failpoint, nth) in
            [(Failpoint::AfterInsert, block), (Failpoint::AfterSwap, 1), (Failpoint::BeforeCheckpoint, 1)]
        {
            let mut shop = Shop::new();
            let options = format!("--into {into} --mode append");
            let is_live_too = failpoint != Failpoint::AfterSwap;
            for end in [2, 4].into_iter().take(1 + usize::from(is_live_too)) {
                let call = shop.site.call(&format!("sync {} {options}", shop.connector.source()));
                call.killed_at(failpoint, nth).run().killed();
                shop.sync(&options, 0);
                shop.site.check_ids(tables, NAMES.into_iter().flat_map(|_| 0..end));
                shop.site.check_no_staging();
                NAMES.into_iter().for_each(|stream| shop.add(stream, end..end + 2));
            }
        }
    }
}

#[test]
fn small_streams_share_a_block_and_a_lost_outbox_undoes_it_for_each() {
    for (mode, table) in [("append", "all"), ("history", "all__current")] {
        let mut shop = Shop::new();
        shop.sync(&format!("--into {{db}}.all --mode {mode}"), 0);
        shop.site.check("SELECT uniqExact(__batch) FROM all", &["1"]);
        NAMES.into_iter().for_each(|stream| shop.add(stream, 2..5));
        let call = shop.site.call(&format!("sync {} --into {{db}}.all", shop.connector.source()));
        call.short_lease().killed_at(Failpoint::BeforeCheckpoint, 1).run().killed();
        std::fs::remove_dir_all(shop.site.path("data")).unwrap();
        shop.sync("--into {db}.all", 0);
        shop.check_counts(table, &["order_lines|5", "orders|5", "users|5"]);
        shop.site.check("SELECT count() FROM all", &["15"]);
    }
}

#[test]
fn a_namespace_names_the_table_or_the_database() {
    let site = Site::new();
    let streams = [StreamSpec::new("a").namespace("public"), StreamSpec::new("b").namespace("sales")];
    let mut connector = Connector::new(&site, streams);
    connector.append(&site, "a", &numbered([1]));
    connector.append(&site, "b", &numbered([2]));
    site.run(&format!("sync {}", connector.source()), 0);
    site.check_tables(&["a", "sales_b"]);
    site.run(&format!("sync {} --into {{db}}_{{namespace}}", connector.source()), 0);
    site.check_ids(&format!("{}_public.a", site.database), [1]);
    site.check_ids(&format!("{}_sales.b", site.database), [2]);
}
