//! A row's members into their columns, under one schema or under none.

use std::collections::HashMap;

use chferry_core::json::{Invalid, Scanner, unescape};
use chferry_core::{Field, FieldId, Role, Rows};

use super::encoding::{Decoder, Encoding};
use super::event::{Image, is_added_field};
use super::placeholder::pass_placeholder;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Row {
        key_moved: bool,
    },
    /// Only its key is sure to be real.
    Delete,
    /// A Kafka key, which gives what the row has not.
    Key,
}

pub struct Columns<'a> {
    encodings: HashMap<String, Encoding>,
    /// By their names as the events spell them. `None` for a field that flattening has added.
    by_name: HashMap<&'a [u8], Option<Column>>,
    /// The members of the last row, which the next one nearly always repeats.
    in_order: Vec<(&'a [u8], Option<Column>)>,
    decoder: Decoder,
}

#[derive(Clone, Copy)]
struct Column {
    field: FieldId,
    encoding: Encoding,
}

impl<'a> Columns<'a> {
    /// `fields` are the table's.
    pub fn new(fields: &[Field], declared: &[(Field, Encoding)]) -> Self {
        let chosen = fields.iter().filter(|field| field.chosen && field.role != Role::Excluded);
        let assumed = chosen.map(|field| (field.name.clone(), Encoding::assumed_for(field.data_type.scalar)));
        let declared = declared.iter().map(|(field, encoding)| (field.name.clone(), *encoding));
        let encodings = assumed.chain(declared).collect();
        Self { encodings, by_name: HashMap::new(), in_order: Vec::new(), decoder: Decoder::default() }
    }

    pub fn push(&mut self, rows: &mut Rows, image: Image<'a>, purpose: Purpose) -> Result<(), Invalid> {
        let mut scanner = Scanner::new(image.text);
        let (mut more, mut place) = (scanner.open_object()?, 0);
        while more {
            let (name, _) = scanner.key()?;
            let column = match self.in_order.get(place) {
                Some((expected, column)) if *expected == name => *column,
                _ => self.look_up(rows, name, place, image.is_flattened || purpose == Purpose::Key)?,
            };
            match column {
                Some(column) => self.push_cell(rows, column, &mut scanner, purpose)?,
                None => drop(scanner.value()?),
            }
            (more, place) = (scanner.more(b'}')?, place + 1);
        }
        Ok(())
    }

    /// Pushes a Kafka key that is just the value of the column `name`.
    pub fn push_bare_key(&mut self, rows: &mut Rows, name: &str, value: &[u8]) -> Result<(), Invalid> {
        let mut scanner = Scanner::new(value);
        scanner.value()?;
        if scanner.peek().is_some() {
            return Err(Invalid::Expected("the end of the key"));
        }
        let column = self.column(rows, name);
        self.push_cell(rows, column, &mut Scanner::new(value), Purpose::Key)
    }

    #[inline(always)]
    fn push_cell(
        &mut self,
        rows: &mut Rows,
        Column { field, encoding }: Column,
        scanner: &mut Scanner<'_>,
        purpose: Purpose,
    ) -> Result<(), Invalid> {
        let is_placeholder = pass_placeholder(scanner);
        match purpose {
            Purpose::Row { key_moved } if is_placeholder => rows.push_unchanged(field, key_moved),
            _ if is_placeholder => {}
            Purpose::Delete | Purpose::Key if scanner.peek() == Some(b'n') => drop(scanner.value()?),
            Purpose::Key if rows.has_value(field) => drop(scanner.value()?),
            _ if encoding == Encoding::Plain => rows.push_json(field, scanner)?,
            _ => self.decoder.push(rows, field, encoding, scanner.value()?),
        }
        Ok(())
    }

    #[cold]
    fn look_up(
        &mut self,
        rows: &mut Rows,
        name: &'a [u8],
        place: usize,
        has_added_fields: bool,
    ) -> Result<Option<Column>, Invalid> {
        let column = match self.by_name.get(name) {
            Some(column) => *column,
            None if has_added_fields && is_added_field(name) => None,
            None => Some(self.column(rows, &plain_name(name).ok_or(Invalid::Expected("a field name in Unicode"))?)),
        };
        self.by_name.insert(name, column);
        self.in_order.truncate(place);
        self.in_order.push((name, column));
        Ok(column)
    }

    fn column(&self, rows: &mut Rows, name: &str) -> Column {
        let field = rows.field(name);
        let encoding = self.encodings.get(name).copied().unwrap_or(Encoding::Plain);
        Column { field, encoding: encoding.into_column_of(rows.data_type(field).scalar) }
    }
}

pub fn plain_name(escaped: &[u8]) -> Option<String> {
    let mut name = Vec::new();
    unescape(escaped, &mut name).then(|| String::from_utf8(name).ok())?
}
