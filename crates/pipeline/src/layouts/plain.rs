//! The source's own names and types. Its system columns depend on the mode, and are in `table`.

use super::{Design, Names};
use crate::table::naming;

pub(super) const DESIGN: Design = Design {
    columns: &[],
    rescued_where: Some("notEmpty(__rescued)"),
    palette: None,
    states_zone: true,
    names: NAMES,
    sort_key: &[],
    fallback_version: None,
    adds_new_fields: true,
};

pub(super) const NAMES: Names = Names {
    clean: str::to_owned,
    namespace_databases: true,
    // The schemas that databases put tables in when nobody says.
    unspoken_namespaces: &["", "public", "dbo"],
    second_table: None,
    column: |field, taken| {
        naming::column_name(field, |name| taken.table.column(name).is_some() || (taken.by_field)(name))
    },
};
