//! The cells of a source's row into the fields of a shape.

use std::sync::Arc;

use chferry_core::{Batch, FieldId, Record, Role, Rows, Settled, Shape};

use super::push::Pusher;
use super::{Kind, render};
use crate::fault::{Fault, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell<'a> {
    Null,
    /// The log left it out.
    Unchanged,
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

impl Cell<'_> {
    /// As Postgres prints it; `None` without a value.
    pub fn text(self, kind: Kind) -> Outcome<Option<String>> {
        let mut text = Vec::new();
        match self {
            Self::Null | Self::Unchanged => return Ok(None),
            Self::Text(given) => text.extend_from_slice(given),
            Self::Binary(value) => render::write(kind, value, &mut text).ok_or_else(Fault::malformed)?,
        }
        Ok(Some(String::from_utf8_lossy(&text).into_owned()))
    }
}

/// Which field each of a row's cells goes to. It holds for one batch.
pub(crate) struct Binding<'a> {
    /// `None` for a cell that goes nowhere.
    targets: Vec<Option<Target<'a>>>,
    /// The fields that cannot be null and that these rows have no cell for.
    absent: Vec<FieldId>,
}

#[derive(Clone, Copy)]
struct Target<'a> {
    field: FieldId,
    kind: Kind,
    name: &'a str,
}

pub(crate) struct RowWriter {
    pub rows: Rows,
    shape: Arc<Shape>,
    pusher: Pusher,
}

impl RowWriter {
    pub fn new(shape: &Arc<Shape>) -> Self {
        Self { rows: Rows::new(shape.clone()), shape: shape.clone(), pusher: Pusher::default() }
    }

    /// `None` if the schema has changed, so that the same rows must be written again.
    pub fn settle(&mut self) -> Outcome<Option<Batch>> {
        Ok(match self.rows.settle()? {
            Settled::Batch(batch) => Some(batch),
            Settled::Again => None,
        })
    }

    pub fn bind<'a>(&mut self, columns: impl Iterator<Item = Option<(&'a str, Kind)>>) -> Binding<'a> {
        let mut target = |(name, kind)| Target { field: self.rows.field(name), kind, name };
        let targets: Vec<_> = columns.map(|column| column.map(&mut target)).collect();
        let mut fields = self.shape.fields();
        fields.retain(|field| field.role == Role::Value && !field.data_type.nullable);
        let not_null = fields.iter().map(|field| self.rows.field(&field.name));
        let absent = not_null.filter(|field| targets.iter().flatten().all(|target| target.field != *field)).collect();
        Binding { targets, absent }
    }

    /// Pushes the cell at this index of the row. One that is unchanged is left for [`Self::leave_unchanged`].
    #[inline(always)]
    pub fn push(&mut self, binding: &Binding<'_>, index: usize, cell: Cell<'_>) -> Outcome<()> {
        let Some(Some(Target { field, kind, .. })) = binding.targets.get(index).copied() else { return Ok(()) };
        match cell {
            Cell::Binary(value) => return self.pusher.push_binary(&mut self.rows, field, kind, value),
            Cell::Text(text) => self.pusher.push_text(&mut self.rows, field, kind, text),
            Cell::Null => Pusher::push_null(&mut self.rows, field),
            Cell::Unchanged => {}
        }
        Ok(())
    }

    pub fn leave_unchanged(&mut self, binding: &Binding<'_>, index: usize, key_moved: bool) {
        if let Some(Some(target)) = binding.targets.get(index) {
            self.rows.push_unchanged(target.field, key_moved);
        }
    }

    /// For a cell whose value is nowhere to be had.
    pub fn leave_blank(&mut self, binding: &Binding<'_>, index: usize) {
        if let Some(Some(target)) = binding.targets.get(index) {
            self.rows.push_default(target.field);
        }
    }

    /// `cells` gives the row's cells again, should it be rejected.
    #[inline(always)]
    pub fn end_row<'c, I: Iterator<Item = Cell<'c>>>(
        &mut self,
        binding: &Binding<'_>,
        position: impl FnOnce() -> String,
        cells: impl Fn() -> I,
    ) {
        binding.absent.iter().for_each(|field| self.rows.push_default(*field));
        let fields = || {
            let named = |(target, cell): (&Option<Target<'_>>, Cell<'_>)| {
                target.and_then(|target| Some((target.name.to_owned(), cell.text(target.kind).ok()??)))
            };
            binding.targets.iter().zip(cells()).filter_map(named).collect()
        };
        self.rows.end_row(position, Record::Fields(&fields));
    }
}
