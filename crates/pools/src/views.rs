//! From a user's view to one that the pipeline can keep: its query is checked, and its target found or made.

use chferry_api::view::View;
use chferry_clickhouse::{TableDefinition, TableInfo, TableName};
use chferry_pipeline::views::{self, Ownership, Query};
use chferry_pipeline::{Session, is_synced};

use crate::blueprint;
use crate::refusal::{Checked, Refusal};
use crate::tables::{Wishes, maker_of};

const MAKER: &str = "view";
const WINDOW_SETTING: &str = "non_replicated_deduplication_window";
const USE_REFRESH: &str = "read a table's own rows, or set `refresh`";

/// Creates the target if it is missing, and nothing else.
pub fn prepare(session: &Session, view: &View, target: &TableName) -> Result<views::View, Refusal> {
    session.create_database(&target.database).map_err(Refusal::blaming("into"))?;
    let object = views::View::name_for(&view.name, target);
    if session.table(&object)?.is_some() {
        return Err(Refusal::of("name", format!("another server has made the view {object}"))
            .with_hint("choose another name, or drop that view"));
    }
    let query = session.examine_query(&view.sql, target).map_err(Refusal::blaming("sql"))?;
    let source = view.refresh.is_none().then(|| source_of(session, &query, target)).transpose()?;
    // Under a source that knows no tokens, a window would drop a block that merely equals an earlier one.
    let needs_window = source.as_ref().is_some_and(|source| {
        source.definition.is_replicated() || source.definition.setting(WINDOW_SETTING).is_some_and(|window| window > 0)
    });
    let ownership = match session.table(target)? {
        Some(existing) => {
            let ownership = adopt(session, view, &query, &existing, source.as_ref())?;
            needs_window.then(|| session.give_window(&existing)).transpose()?;
            ownership
        }
        None => {
            let mut definition = TableDefinition { columns: query.columns, ..TableDefinition::default() };
            let (timestamp, unique_id) = (view.timestamp.as_deref(), view.unique_id.as_deref());
            Wishes { settings: view.table_settings.as_ref(), timestamp, unique_id }
                .arrange(&mut definition, (MAKER, &view.name))?;
            definition.settings.retain(|setting, _| needs_window || setting != WINDOW_SETTING);
            let field = if view.table_settings.is_some() { "table_settings" } else { "sql" };
            session.create(target, &definition).map_err(Refusal::blaming(field))?;
            Ownership::Made
        }
    };
    let source = source.map(|source| source.name);
    Ok(views::View { name: object, query: query.text, source, target: target.clone(), ownership })
}

fn source_of(session: &Session, query: &Query, target: &TableName) -> Checked<TableInfo> {
    let source = query.source().map(|source| session.table(&source)).transpose()?.flatten();
    let source =
        source.ok_or_else(|| Refusal::of("sql", "no single table's inserts would feed it").with_hint(USE_REFRESH))?;
    if source.is_view || source.definition.engine_name() == "Distributed" {
        let why = format!("{} keeps no rows of its own, so it would not feed the view", source.name);
        return Err(Refusal::of("sql", why).with_hint(USE_REFRESH));
    }
    if query.needs_whole_source() {
        return Err(Refusal::of("sql", "it sees one insert at a time, so it cannot use FINAL, SAMPLE or PREWHERE")
            .with_hint("leave that out, or set `refresh`"));
    }
    if session.feeds(target, &source.name)? {
        return Err(Refusal::of("into", format!("the rows of {target} would come round to it again")));
    }
    Ok(source)
}

fn adopt(
    session: &Session,
    view: &View,
    query: &Query,
    target: &TableInfo,
    source: Option<&TableInfo>,
) -> Checked<Ownership> {
    let (shown, maker) = (&target.name, maker_of(&target.definition));
    if let Some(column) = query.columns.iter().find(|column| target.definition.column(&column.name).is_none()) {
        return Err(Refusal::of("sql", format!("{shown} has no column `{}`", column.name))
            .with_hint("give each column of the query its name with AS, or choose a new table"));
    }
    let is_claimed = is_synced(target) || maker.as_ref().is_some_and(|(kind, _)| kind == blueprint::MAKER);
    let ownership = match session.ownership_of(target, is_claimed)? {
        // Its rows are those of this view before it was deleted, and a backfill would repeat them.
        Ownership::Shared if maker == Some((MAKER.into(), view.name.clone())) && view.backfill => Ownership::Adopted,
        ownership => ownership,
    };
    let is_filled = view.backfill || view.refresh.is_some();
    let is_shared = ownership == Ownership::Shared;
    // After a rename, the table has the very rows that a backfill would add.
    if let Some((_, earlier)) = maker.filter(|(kind, _)| kind == MAKER && is_shared && view.backfill)
        && session.table(&views::View::name_for(&earlier, shown))?.is_none()
    {
        let why = format!("{shown} has the rows of the deleted view `{earlier}`, and a backfill could repeat them");
        return Err(Refusal::of("into", why)
            .with_hint(format!("name the view `{earlier}`, choose a new table, or set `backfill` to false")));
    }
    let why = if target.is_view || (is_filled && !target.definition.is_merge_tree()) {
        format!("{shown} is not a MergeTree table, so it can only take new rows")
    } else if is_shared && view.refresh.is_some() {
        format!("a refresh would replace the rows that {shown} has from elsewhere")
    } else if is_shared && view.backfill && source.is_some_and(|source| !source.definition.is_merge_tree()) {
        format!("{shown} has rows from elsewhere, so only a MergeTree table can be backfilled into it")
    } else {
        return Ok(ownership);
    };
    Err(Refusal::of("into", why).with_hint("choose a new table, or leave out `refresh` and set `backfill` to false"))
}
