//! Rows of one stream, as columns.

use std::sync::Arc;

use crate::{Change, Changes, Column, DataType, Scalar, Schema, Unchanged};

#[derive(Clone, Debug)]
pub struct Batch {
    pub schema: Arc<Schema>,
    pub rows: usize,
    /// One for each field of the schema; `None` where no row has a value.
    pub columns: Vec<Option<Column>>,
    /// Per row, JSON text that maps fields to the values that did not fit them; `None` if all fitted.
    pub rescued: Option<Column>,
    pub rescued_values: u64,
    /// The rows, in rising order, that say their key was deleted at the source.
    pub deleted: Vec<usize>,
    pub changes: Changes,
    /// In the order of their rows.
    pub unchanged: Vec<Unchanged>,
    pub rejects: Vec<Reject>,
    pub annex: Box<Annex>,
}

/// What is known of each row besides its values. A column is `None` if no row has a value for it.
#[derive(Clone, Debug, Default)]
pub struct Annex {
    /// The whole record as a JSON object, if the shape's rules ask for it.
    pub records: Option<Column>,
    /// When the source read it, in milliseconds since 1970.
    pub extracted_at: Option<Column>,
    /// The values that the source itself nulled or cut, as the items of a JSON array.
    pub alterations: Option<Column>,
    /// In order, each row and field where a record lacks one that has a computed default.
    pub absences: Vec<(usize, usize)>,
}

impl Annex {
    const TEXT: DataType = DataType::not_null(Scalar::String);

    pub fn columns(&self) -> [&Option<Column>; 3] {
        [&self.records, &self.extracted_at, &self.alterations]
    }

    pub fn columns_mut(&mut self) -> [&mut Option<Column>; 3] {
        [&mut self.records, &mut self.extracted_at, &mut self.alterations]
    }

    pub(crate) fn records_mut(&mut self) -> &mut Column {
        self.records.get_or_insert_with(|| Column::new(Self::TEXT))
    }

    pub(crate) fn extracted_at_mut(&mut self) -> &mut Column {
        self.extracted_at.get_or_insert_with(|| Column::new(DataType::nullable(Scalar::INT64)))
    }

    pub(crate) fn alterations_mut(&mut self) -> &mut Column {
        self.alterations.get_or_insert_with(|| Column::new(Self::TEXT))
    }
}

/// A record that could not be a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Reject {
    pub reason: String,
    /// Where it stood in the source, such as `events.jsonl:500`.
    pub position: String,
    /// The record as it came, less excluded fields.
    pub record: Vec<u8>,
}

impl Batch {
    /// Takes in the rows of `later`, or gives it back if the two differ in schema or in their kind of changes.
    pub fn append(&mut self, mut later: Self) -> Option<Self> {
        match (&mut self.changes, &mut later.changes) {
            _ if !Arc::ptr_eq(&self.schema, &later.schema) => return Some(later),
            (Changes::PerRow(ours), Changes::PerRow(theirs)) => ours.append(theirs),
            (ours, theirs) if ours == theirs => {}
            _ => return Some(later),
        }
        let (before, after) = (self.rows, self.rows + later.rows);
        let pairs = self.columns.iter_mut().zip(&later.columns).chain([(&mut self.rescued, &later.rescued)]);
        for (ours, theirs) in pairs.chain(self.annex.columns_mut().into_iter().zip(later.annex.columns())) {
            if let Some(theirs) = theirs {
                let ours = ours.get_or_insert_with(|| Column::new(theirs.data_type()));
                ours.pad(before);
                ours.append(theirs);
            }
            ours.iter_mut().for_each(|ours| ours.pad(after));
        }
        self.deleted.extend(later.deleted.iter().map(|row| before + row));
        self.unchanged.extend(later.unchanged.iter().map(|cell| Unchanged { row: before + cell.row, ..*cell }));
        self.annex.absences.extend(later.annex.absences.iter().map(|(row, field)| (before + row, *field)));
        self.rejects.append(&mut later.rejects);
        self.rescued_values += later.rescued_values;
        self.rows = after;
        None
    }

    /// The bytes that the batch takes in memory or on the wire, whichever is more for each column.
    pub fn size(&self) -> usize {
        let cells = self.columns.iter().zip(&self.schema.fields).map(|(column, field)| {
            size_of::<Column>() + column.as_ref().map_or(self.rows * Column::blank_size(field.data_type), Column::size)
        });
        let rejects = self
            .rejects
            .iter()
            .map(|reject| size_of::<Reject>() + reject.reason.len() + reject.position.len() + reject.record.len());
        let changes = if self.changes == Changes::Unknown { 0 } else { self.rows * size_of::<Change>() };
        let annex = self.annex.columns().into_iter().flatten().map(Column::size);
        cells.chain(rejects).chain(annex).sum::<usize>()
            + changes
            + size_of_val(&self.annex.absences[..])
            + self.rescued.as_ref().map_or(self.rows, Column::size)
    }
}
