//! The values of a layout's own columns.

use serde_json::Value;

use chferry_clickhouse::{Block, Piece, TableDefinition};
use chferry_core::json::{Scanner, unescape, write_quoted};
use chferry_core::value::{Moment, Number, TimeRange};
use chferry_core::{Batch, Changes, Column, DataType, Palette, Scalar};

use crate::deliver::now_ms;
use crate::layouts::{CHANGED_AT, DELETED_AT, Design, Filling};
use crate::plan::TablePlan;
use crate::state::Writer;
use crate::table::Mark;

const TEXT: DataType = DataType::not_null(Scalar::String);

/// The run that rows belong to, as Airbyte counts.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub job: u64,
    pub generation: u32,
}

impl Stamp {
    /// Without a platform, the sync's runs and the table's builds are counted.
    pub fn new(plan: &TablePlan, writer: &Writer) -> Self {
        let builds = || Mark::in_comment(&plan.definition).map_or(0, |mark| mark.generation);
        let order = plan.shaping.order.as_ref();
        let (job, generation) =
            order.map_or_else(|| (writer.epoch.into(), builds()), |order| (order.job, order.generation));
        Self { job, generation: generation.try_into().unwrap_or(u32::MAX) }
    }
}

/// Adds the columns of the table's layout, and takes from `batches` the rescued values, which they hold.
pub(super) fn add_fillings(block: &mut Block, table: &TableDefinition, batches: &mut [Batch], stamp: Stamp) {
    let design = Design::of(table);
    if design.columns.is_empty() {
        return;
    }
    let (now, rows) = (now_ms(), block.rows());
    let raw_ids = raw_ids(now, rows);
    let times = batches.iter().flat_map(|batch| per_row(&batch.annex.extracted_at, batch.rows));
    let now = now.to_le_bytes();
    let times = times.map(|time| time.filter(|time| is_in_range(time)).unwrap_or(&now));
    let times = Column::collect(DataType::not_null(Palette::TIMESTAMP), times);
    for (column, type_name, filling) in design.columns {
        let mut add = |values: Column| block.add(column, type_name, [Piece::Values(values)]);
        match filling {
            Filling::RawId => add(raw_ids.clone()),
            Filling::ExtractedAt => add(times.clone()),
            Filling::Payload => block.add(column, type_name, payloads(design, batches, &raw_ids, &times)),
            Filling::Meta => {
                block.add(column, type_name, batches.iter().map(|batch| Piece::Values(metas(batch, stamp))))
            }
            Filling::ReceivedAt => block.add_constant(column, type_name, &now),
            Filling::Generation => block.add_constant(column, type_name, &stamp.generation.to_le_bytes()),
        }
    }
    for batch in batches {
        batch.rescued = None;
        describe_changes(batch);
    }
}

fn per_row(column: &Option<Column>, rows: usize) -> impl Iterator<Item = Option<&[u8]>> {
    column.iter().flat_map(Column::values).chain(std::iter::repeat(None)).take(rows)
}

fn milliseconds(value: &[u8]) -> i64 {
    value.try_into().map_or(0, i64::from_le_bytes)
}

fn is_in_range(time: &[u8]) -> bool {
    let moment = Moment { seconds: milliseconds(time) / 1000, nanos: 0, has_time: true };
    moment.ticks(Palette::TIMESTAMP, TimeRange::From1900To2299).is_some()
}

/// UUIDs of version 7: the time, 42 random bits and the row's number. So they are sorted as they stand.
fn raw_ids(now_ms: i64, rows: usize) -> Column {
    let (random, variant) = (fastrand::u64(..), 0x8000 | fastrand::u16(..0x4000));
    let (high, low) = (now_ms >> 16 & 0xffff_ffff, now_ms & 0xffff);
    let start = format!("{high:08x}-{low:04x}-7{:03x}-{variant:04x}-{:04x}", random & 0xfff, random >> 48);
    let mut id = [0; 36];
    id[..28].copy_from_slice(start.as_bytes());
    let numbered = (0..rows).map(|row| {
        for (place, digit) in id[28..].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[row >> (4 * place) & 15];
        }
        id
    });
    Column::collect(TEXT, numbered)
}

/// Each batch's records are freed as soon as they are copied, so the copies reuse their memory.
fn payloads(design: &Design, batches: &mut [Batch], raw_ids: &Column, times: &Column) -> Vec<Piece> {
    let key = |filling| format!("\"{}\":", design.column(filling).unwrap_or_default());
    let (id_key, time_key) = (key(Filling::RawId), key(Filling::ExtractedAt));
    let (mut origins, mut payload) = (raw_ids.values().flatten().zip(times.values().flatten()), Vec::new());
    let mut payloads = Column::new(TEXT);
    let piece = |batch: &mut Batch| {
        payloads.clear();
        for (record, (id, time)) in per_row(&batch.annex.records.take(), batch.rows).zip(&mut origins) {
            let members =
                record.and_then(|record| record.trim_ascii().strip_suffix(b"}")).unwrap_or(b"{").trim_ascii_end();
            payload.clear();
            payload.extend_from_slice(members);
            payload.extend((members.len() > 1).then_some(b','));
            for piece in [id_key.as_bytes(), b"\"", id, b"\",", time_key.as_bytes()] {
                payload.extend_from_slice(piece);
            }
            serde_json::to_writer(&mut payload, &milliseconds(time)).expect("a Vec takes every write");
            payload.push(b'}');
            payloads.push(&payload);
        }
        Piece::Values(payloads.clone())
    };
    batches.iter_mut().map(piece).collect()
}

/// `changes` is as Airbyte writes it, and `rescued` is ours.
fn metas(batch: &Batch, stamp: Stamp) -> Column {
    let opening = format!(r#"{{"sync_id":{},"changes":["#, stamp.job);
    if batch.rescued.is_none() && batch.annex.alterations.is_none() {
        return Column::repeat(TEXT, format!("{opening}]}}").as_bytes(), batch.rows);
    }
    let rows = per_row(&batch.annex.alterations, batch.rows).zip(per_row(&batch.rescued, batch.rows));
    let metas = rows.enumerate().map(|(row, (alterations, rescued))| {
        let (mut changes, mut originals) = (alterations.unwrap_or_default().to_vec(), Vec::new());
        let mut scanner = Scanner::new(rescued.filter(|json| !json.is_empty()).unwrap_or(b"{}"));
        let listed = scanner.members(|field, scanner| {
            let value = scanner.value()?;
            let (change, reason) = change_of(batch, row, field, value);
            changes.extend((!changes.is_empty()).then_some(b','));
            let ending = format!(r#"","change":"{change}","reason":"DESTINATION_{reason}"}}"#);
            changes.extend([br#"{"field":""#, field, ending.as_bytes()].concat());
            originals
                .extend([if originals.is_empty() { &br#","rescued":{""#[..] } else { b",\"" }, field, b"\":"].concat());
            if serde_json::from_slice(value).is_ok_and(|value| is_readable(&value)) {
                originals.extend_from_slice(value);
            } else {
                write_quoted(value, &mut originals);
            }
            Ok(())
        });
        listed.expect("rescued values are JSON");
        originals.extend((!originals.is_empty()).then_some(b'}'));
        [opening.as_bytes(), &changes, b"]", &originals, b"}"].concat()
    });
    Column::collect(TEXT, metas)
}

/// One number that ClickHouse cannot hold makes its functions give up on all of the JSON around it.
fn is_readable(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_i64() || number.is_u64() || number.is_f64(),
        Value::Array(items) => items.iter().all(is_readable),
        Value::Object(members) => members.values().all(is_readable),
        _ => true,
    }
}

/// What became of a rescued value and why, in Airbyte's words.
fn change_of(batch: &Batch, row: usize, escaped_field: &[u8], value: &[u8]) -> (&'static str, &'static str) {
    const TOO_LARGE: &str = "FIELD_SIZE_LIMITATION";
    let mut field = Vec::new();
    unescape(escaped_field, &mut field);
    let index = batch.schema.fields.iter().position(|other| other.name.as_bytes() == field);
    let text = value.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(value);
    // A date that cannot be null is zero in its place.
    let has_day = || {
        index.and_then(|index| batch.columns[index].as_ref()).is_some_and(|column| match column.nulls().get(row) {
            Some(is_null) => *is_null == 0,
            None => column.data().as_chunks::<4>().0.get(row).is_some_and(|day| *day != [0; 4]),
        })
    };
    let is_of_its_kind = match index.map_or(Scalar::Unknown, |index| batch.schema.fields[index].data_type.scalar) {
        Scalar::Date32 if has_day() => return ("TRUNCATED", TOO_LARGE),
        Scalar::Int { .. } => Number::parse(text).is_some_and(|number| number.is_whole()),
        scalar if scalar.is_number() => Number::parse(text).is_some(),
        Scalar::Date32 => Moment::parse(text).is_some_and(|moment| !moment.has_time),
        scalar => scalar.is_time() && Moment::parse(text).is_some(),
    };
    ("NULLED", if is_of_its_kind { TOO_LARGE } else { "SERIALIZATION_ERROR" })
}

/// Says when a log's changes happened and which are deletes, in the fields that Airbyte's sources use for it.
fn describe_changes(batch: &mut Batch) {
    for (field, only_deletes) in [(CHANGED_AT, false), (DELETED_AT, true)] {
        let Some(index) = batch.schema.position(field).filter(|_| batch.changes != Changes::Unknown) else { continue };
        let data_type = batch.schema.fields[index].data_type;
        if batch.columns[index].is_some() || data_type.scalar != Scalar::String || data_type.array {
            continue;
        }
        let (mut column, mut last) = (Column::new(data_type), None);
        for row in (0..batch.rows).filter(|row| !only_deletes || batch.deleted.binary_search(row).is_ok()) {
            let time = batch.changes.of_row(row).map_or(0, |change| change.time_ms);
            last.take_if(|(earlier, _)| *earlier != time);
            let (_, text) = last.get_or_insert_with(|| {
                let since_1970 = std::time::Duration::from_millis(time.clamp(0, 253_402_300_799_999) as u64);
                (time, humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + since_1970).to_string())
            });
            column.pad(row);
            column.push(text.as_bytes());
        }
        column.pad(batch.rows);
        batch.columns[index] = Some(column);
    }
}
