use chferry_core::source::{Extent, StreamPlan};
use chferry_core::{Role, Shape, ShapeRules};

use super::*;
use crate::values::Base;

/// A table of integers with the primary key `id`. An empty name stands for a dropped column.
pub(crate) fn table(names: &[&str]) -> Table {
    let kind = Kind { base: Base::Int4, array: false };
    let column = |(name, number): (&&str, i16)| Column {
        number,
        name: name.to_string(),
        type_oid: 23,
        modifier: -1,
        type_sql: "integer".into(),
        dimensions: 0,
        not_null: false,
        generated: String::new(),
        is_readable: true,
        altered_by: "700".into(),
        kind,
        data_type: kind.data_type(-1, true),
    };
    let leaf = Leaf {
        oid: 1,
        sql: "public.t".into(),
        form: Form::Table,
        file: 1,
        toast: 0,
        is_native: true,
        is_logged: true,
        is_readable: true,
        estimated_rows: 0,
        estimated_bytes: 0,
        has_full_identity: false,
        identity: vec!["id".into()],
        backfilled: Vec::new(),
        size: Size::default(),
    };
    Table {
        oid: 1,
        schema: "public".into(),
        name: "t".into(),
        form: Form::Table,
        of_extension: false,
        columns: names.iter().zip(1..).filter(|(name, _)| !name.is_empty()).map(column).collect(),
        leaves: vec![leaf],
        key: Some(Key { columns: vec!["id".into()], is_deferrable: false }),
        is_readable: true,
        hides_rows: false,
        placed_by: None,
        types: Arc::default(),
    }
}

fn select(table: Table, excluded: &[&str], exclusions: &mut Vec<Exclusion>) -> Selected {
    let field = |name: &&str| Field { role: Role::Excluded, ..Field::new(*name, DataType::UNKNOWN) };
    let shape = Shape::new(excluded.iter().map(field).collect(), ShapeRules::default());
    let plan = StreamPlan { stream: table.stream(), extent: Extent::New, position: None, shape, can_restart: false };
    Selected::new(0, &plan, table, exclusions).unwrap()
}

fn whole(table: Table) -> Selected {
    select(table, &[], &mut Vec::new())
}

#[test]
fn a_column_stays_excluded_under_every_name() {
    let mut exclusions = Vec::new();
    let mut read =
        |table, excluded| list(select(table, excluded, &mut exclusions).columns().map(|column| &column.name));
    assert_eq!(read(table(&["id", "", "secret", "note"]), &["secret"]), "id, note");
    assert_eq!(read(table(&["id", "", "hidden", "note"]), &["secret"]), "id, note");
    // As after a dump and a restore.
    assert_eq!(read(Table { oid: 2, ..table(&["id", "hidden", "note"]) }, &["secret"]), "id, note");
    assert_eq!(read(Table { oid: 2, ..table(&["id", "third", "note"]) }, &["secret"]), "id, note");
    assert_eq!(read(Table { oid: 2, ..table(&["id", "third", "note"]) }, &[]), "id, third, note");
}

#[test]
fn only_changes_that_the_log_lacks_make_rows_stale() {
    let before = Layout::new(&whole(table(&["id", "cost"])), None);
    let is_stale = |names: &[&str], alter: fn(&mut Table)| {
        let mut after = table(names);
        alter(&mut after);
        before.why_stale(&whole(after)).is_some()
    };
    assert!(!is_stale(&["id", "cost", "note"], |_| {}));
    assert!(!is_stale(&["id"], |_| {}));
    assert!(!is_stale(&["id", "cost"], |truncated| truncated.leaves[0].file = 2));
    assert!(!is_stale(&["id", "cost"], |altered| altered.columns[1].altered_by = "701".into()));

    assert!(is_stale(&["id", "price"], |_| {}));
    assert!(is_stale(&["id", "", "cost"], |_| {}));
    assert!(is_stale(&["id", "cost", "tier"], |defaulted| defaulted.leaves[0].backfilled.push("tier".into())));
    assert!(is_stale(&["id", "cost"], |retyped| (retyped.leaves[0].file, retyped.columns[1].altered_by) =
        (2, "701".into())));
    assert!(is_stale(&["id", "cost"], |detached| (detached.form, detached.leaves) = (Form::Partitioned, Vec::new())));
}

#[test]
fn a_name_is_remembered_after_its_column_is_gone() {
    let first = Layout::new(&whole(table(&["id", "fax"])), None);
    let second = Layout::new(&whole(table(&["id"])), Some(&first));
    assert!(second.why_stale(&whole(table(&["id", "", "fax"]))).is_some());
}

#[test]
fn a_column_that_is_no_longer_excluded_makes_rows_stale() {
    let before = Layout::new(&select(table(&["id", "secret"]), &["secret"], &mut Vec::new()), None);
    assert!(before.why_stale(&whole(table(&["id", "secret"]))).is_some());
}
