//! A new column. In a pool, the rows so far get its value from their payloads.

use chferry_api::job::NewColumn;
use chferry_api::pool::{PoolColumn, PoolType};
use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{ColumnDefinition, ColumnType, TableInfo, nullable_type_name, type_name};

use super::mutation::Mutation;
use crate::blueprint::{self, PAYLOAD, check_column_name, column_type};
use crate::refusal::{Checked, Refusal};

/// The column as a pool has it.
pub fn pool_column(column: &NewColumn) -> Result<PoolColumn, Refusal> {
    let refusal =
        || Refusal::of("column.type", "a pool takes its own types, such as STRING, INT64, DOUBLE and TIMESTAMP");
    let kind = pool_type(&column.r#type.to_uppercase()).ok_or_else(refusal)?;
    let (name, json_property) = (column.name.clone(), column.json_property.clone());
    let column = PoolColumn { name, json_property, r#type: kind, nullable: Some(true) };
    blueprint::check_column(&column, &[], "column").map(|()| column)
}

fn pool_type(text: &str) -> Option<PoolType> {
    serde_json::from_value(text.into()).ok()
}

pub(super) fn definition(column: &NewColumn) -> Checked<ColumnDefinition> {
    check_column_name(&column.name, "column")?;
    if column.nullable == Some(false) {
        return Err(Refusal::of(
            "column.nullable",
            "a new column must be nullable, since the rows so far may lack a value",
        ));
    }
    let spelled = column.r#type.trim();
    let type_name = match (ColumnType::parse(spelled), pool_type(&spelled.to_uppercase())) {
        // Both have a JSON, and ClickHouse's alters what it is given.
        (Some(parsed), _) if spelled != "JSON" && (parsed.data_type.nullable || parsed.data_type.array) => {
            spelled.into()
        }
        (Some(_), _) if spelled != "JSON" => nullable_type_name(spelled),
        (_, Some(kind)) => type_name(column_type(kind, true)),
        _ => {
            return Err(Refusal::of(
                "column.type",
                "give a pool's type, such as INT64, or ClickHouse's, such as Decimal(18, 2)",
            ));
        }
    };
    Ok(ColumnDefinition::new(&column.name, type_name))
}

pub(super) fn check(column: &NewColumn, table: &TableInfo, is_pool: bool) -> Checked<()> {
    if table.definition.column(&column.name).is_some() {
        Err(Refusal::of("column.name", format!("{} already has a column `{}`", table.name, column.name)))
    } else if is_pool {
        pool_column(column).map(drop)
    } else if column.json_property.as_ref().is_some_and(|path| *path != column.name) {
        Err(Refusal::of(
            "column.json_property",
            "only a pool takes it; a sync fills the column from the field of its name",
        ))
    } else {
        Ok(())
    }
}

/// A pool has added the column to its table itself, and fills it for new events.
pub(super) fn add(column: &NewColumn, mutation: &Mutation<'_>, is_pool: bool, progress: &dyn Fn(f64)) -> Checked<()> {
    let Mutation { session, table, .. } = mutation;
    if !is_pool {
        let sql = format!("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {}", table.sql(), definition(column)?.sql());
        session.execute(&sql).map_err(Refusal::blaming("column"))?;
        return Ok(session.refresh_current_view(table)?);
    }
    let (column, quoted) = (pool_column(column)?, name(&column.name));
    let json = json_at(column.path());
    let action = format!("UPDATE {quoted} = {}", value_of(&json, column.r#type));
    Ok(mutation.run(&[], &action, &format!("{quoted} IS NULL AND {json} IS NOT NULL"), progress)?)
}

/// SQL for the payload's JSON at `path`, found as the door finds it; NULL if there is none.
fn json_at(path: &str) -> String {
    let steps = Vec::from_iter(path.split('.'));
    let as_keys = (0..steps.len()).map(|depth| {
        let rest = steps[depth..].join(".");
        list(steps[..depth].iter().copied().chain([rest.as_str()]).map(literal))
    });
    let index = |step: &&str| step.parse::<u32>().ok().map(|index| (u64::from(index) + 1).to_string());
    let as_indexes = steps.iter().any(|step| index(step).is_some());
    let as_indexes = as_indexes.then(|| list(steps.iter().map(|step| index(step).unwrap_or_else(|| literal(step)))));
    let ways = as_keys.chain(as_indexes).map(|way| format!("nullIf(JSONExtractRaw({PAYLOAD}, {way}), '')"));
    format!("nullIf(coalesce({}), 'null')", list(ways))
}

/// SQL for the column's value; NULL if it does not fit.
fn value_of(json: &str, kind: PoolType) -> String {
    let text = format!("if(startsWith({json}, '\"'), JSONExtractString(ifNull({json}, '')), {json})");
    let dated =
        |parsed: String| format!("if(match({text}, '^(19|2[0-2])[0-9]{{2}}-[0-9]{{2}}-[0-9]{{2}}'), {parsed}, NULL)");
    match kind {
        PoolType::Json => json.into(),
        PoolType::String => text,
        PoolType::Boolean => format!("multiIf({text} = 'true', true, {text} = 'false', false, NULL)"),
        PoolType::Float | PoolType::Double => format!("toFloat64OrNull({text})"),
        PoolType::Date => dated(format!("toDate32OrNull({text})")),
        PoolType::Timestamp => {
            let from_number = format!("fromUnixTimestamp64Milli(toInt64OrNull({text}), 'UTC')");
            format!("coalesce({from_number}, {})", dated(format!("parseDateTime64BestEffortOrNull({text}, 3, 'UTC')")))
        }
        PoolType::Int8 | PoolType::Int16 | PoolType::Int32 | PoolType::Int64 => {
            format!("accurateCastOrNull(toInt256OrNull({text}), '{}')", type_name(column_type(kind, false)))
        }
    }
}
