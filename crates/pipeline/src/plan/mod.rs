//! Decides what a run does to each table, and refuses what would lose one. Nothing here changes anything.

mod decide;
mod definition;
mod live;
mod names;
mod orders;
mod select;
mod shaping;
mod standing;
mod takeover;

pub(crate) use decide::{Action, Build, Catalog, LanePlan, TablePlan, decide, name_taken};
pub(crate) use names::NamedColumns;
pub(crate) use orders::Remodel;
pub use select::split_into;
pub(crate) use select::{Identity, Selection, matches, select};
pub(crate) use shaping::Shaping;
pub(crate) use standing::as_it_stands;
