//! Events into the rows of one batch. It may run again for the same events, so it changes nothing that is shared.

use chferry_core::json::Invalid;
use chferry_core::parallel::Turn;
use chferry_core::{Field, FieldId, Operation, Record, Result, Rows, limits};
use xxhash_rust::xxh3::xxh3_64;

use super::columns::{Columns, Purpose, plain_name};
use super::event::{Body, Event, Flaw, Image, is_added_field, is_object, members_of};
use super::origin::{Place, Table};
use super::past::{Stretch, mixed_tables};
use super::schema::Declaration;
use crate::chunk::{NOT_TEXT, Records};
use crate::session::Session;

/// Each line is compared with the schemas so far, so a batch ends when there are this many.
const MOST_SCHEMAS: usize = 64;

pub struct Reader<'a, 'b> {
    records: &'b Records<'a>,
    rows: &'b mut Rows,
    turn: Option<&'b Turn<'b>>,
    session: &'b Session<'b>,
    fields: Vec<Field>,
    key_fields: Vec<FieldId>,
    schemas: Vec<Declaration<'a>>,
    /// For rows without a schema, and then for each of `schemas`.
    columns: Vec<Columns<'a>>,
    /// The table of the last event that named one, and whether it is wanted.
    last_table: Option<(Table<'a>, bool)>,
    /// Set while the last row is a delete.
    last_delete: Option<Place>,
    /// The line at hand, and its offset.
    line: (usize, &'a [u8]),
    stretch: Stretch,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(
        records: &'b Records<'a>,
        rows: &'b mut Rows,
        turn: Option<&'b Turn<'b>>,
        session: &'b Session<'b>,
    ) -> Self {
        let fields = rows.shape().fields();
        Self {
            key_fields: session.key.iter().map(|name| rows.field(name)).collect(),
            columns: vec![Columns::new(&fields, &[])],
            schemas: Vec::new(),
            last_table: None,
            last_delete: None,
            line: (0, &[]),
            stretch: Stretch::default(),
            records,
            rows,
            turn,
            session,
            fields,
        }
    }

    /// Reads from the offset `from` on, until the batch is full or a truncate ends it.
    pub fn read(mut self, from: usize) -> Result<Stretch> {
        for (start, line) in self.records.lines(from) {
            let event = Event::parse(line, &self.schemas);
            // The halves of a key's move stay together.
            let may_be_second_half = self.last_delete.is_some()
                && matches!(
                    event,
                    Ok(Event { body: Body::Tombstone | Body::Row { operation: Operation::Create, .. }, .. })
                );
            let is_full = (self.rows.is_full() && !may_be_second_half) || self.schemas.len() >= MOST_SCHEMAS;
            if is_full || self.stretch.truncate.is_some() {
                self.stretch.next = Some(start);
                break;
            }
            self.line = (start, line);
            match event {
                _ if !self.records.is_text(line) => self.reject(NOT_TEXT),
                Ok(event) => self.take(event)?,
                Err(Flaw::Json(Invalid::TooDeep)) => {
                    return Err(limits::record_too_deep(&self.records.position_at(start)));
                }
                Err(flaw) => self.reject(&flaw.to_string()),
            }
        }
        Ok(self.stretch)
    }

    fn take(&mut self, Event { key, body, origin }: Event<'a>) -> Result<()> {
        match body {
            Body::Message => return Ok(()),
            Body::Tombstone => return key.map_or(Ok(()), |key| self.take_tombstone(key)),
            _ if !self.is_wanted(origin.table)? => return Ok(()),
            Body::Truncate => self.stretch.truncate = Some(origin.place(Operation::Truncate)),
            Body::Delete(before) => self.push(Operation::Delete, origin.place(Operation::Delete), before, key)?,
            Body::Row { operation, row, before } => {
                let operation = if origin.is_snapshot() { Operation::Read } else { operation };
                let place = origin.place(operation);
                if before.is_some_and(|before| self.has_other_key(before, row)) {
                    self.push(Operation::Delete, place.just_before(), before, None)?;
                } else if operation != Operation::Create {
                    self.last_delete = None;
                }
                self.push(operation, place, Some(row), key)?;
            }
        }
        Ok(())
    }

    /// A tombstone names neither its table nor its place.
    fn take_tombstone(&mut self, key: Image<'a>) -> Result<()> {
        let hash = xxh3_64(key.text);
        let is_deleted = self.stretch.is_deleted.get(&hash).copied();
        if is_deleted == Some(true) || self.session.options.source_table.is_some() {
            return Ok(());
        }
        if self.records.chunk.is_unfinished && self.line.1.ends_with(b"\t") {
            self.reject("a key without a value or a line end");
            return Ok(());
        }
        self.wait_for_turn()?;
        let past = self.session.past.lock();
        let is_deleted = is_deleted.unwrap_or_else(|| past.deleted_keys.contains(&hash));
        let place = Place::after(past.latest.max(self.stretch.latest));
        drop(past);
        let latest = self.stretch.latest;
        if !is_deleted {
            self.push(Operation::Delete, place, None, Some(key))?;
        }
        // Tombstones in a row must not creep past the next change.
        self.stretch.latest = latest;
        Ok(())
    }

    fn is_wanted(&mut self, table: Table<'a>) -> Result<bool> {
        let chosen = self.session.options.source_table.as_deref();
        if let Some((_, is_wanted)) = self.last_table.filter(|(last, _)| *last == table) {
            return Ok(is_wanted);
        }
        if !table.is_known() {
            if chosen.is_some() {
                self.reject("an event that names no table, although --source-table is given");
            }
            return Ok(chosen.is_none());
        }
        let is_wanted = chosen.is_none_or(|name| table.is_called(name));
        self.last_table = Some((table, is_wanted));
        if !is_wanted {
            self.stretch.skipped_table.get_or_insert_with(|| table.label());
            return Ok(false);
        }
        let (first, _) = self.stretch.table.get_or_insert_with(|| (table.label(), self.line.0));
        if !table.is_called(first) {
            return Err(mixed_tables(first, &table.label(), self.records.position_at(self.line.0)));
        }
        Ok(true)
    }

    fn has_other_key(&self, before: Image<'a>, after: Image<'a>) -> bool {
        self.session.key.iter().any(|key| {
            let is_key = |name: &[u8]| {
                name == key.as_bytes() || (name.contains(&b'\\') && plain_name(name).as_ref() == Some(key))
            };
            let value =
                |image: Image<'a>| members_of(image.text).find(|(name, _)| is_key(name)).map(|(_, value)| value);
            value(before).filter(|old| *old != b"null").is_some_and(|old| value(after).is_some_and(|new| new != old))
        })
    }

    fn push(
        &mut self,
        operation: Operation,
        place: Place,
        row: Option<Image<'a>>,
        key: Option<Image<'a>>,
    ) -> Result<()> {
        let is_delete = operation == Operation::Delete;
        let key_moved = self.last_delete.take().is_some_and(|delete| delete.shares_position_with(place));
        let count = self.rows.rows();
        self.rows.describe_change(place.change(operation));
        let mut pushed = Ok(());
        if let Some(row) = row {
            let columns = self.columns_for(row)?;
            let purpose = if is_delete { Purpose::Delete } else { Purpose::Row { key_moved } };
            pushed = self.columns[columns].push(self.rows, row, purpose);
            if self.session.samples && columns > 0 && self.stretch.outline.declared.is_none() {
                let declared = self.schemas[columns - 1].columns.iter().map(|(field, _)| field.clone());
                self.stretch.outline.declared = Some(declared.collect());
            }
        }
        if let Some(key) = key {
            pushed = pushed.and(self.push_key(key)?);
            self.stretch.is_deleted.insert(xxh3_64(key.text), is_delete);
        }
        if let Err(invalid) = pushed {
            self.reject(&invalid.to_string());
            return Ok(());
        }
        // Excluded columns can be taken out only at the top of an object.
        let record = match row.or(key) {
            Some(image) if !self.session.excluded.is_empty() => Record::Json(image.text),
            _ => Record::Text(self.line.1),
        };
        self.rows.end_row(|| self.records.position_at(self.line.0), record);
        if self.rows.rows() > count {
            self.last_delete = is_delete.then_some(place);
            self.stretch.earliest = Some(self.stretch.earliest.map_or(place, |earliest| earliest.min(place)));
            self.stretch.latest = self.stretch.latest.max(Some(place));
        }
        Ok(())
    }

    /// Takes from a Kafka key what the row lacks of its own. The inner error is the record's alone.
    fn push_key(&mut self, key: Image<'a>) -> Result<Result<(), Invalid>> {
        if self.session.samples && is_object(key.text) && self.stretch.outline.key.is_none() {
            let names = members_of(key.text).map(|(name, _)| name).filter(|name| !is_added_field(name));
            self.stretch.outline.key = names.map(plain_name).collect();
        }
        if self.key_fields.iter().all(|field| self.rows.has_value(*field)) {
            return Ok(Ok(()));
        }
        let columns = self.columns_for(key)?;
        Ok(match &self.session.key[..] {
            [name] if !is_object(key.text) => self.columns[columns].push_bare_key(self.rows, name, key.text),
            _ => self.columns[columns].push(self.rows, key, Purpose::Key),
        })
    }

    /// An index into `columns`.
    fn columns_for(&mut self, image: Image<'a>) -> Result<usize> {
        let Some(text) = image.schema else { return Ok(0) };
        if let Some(index) = self.schemas.iter().position(|schema| schema.text == text) {
            return Ok(index + 1);
        }
        let schema = Declaration::parse(text);
        for (declared, _) in &schema.columns {
            let field = self.rows.field(&declared.name);
            if !self.rows.data_type(field).is_known() {
                // The first schema that has a column gives it its type.
                self.wait_for_turn()?;
                self.rows.shape().declare(&declared.name, declared.data_type)?;
            }
        }
        self.columns.push(Columns::new(&self.fields, &schema.columns));
        self.schemas.push(schema);
        Ok(self.schemas.len())
    }

    fn wait_for_turn(&self) -> Result<()> {
        self.turn.map_or(Ok(()), Turn::wait)
    }

    /// As text, it is withheld whole if any column is excluded.
    fn reject(&mut self, reason: &str) {
        self.rows.reject(reason, self.records.position_at(self.line.0), Record::Text(self.line.1));
    }
}
