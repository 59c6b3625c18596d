//! A pool's definition, checked and worked out: its table, and what its events must have.

use serde::de::IgnoredAny;

use chferry_api::pool::{Pool, PoolColumn, PoolType};
use chferry_api::table::EngineType;
use chferry_clickhouse::sql::name;
use chferry_clickhouse::{Clause, ColumnDefinition, TableDefinition, TableName, type_name};
use chferry_core::DataType;
use chferry_pipeline::{Session, batch_column, can_sync_into};

use crate::events::{Paths, scalar_of};
use crate::refusal::{Checked, Refusal};
use crate::tables::{Wishes, check_table, is_used_in, maker_of};

pub(crate) const RECEIVED_AT: &str = "_propel_received_at";
pub(crate) const PAYLOAD: &str = "_propel_payload";
pub(crate) const IS_DELETED: &str = "_propel_is_deleted";
pub(crate) const MAKER: &str = "pool";
pub(crate) const KEY_CLAUSES: [Clause; 2] = [Clause::OrderBy, Clause::PartitionBy];

const MOST_COLUMNS: usize = 1000;
const LONGEST_PATH: usize = 16;

pub struct Blueprint {
    pub table: TableName,
    pub(crate) definition: TableDefinition,
    pub(crate) columns: Vec<Column>,
    pub(crate) paths: Paths,
    /// The index of the column whose greatest value wins.
    pub(crate) version: Option<usize>,
}

pub(crate) struct Column {
    pub name: String,
    pub path: String,
    pub kind: PoolType,
    pub nullable: bool,
    /// A delete must have it, to meet the row that it deletes.
    pub is_key: bool,
    pub is_in_ttl: bool,
}

impl Blueprint {
    pub fn new(pool: &Pool, database: &str) -> Result<Self, Refusal> {
        let table = TableName::new(database, &pool.name);
        check_table(&table, if database.is_empty() { "into" } else { "name" })?;
        if pool.into.as_ref().is_some_and(|into| into.contains('.')) {
            return Err(Refusal::of("into", "name a database alone, since the table has the pool's name"));
        } else if !can_sync_into(&table) {
            return Err(Refusal::of("name", "it is too long for a table, or has `{namespace}` in it"));
        }
        if pool.columns.len() > MOST_COLUMNS {
            return Err(Refusal::of("columns", format!("there are over {MOST_COLUMNS}")));
        }
        for (index, column) in pool.columns.iter().enumerate() {
            check_column(column, &pool.columns[..index], &format!("columns[{index}]"))?;
        }
        let (timestamp, unique_id) = (pool.timestamp.as_deref(), pool.unique_id.as_deref());
        let wishes = Wishes { settings: pool.table_settings.as_ref(), timestamp, unique_id };
        // Which columns are keys is known only once the table is arranged.
        let draft = define(pool, &wishes, |column| column.nullable == Some(true))?;
        let is_key = |column: &PoolColumn| is_used_in(&draft, &KEY_CLAUSES, &column.name);
        let is_in_ttl = |column: &PoolColumn| is_used_in(&draft, &[Clause::Ttl], &column.name);
        let identifies = |column: &PoolColumn| {
            [timestamp, unique_id, wishes.version()].contains(&Some(&column.name))
                || (wishes.engine() == EngineType::ReplacingMergeTree && is_key(column))
        };
        if let Some(index) = pool.columns.iter().position(|column| column.nullable == Some(true) && identifies(column))
        {
            return Err(Refusal::of(
                format!("columns[{index}].nullable"),
                "this column identifies a row, so it needs a value",
            ));
        }
        let is_nullable = |column: &PoolColumn| column.nullable.unwrap_or(!identifies(column) && !is_in_ttl(column));
        let columns = Vec::from_iter(pool.columns.iter().map(|column| Column {
            name: column.name.clone(),
            path: column.path().into(),
            kind: column.r#type,
            nullable: is_nullable(column),
            is_key: is_key(column),
            is_in_ttl: is_in_ttl(column),
        }));
        Ok(Self {
            table,
            definition: define(pool, &wishes, is_nullable)?,
            paths: Paths::new(columns.iter().map(|column| column.path.as_str())),
            version: columns.iter().position(|column| Some(column.name.as_str()) == wishes.version()),
            columns,
        })
    }

    /// Whether a later row can take an earlier one's place, and so delete it.
    pub fn takes_deletes(&self) -> bool {
        self.definition.column(IS_DELETED).is_some() && !is_used_in(&self.definition, &KEY_CLAUSES, RECEIVED_AT)
    }

    /// Creates the table, or gives one that a pool has left the columns and the window that it lacks.
    pub fn ensure_table(&self, session: &Session) -> Result<(), Refusal> {
        let Some(found) = session.table(&self.table)? else { return self.create_table(session) };
        let taken = |why: String| {
            Refusal::of("name", format!("the table {} exists, and {why}", self.table))
                .with_hint("choose another name or `into`, or drop that table")
        };
        if maker_of(&found.definition).is_none_or(|(kind, _)| kind != MAKER) {
            return Err(taken("no pool made it".into()));
        }
        let has_same_key = |column: &Column| column.is_key == is_used_in(&found.definition, &KEY_CLAUSES, &column.name);
        if found.definition.comment != self.definition.comment
            || !found.definition.engine_name().ends_with(self.definition.engine_name())
            || found.definition.column(IS_DELETED).is_some() != self.definition.column(IS_DELETED).is_some()
            || !self.columns.iter().all(has_same_key)
        {
            return Err(taken("has another engine or key".into()));
        }
        for column in &self.definition.columns {
            match found.definition.column(&column.name) {
                Some(other) if is_same_type(&other.type_name, &column.type_name) => {}
                Some(other) => return Err(taken(format!("its column `{}` is {}", other.name, other.type_name))),
                None => session.execute(&format!(
                    "ALTER TABLE {} ADD COLUMN IF NOT EXISTS {}",
                    self.table.sql(),
                    column.sql()
                ))?,
            }
        }
        Ok(session.give_window(&found)?)
    }

    fn create_table(&self, session: &Session) -> Checked<()> {
        // Recent releases ask for this, since a row's payload is no aggregate.
        const PERMISSION: &str = "allow_dimensions_outside_sorting_key";
        let mut definition = self.definition.clone();
        let is_known = format!("SELECT 1 FROM system.merge_tree_settings WHERE name = '{PERMISSION}'");
        if definition.engine.starts_with("Aggregating") && !session.select::<IgnoredAny>(&is_known)?.is_empty() {
            definition.settings.insert(PERMISSION.into(), "1".into());
        }
        session.create(&self.table, &definition).map_err(Refusal::blaming("table_settings"))
    }
}

/// A user may have made a column `LowCardinality`, which changes no value.
fn is_same_type(found: &str, wanted: &str) -> bool {
    found == wanted || found == format!("LowCardinality({wanted})")
}

pub(crate) fn check_column(column: &PoolColumn, earlier: &[PoolColumn], field: &str) -> Checked<()> {
    check_column_name(&column.name, field)?;
    if earlier.iter().any(|other| other.name == column.name) {
        return Err(Refusal::of(format!("{field}.name"), format!("there already is a column `{}`", column.name)));
    }
    if column.path().is_empty() || column.path().split('.').count() > LONGEST_PATH {
        return Err(Refusal::of(
            format!("{field}.json_property"),
            format!("give 1 to {LONGEST_PATH} names, with dots between"),
        ));
    }
    Ok(())
}

pub(crate) fn check_column_name(column: &str, field: &str) -> Checked<()> {
    let is_reserved = ["_propel_", "__"].iter().any(|prefix| column.starts_with(prefix))
        || matches!(column, "_row_exists" | "_block_number" | "_block_offset");
    if is_reserved || column.is_empty() || column.len() > 200 || column.contains(char::is_control) {
        let rule = "give 1 to 200 bytes that do not start with `__` or `_propel_`, and are no name of ClickHouse's own";
        return Err(Refusal::of(format!("{field}.name"), rule));
    }
    Ok(())
}

pub(crate) fn column_type(kind: PoolType, nullable: bool) -> DataType {
    DataType { scalar: scalar_of(kind), nullable, array: false }
}

fn define(pool: &Pool, wishes: &Wishes<'_>, is_nullable: impl Fn(&PoolColumn) -> bool) -> Checked<TableDefinition> {
    let column = |name: &str, kind, nullable| ColumnDefinition::new(name, type_name(column_type(kind, nullable)));
    let mut table = TableDefinition::default();
    table.columns.extend(pool.columns.iter().map(|own| column(&own.name, own.r#type, is_nullable(own))));
    table.columns.extend([column(RECEIVED_AT, PoolType::Timestamp, false), column(PAYLOAD, PoolType::Json, false)]);
    wishes.arrange(&mut table, (MAKER, &pool.name))?;
    let engine = wishes.engine();
    if engine == EngineType::ReplacingMergeTree {
        table.columns.push(column(IS_DELETED, PoolType::Boolean, false));
        table.engine = format!("ReplacingMergeTree({}, {IS_DELETED})", name(wishes.version().unwrap_or(RECEIVED_AT)));
    }
    table.clauses.entry(Clause::OrderBy).and_modify(|key| {
        if key == "tuple()" {
            *key = RECEIVED_AT.into();
        }
    });
    let batch = batch_column(matches!(engine, EngineType::SummingMergeTree | EngineType::AggregatingMergeTree));
    // Where the summed columns are listed, any other keeps the value of an arbitrary row.
    if let Some(listed) = table.engine.strip_suffix("))").filter(|_| engine == EngineType::SummingMergeTree) {
        table.engine = format!("{listed}, {}))", name(&batch.name));
    }
    table.columns.push(batch);
    Ok(table)
}
