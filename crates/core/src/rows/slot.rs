//! One field's column while it is being filled: which values fit, and their bytes.

use std::sync::Arc;

use super::nested::Filler;
use super::witness::{WITNESSES, Witness};
use super::{Converter, Converts};
use crate::json::{fits_json_type, write_quoted};
use crate::value::{Domain, Moment, Number, TimeRange, parse_bool, parse_non_finite, parse_uuid};
use crate::{Column, Evidence, Field, Nuance, Palette, Role, Scalar, ShapeRules, write_string};

pub(super) struct Slot {
    pub name: String,
    pub role: Role,
    pub column: Column,
    /// Where the data of the column's last row starts, for taking that row back.
    pub row_start: usize,
    /// How many rows, from the first, are in the column only because their records lacked the field.
    pub absent_rows: usize,
    pub evidence: Evidence,
    /// A value did not fit, and the type may change to take it.
    pub misfit: bool,
    pub widens: bool,
    pub time_range: TimeRange,
    pub chosen: bool,
    /// A palette's column takes a time or a fraction that has more digits than it holds.
    pub rounds: bool,
    pub keeps_quotes: bool,
    pub domain: Option<Domain>,
    /// For trying values against a nested domain.
    trial: Option<Filler>,
    pub default: Option<Arc<str>>,
    pub has_computed_default: bool,
    pub zone: Option<jiff::tz::TimeZone>,
    /// The source's typed times are readings of a clock, not instants.
    pub is_zoneless: bool,
    pub converter: Option<Converter>,
    pub witness: Witness,
    /// The plain decoder cannot be trusted with even a scalar.
    pub needs_dialect: bool,
    /// The name as JSON usually writes it, with its quotes and colon.
    pub json_key: Vec<u8>,
    /// The field that followed this one in the last record: the best guess for the next.
    pub successor: usize,
}

/// The `write_*` methods add one value (or array element) to the column's data if it fits, and nothing otherwise.
impl Slot {
    pub fn new(field: &Field, index: usize, rules: ShapeRules) -> Self {
        let mut json_key = Vec::new();
        write_quoted(field.name.as_bytes(), &mut json_key);
        json_key.push(b':');
        let has_witnesses = rules.witnesses && field.data_type.scalar.width().is_some() && field.zone.is_none();
        Self {
            name: field.name.clone(),
            role: field.role,
            column: Column::new(field.data_type),
            row_start: 0,
            absent_rows: 0,
            evidence: Evidence::default(),
            misfit: false,
            widens: !field.data_type.is_known() || (rules.widens && !field.chosen),
            time_range: rules.time_range,
            chosen: field.chosen,
            rounds: rules.palette.is_some() && !field.chosen,
            keeps_quotes: field.nuance == Some(Nuance::Union)
                && field.data_type.scalar == Scalar::String
                && rules.palette.is_some_and(|palette| palette.quotes_unions),
            domain: field.domain.clone(),
            trial: field.domain.as_ref().and_then(Domain::nest).map(|nest| Filler::new(nest, rules.time_range)),
            default: field.default.clone(),
            has_computed_default: field.has_computed_default,
            zone: field.zone.clone(),
            is_zoneless: field.nuance == Some(Nuance::Zoneless),
            converter: None,
            witness: Witness::wanting(if has_witnesses { WITNESSES } else { 0 }),
            needs_dialect: rules.implicit_arrays && field.data_type.array,
            json_key,
            successor: index + 1,
        }
    }

    pub fn set_converter(&mut self, converter: Option<&Converter>) {
        let is_text = self.scalar() == Scalar::String;
        self.converter = converter.filter(|converter| !is_text || converter.converts == Converts::Always).cloned();
        if self.keeps_quotes {
            self.converter.get_or_insert_with(Converter::keeping_quotes);
        }
        // A chosen type takes more than it should here, such as a number for seconds.
        self.needs_dialect |=
            self.converter.as_ref().is_some_and(|converter| converter.converts != Converts::Misfits || self.chosen);
    }

    #[inline(always)]
    pub fn scalar(&self) -> Scalar {
        self.column.data_type.scalar
    }

    /// Values that were not parsed may need every digit of their type.
    #[inline(always)]
    pub fn note_unread_values(&mut self) {
        if matches!(self.scalar(), Scalar::Decimal { .. }) {
            self.evidence = self.evidence.and(Evidence::of_type(self.column.data_type));
        }
    }

    /// A string's content, or a cell of a format without types.
    #[inline(always)]
    pub fn write_text(&mut self, text: &[u8]) -> bool {
        match self.scalar() {
            Scalar::String if self.domain.is_none() => {
                write_string(&mut self.column.data, text);
                true
            }
            _ => {
                let fits = self.write_parsed(text);
                self.witnessed(text, fits)
            }
        }
    }

    fn write_parsed(&mut self, text: &[u8]) -> bool {
        match self.scalar() {
            Scalar::String if let Some(domain) = &self.domain => {
                // The batch keeps the text; only a block has the stored form.
                let end = self.column.data.len();
                let fits = match &mut self.trial {
                    Some(trial) => trial.fits(text),
                    None => domain.write(text, &mut self.column.data),
                };
                self.column.data.truncate(end);
                fits.then(|| write_string(&mut self.column.data, text)).is_some()
            }
            Scalar::Json => fits_json_type(text).then(|| write_string(&mut self.column.data, text)).is_some(),
            Scalar::Uuid => self.write(parse_uuid(text, !self.widens)),
            Scalar::Bool if let Some(value) = parse_bool(text) => self.write(Some([u8::from(value)])),
            scalar
                if scalar.is_time()
                    && let Some(moment) = Moment::parse(text) =>
            {
                if self.zone.is_none() || Moment::names_zone(text) {
                    self.write_moment(moment)
                } else {
                    self.write_local(moment)
                }
            }
            _ => match Number::parse(text) {
                Some(number) => self.write_number(&number),
                None => self.write_non_finite(text),
            },
        }
    }

    #[inline(always)]
    pub fn write_number(&mut self, number: &Number<'_>) -> bool {
        match self.scalar() {
            Scalar::INT64 => {
                self.evidence.note_integer(number);
                self.write(number.to_i64().map(i64::to_le_bytes))
            }
            Scalar::Float64 => {
                self.evidence.note_extent(number);
                self.write(number.to_f64().map(f64::to_le_bytes)) || self.write_rounded(number)
            }
            _ => self.write_number_as_other(number),
        }
    }

    fn write_number_as_other(&mut self, number: &Number<'_>) -> bool {
        self.evidence.note_extent(number);
        match self.scalar() {
            Scalar::String => self.write_text(number.text()),
            Scalar::Int { bytes, signed } => {
                self.evidence.note_integer(number);
                self.write_low_bytes(number.to_int(bytes, signed))
            }
            Scalar::Decimal { precision, scale } => {
                self.write_low_bytes(number.to_decimal(precision, scale)) || self.write_rounded(number)
            }
            Scalar::Float32 => self.write(number.to_f32().map(f32::to_le_bytes)),
            Scalar::Bool if self.chosen => {
                self.write(number.to_i64().filter(|n| matches!(n, 0 | 1)).map(|n| [n as u8]))
            }
            Scalar::DateTime | Scalar::DateTime64 { .. } if self.chosen => {
                let nanos = number.to_decimal(27, 9).and_then(|bytes| bytes.first_chunk().copied());
                nanos.map(i128::from_le_bytes).is_some_and(|nanos| {
                    let (seconds, nanos) = (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
                    self.write_moment(Moment { seconds: seconds as i64, nanos: nanos as u32, has_time: true })
                })
            }
            _ => false,
        }
    }

    #[cold]
    fn write_rounded(&mut self, number: &Number<'_>) -> bool {
        match self.scalar() {
            // A whole number may be an id, which rounding would make another's.
            _ if !self.rounds || number.is_integer() => false,
            Scalar::Decimal { precision, scale } => self.write_low_bytes(number.rounded_to_decimal(precision, scale)),
            _ => self.write(number.rounded_to_f64().map(f64::to_le_bytes)),
        }
    }

    /// JSON's `true`, `false`, `NaN` or an infinity.
    #[inline(always)]
    pub fn write_word(&mut self, word: &[u8]) -> bool {
        match (self.scalar(), word[0]) {
            (Scalar::Bool, first @ (b't' | b'f')) => self.write(Some([u8::from(first == b't')])),
            (Scalar::Int { bytes, .. }, first @ (b't' | b'f')) if self.chosen => {
                self.column.data.extend((0..bytes).map(|index| u8::from(index == 0 && first == b't')));
                true
            }
            _ => self.write_text(word),
        }
    }

    fn write_non_finite(&mut self, text: &[u8]) -> bool {
        let value = parse_non_finite(text);
        let written = match self.scalar() {
            Scalar::Float64 => self.write(value.map(f64::to_le_bytes)),
            Scalar::Float32 => self.write(value.map(|value| (value as f32).to_le_bytes())),
            _ => false,
        };
        if written {
            self.evidence = self.evidence.and(Evidence::NON_FINITE);
        }
        written
    }

    /// A time that is meant in the column's zone.
    #[cold]
    pub fn write_local(&mut self, moment: Moment) -> bool {
        let instant = self.zone.as_ref().and_then(|zone| moment.on_the_clocks_of(zone));
        instant.is_some_and(|instant| self.write_moment(instant))
    }

    #[inline(always)]
    pub fn write_moment(&mut self, mut moment: Moment) -> bool {
        if self.rounds && self.scalar() == Palette::TIMESTAMP {
            moment.nanos -= moment.nanos % 1_000_000;
        }
        self.evidence.note_moment(moment);
        let ticks = moment.ticks(self.scalar(), self.time_range).map(i64::to_le_bytes);
        match self.scalar() {
            Scalar::DateTime64 { .. } => self.write(ticks),
            // Midnight is exact as a date, but says that other times will follow.
            Scalar::Date | Scalar::Date32 if moment.has_time && self.widens => false,
            _ => self.write_low_bytes(ticks),
        }
    }

    #[inline(always)]
    fn write<const N: usize>(&mut self, value: Option<[u8; N]>) -> bool {
        value.map(|bytes| self.column.data.extend_from_slice(&bytes)).is_some()
    }

    fn write_low_bytes<const N: usize>(&mut self, value: Option<[u8; N]>) -> bool {
        let width = self.scalar().width().unwrap_or(N);
        value.map(|bytes| self.column.data.extend_from_slice(&bytes[..width])).is_some()
    }
}
