//! What Postgres holds, and what then changes in it.

use anyhow::Result;
use chferry_services::answer_of;

use super::rig::Rig;
use crate::data::{Format, Input};

const EVENT_COLUMNS: &str = "id int8 NOT NULL, event_id uuid NOT NULL, user_id int8, session_id text NOT NULL, \
    occurred_at timestamptz NOT NULL, received_at timestamptz NOT NULL, event_type text NOT NULL, url text NOT NULL, \
    referrer text, user_agent text NOT NULL, message text NOT NULL, duration_ms int NOT NULL, amount float8, \
    is_mobile bool NOT NULL, properties jsonb NOT NULL, tags jsonb NOT NULL";

pub struct Workload {
    /// Runs once.
    pub fill: String,
    pub tables: Vec<String>,
    /// Those that are timed.
    pub rows: u64,
    /// A number of each row, which both servers compute alike.
    pub digest: &'static str,
    /// Without them, the snapshot is timed.
    pub changes: Option<Changes>,
}

/// Both scripts run for each sample, with a first sync between them.
pub struct Changes {
    pub start: String,
    pub script: String,
}

fn one_table(fill: String, rows: u64, digest: &'static str) -> Workload {
    Workload { fill, tables: vec!["events".into()], rows, digest, changes: None }
}

fn generate(table: &str, columns: &str, rows: u64) -> String {
    format!(
        "CREATE TABLE {table} AS SELECT id, {columns} FROM generate_series(1::int8, {rows}) id;
         ALTER TABLE {table} ADD PRIMARY KEY (id);"
    )
}

/// `pieces` hashes of 32 characters, which do not compress.
fn hashes(pieces: u32) -> String {
    format!("(SELECT string_agg(md5((id * 1000 + piece)::text), '') FROM generate_series(1, {pieces}) piece)")
}

fn copy_events(rig: &Rig<'_>, table: &str, rows: u64) -> Result<()> {
    let file = Input { format: Format::Csv, rows }.prepare(&rig.bench.root, &rig.bench.server)?;
    let script = format!(
        "BEGIN; CREATE TABLE {table} ({EVENT_COLUMNS});\n\\copy {table} FROM events.csv (FORMAT csv, HEADER, FREEZE)\n\
         ALTER TABLE {table} ADD PRIMARY KEY (id); COMMIT"
    );
    answer_of(rig.postgres.psql("postgres").current_dir(file.with_file_name("")), &script).map(drop)
}

pub fn events(rig: &Rig<'_>, rows: u64) -> Result<Workload> {
    copy_events(rig, "events", rows)?;
    Ok(one_table(String::new(), rows, "id + duration_ms + octet_length(message)"))
}

pub fn narrow(rows: u64) -> Workload {
    one_table(generate("events", "hashint8(id) AS n, id / 7.0::float8 AS share", rows), rows, "id + n")
}

pub fn wide(rows: u64) -> Workload {
    let group = |index| {
        format!(
            "hashint8(id + {index}) AS n{index}, id / {index}.5::float8 AS share{index}, 'item ' || (id + {index}) % 997 AS note{index}, \
             (id % 100000 / 100.0 + {index})::numeric(12, 2) AS price{index}, to_timestamp(1.7e9::float8 + id + {index}) AS at{index}"
        )
    };
    one_table(generate("events", &Vec::from_iter((0..30).map(group)).join(", "), rows), rows, "id + n29")
}

pub fn text(rows: u64) -> Workload {
    let columns = format!("md5(id::text) AS title, repeat({} || ' ', 4) AS body", hashes(80));
    one_table(generate("events", &columns, rows), rows, "id + octet_length(body)")
}

pub fn small_tables(count: u64) -> Workload {
    const ROWS: u64 = 1000;
    let tables = Vec::from_iter((0..count).map(|index| format!("events_{index}")));
    let columns = "hashint8(id) AS n, md5(id::text) AS note, now() AS at";
    let fill = tables.iter().map(|table| generate(table, columns, ROWS)).collect();
    Workload { fill, tables, rows: count * ROWS, digest: "id + n", changes: None }
}

/// Half are inserts, 45% updates and 5% deletes, in transactions of 1,000, on a table of half as many events.
pub fn mixed_changes(rig: &Rig<'_>, count: u64) -> Result<Workload> {
    let transactions = count.div_ceil(1000);
    let (rows, half) = (transactions * 1000, transactions * 500);
    rig.sql("CREATE SCHEMA kept")?;
    copy_events(rig, "kept.events", rows)?;
    let start = format!(
        "DROP TABLE IF EXISTS events; CREATE TABLE events (LIKE kept.events INCLUDING ALL);
         INSERT INTO events SELECT * FROM kept.events WHERE id <= {half}; VACUUM (FREEZE, ANALYZE) events"
    );
    // Each touches rows from all over the table.
    let script = format!(
        "DO $$ BEGIN FOR step IN 0..{transactions} - 1 LOOP
            INSERT INTO events SELECT * FROM kept.events WHERE id BETWEEN {half} + step * 500 + 1 AND {half} + step * 500 + 500;
            UPDATE events SET duration_ms = duration_ms + 1, event_type = 'seen'
                WHERE id = ANY (ARRAY(SELECT 1 + step + place * {transactions} FROM generate_series(0, 499) place WHERE place % 10 > 0));
            DELETE FROM events WHERE id = ANY (ARRAY(SELECT 1 + step + place * {transactions} FROM generate_series(0, 499, 10) place));
            COMMIT;
         END LOOP; END $$"
    );
    let work = one_table(String::new(), rows, "id + duration_ms + octet_length(message)");
    Ok(Workload { changes: Some(Changes { start, script }), ..work })
}

/// Each update is a transaction, and leaves 8 KB alone.
pub fn long_values(rows: u64, updates: u64) -> Workload {
    let fill = generate("events", &format!("0 AS n, {} AS body", hashes(256)), rows);
    let script = format!(
        "DO $$ BEGIN FOR step IN 1..{updates} LOOP UPDATE events SET n = n + 1 WHERE id = step * {}; COMMIT; END LOOP; END $$",
        rows / updates
    );
    Workload {
        changes: Some(Changes { start: String::new(), script }),
        ..one_table(fill, updates, "id + n + octet_length(body)")
    }
}

pub fn one_transaction(rows: u64) -> Workload {
    let start = "DROP TABLE IF EXISTS events; CREATE TABLE events (id int8 PRIMARY KEY, n int, note text)".into();
    let script = format!(
        "INSERT INTO events SELECT id, hashint8(id), repeat(md5(id::text), 4) FROM generate_series(1::int8, {rows}) id"
    );
    Workload { changes: Some(Changes { start, script }), ..one_table(String::new(), rows, "id + n") }
}
