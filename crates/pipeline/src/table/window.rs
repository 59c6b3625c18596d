//! The deduplication window of our tables, without which the server ignores tokens.

use chferry_clickhouse::{TableDefinition, TableInfo, Wait, code};
use chferry_core::{Error, Explain, Report, Result};

use super::{Companion, Mark, WINDOW, WINDOW_SETTING, token_window};
use crate::server::Server;
use crate::state::STATE_TABLE;

pub(crate) fn lacks_window(table: &TableDefinition) -> bool {
    table.is_merge_tree() && token_window(table) == 0
}

/// Only a table of ours can lose it: we change no setting of a user's own.
pub(crate) fn has_lost_window(table: &TableInfo) -> bool {
    let is_ours = Mark::of(table).is_some() || Companion::Rejects.is(table) || table.name.name == STATE_TABLE;
    is_ours && lacks_window(&table.definition)
}

pub(crate) fn window_sql(table: &TableInfo) -> String {
    format!(
        "ALTER TABLE {} {}",
        table.spread.as_ref().map_or(&table.name, |spread| &spread.local).sql(),
        window_action(table)
    )
}

fn window_action(table: &TableInfo) -> String {
    let setting = if table.definition.is_replicated() { "replicated_deduplication_window" } else { WINDOW_SETTING };
    format!("MODIFY SETTING {setting} = {WINDOW}")
}

/// Gives the table back its window, if it has lost it. No block may be in doubt: one that landed without a window left
/// no token, and would afterwards be taken for one that is safe to send again.
pub(crate) fn restore_window(server: &Server, table: &TableInfo) -> Result<()> {
    if !has_lost_window(table) {
        return Ok(());
    }
    let lost = format!("{} has lost its deduplication window", table.name);
    for (node, held) in server.holders(&table.name)? {
        let sql = node.alter_sql(&held, &window_action(table));
        let restored = node.persist(|| match node.client.execute(&sql, &node.query_id(), Wait::Briefly) {
            Err(error) if error.code() == Some(code::ACCESS_DENIED) => {
                Err(Error::new("this user may not give it back")
                    .with_hint(format!("GRANT ALTER SETTINGS ON {held} to this user, or run as another: {sql}"))
                    .into())
            }
            restored => Ok(restored?),
        });
        restored.explain(|| lost.clone())?;
    }
    server.context.report(Report::Warning(&format!("{lost}; it is set again")));
    Ok(())
}
