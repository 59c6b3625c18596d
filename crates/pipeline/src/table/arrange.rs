//! A layout's table: its own columns, and the engine and sort key that follow from the source's columns.

use chferry_clickhouse::sql::{bracketed, list, name, split_list, tokens};
use chferry_clickhouse::{ColumnDefinition, ColumnType, TableDefinition};
use chferry_core::{DataType, Palette, Scalar};

use super::{DELETED, RESCUED, STREAM, SYNCED_AT, VERSION, column_of_field, empty_table, has_system_column};
use crate::Mode;
use crate::layouts::Design;

impl Design {
    /// As [`empty_table`]. `has_order` says that the source ranks its own changes, which takes `__version`.
    pub fn empty_table(&self, mode: Mode, shared: bool, has_order: bool) -> TableDefinition {
        let mut table = empty_table(mode, shared);
        if self.columns.is_empty() {
            return table;
        }
        table.columns.retain(|column| ![RESCUED, SYNCED_AT].contains(&column.name.as_str()));
        if mode == Mode::Dedup {
            table.columns.retain_mut(|column| {
                let is_of_versions = [VERSION, DELETED].contains(&column.name.as_str());
                if is_of_versions {
                    column.rest = "MATERIALIZED 0".into();
                }
                has_order || !is_of_versions
            });
        }
        table
            .columns
            .splice(..0, self.columns.iter().map(|(name, type_name, _)| ColumnDefinition::new(*name, *type_name)));
        table
    }

    /// The column that should rank a key's rows, unless that is left to `__version` and `__deleted`.
    pub fn wanted_version(&self, table: &TableDefinition, cursor: Option<&str>) -> Option<String> {
        let fallback = self.fallback_version?;
        let own = has_system_column(table, VERSION).then_some(VERSION);
        let columns = column_of_field(table);
        let can_rank = |column: &&&ColumnDefinition| {
            ColumnType::parse(&column.type_name).is_some_and(|parsed| can_be_version(parsed.data_type))
        };
        let cursor = cursor.and_then(|field| columns.get(field)).filter(can_rank).map(|column| column.name.as_str());
        Some(own.or(cursor).unwrap_or(fallback).to_owned())
    }

    /// `None` for a layout that leaves it to the stream.
    pub fn order_by(&self, table: &TableDefinition, mode: Mode, key: &[String]) -> Option<String> {
        let columns = column_of_field(table);
        let key = key.iter().filter_map(|field| Some(columns.get(field)?.name.as_str()));
        let key = has_system_column(table, STREAM).then_some(STREAM).into_iter().chain(key);
        let items = match mode {
            _ if self.sort_key.is_empty() => return None,
            Mode::Overwrite | Mode::Append => self.sort_key.to_vec(),
            Mode::Dedup => key.collect(),
            Mode::History => key.chain([super::SOURCE_TIME]).collect(),
        };
        Some(format!("({})", list(items.into_iter().map(name))))
    }
}

pub(crate) fn can_be_version(data_type: DataType) -> bool {
    !data_type.array && matches!(data_type.scalar, Scalar::INT64 | Scalar::Date32 | Palette::TIMESTAMP)
}

/// The column by which a ReplacingMergeTree ranks. A replica's engine has two strings before it.
pub(crate) fn version_column(table: &TableDefinition) -> Option<String> {
    let arguments = bracketed(&table.engine).filter(|_| is_replacing(table))?.0;
    let version = split_list(arguments).into_iter().find(|argument| !argument.starts_with('\''))?;
    tokens(version).next().map(|token| token.unquoted())
}

pub(crate) fn is_replacing(table: &TableDefinition) -> bool {
    table.engine_name().ends_with("ReplacingMergeTree")
}

/// A table that was replicated stays so, at the server's default path.
pub(crate) fn set_engine(table: &mut TableDefinition, engine: &str) {
    let prefix = if table.engine.starts_with("Replicated") { "Replicated" } else { "" };
    table.engine = format!("{prefix}{engine}");
}

/// Makes a dedup table rank by `version`, and says whether it did not before.
pub(crate) fn rank_by(table: &mut TableDefinition, version: &str) -> bool {
    let differs = version_column(table).as_deref() != Some(version) || table.engine.contains(DELETED);
    if differs {
        set_engine(table, &format!("ReplacingMergeTree({})", name(version)));
        set_nullable(table, version, false);
    }
    differs
}

pub(crate) fn set_nullable(table: &mut TableDefinition, column: &str, nullable: bool) {
    let design = Design::of(table);
    for column in table.columns.iter_mut().filter(|other| other.name == column) {
        let parsed = ColumnType::parse(&column.type_name).map(|parsed| parsed.data_type);
        if let Some(data_type) = parsed.filter(|data_type| data_type.nullable != nullable && !data_type.array) {
            column.type_name = design.type_name(DataType { nullable, ..data_type });
        }
    }
}
