//! Our tables: their names, columns and comments, and how one is built, widened and published.

mod arrange;
mod columns;
mod layout;
mod mark;
pub(crate) mod naming;
mod publish;
mod remodel;
pub(crate) mod staging;
mod view;
mod window;

pub(crate) use arrange::{can_be_version, is_replacing, rank_by, set_engine, set_nullable, version_column};
pub(crate) use columns::{column_of_field, conform, copy_sql, fields_of, leave_default_to_server, name_field, zone_of};
pub(crate) use layout::*;
pub(crate) use mark::{Arrangement, Companion, Mark, build_id, is_ours};
pub(crate) use publish::{Permits, drop_companion, publish, refuse_views, retire};
pub(crate) use remodel::{clear_leftover, remodel, take_over};
pub(crate) use view::{current_view_sql, ensure_current_view, is_not_deleted, last_truncate_sql};
pub(crate) use window::{has_lost_window, lacks_window, restore_window, window_sql};
