//! A table as it stands.

use chferry_clickhouse::TableInfo;

use super::TablePlan;
use super::select::SelectedTable;
use crate::SyncSpec;
use crate::state::SyncState;
use crate::table::Mark;

/// The plan of a run that would change nothing about the table. Its own mode and key count, not the options.
pub(crate) fn as_it_stands(spec: &SyncSpec, selected: SelectedTable, existing: Option<TableInfo>) -> TablePlan {
    let mut plan = TablePlan::live(&selected, existing);
    if let Some(mark) = plan.existing.as_ref().and_then(Mark::of) {
        (plan.mode, plan.shaping.key, plan.shaping.arrangement) = (mark.mode, mark.key, mark.arrangement);
    }
    plan.is_closed = !plan.shaping.design().adds_new_fields && plan.existing.is_some();
    plan.fields = plan.starting_fields(&selected.streams, &[], !plan.is_closed);
    plan.lanes =
        selected.streams.into_iter().map(|stream| plan.lane(spec, stream, &SyncState::default(), false)).collect();
    plan
}
