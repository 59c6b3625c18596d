//! Binary COPY, with the decoders of every type. A value gives the cell that its text gives, in a column of any type.

use fastrand::Rng;

use chferry_core::{Batch, DataType, Field, Scalar};
use chferry_source_postgres::fuzzing::copy;

use super::{Table, any_options, counted, values};
use crate::{piece, pieces, table};

const PREAMBLE: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// After the options comes the whole stream, or else the cells of its rows.
pub fn run(input: &[u8]) {
    let Some((options, [mode, bytes @ ..])) = input.split_first_chunk() else { return };
    let table = Table::new(options);
    if is_whole_stream(*mode) {
        // The client naps between small reads, so the stream gets an end.
        let stream = [bytes, &message(b'c', b""), &message(b'Z', b"I")].concat();
        let batches = copy(stream, usize::from(*mode) + 1, &table.types(), &table.shape());
        return batches.iter().flatten().for_each(table::check);
    }
    let cells = pieces(bytes);
    let rows = Vec::from_iter(cells.chunks_exact(table.columns.len()));
    let cells = || rows.iter().flat_map(|row| table.columns.iter().zip(*row));
    let is_sent = cells().all(|(column, value)| value.is_none_or(|value| values::is_sent(*column, value)));
    let Some(binary) = read(&table, &rows) else { return assert!(!is_sent, "good values were refused") };
    assert_eq!(binary.rows.len() + binary.rejected.len(), rows.len());
    if is_sent {
        let texts = Vec::from_iter(cells().map(|(column, value)| value.map(|it| column.kind().text(it).unwrap())));
        let texts = Vec::from_iter(texts.iter().map(|text| text.as_deref().map(str::as_bytes)));
        let printed = super::log::insert(&table, texts.chunks(table.columns.len()), true).unwrap();
        // A column of decimals or nanoseconds learns other things from a binary value, and may widen further.
        let is_fine = |field: &Field| {
            matches!(field.data_type.scalar, Scalar::Decimal { .. } | Scalar::DateTime64 { scale: 7.. })
        };
        if binary.types == printed.types || !table.fields.iter().any(is_fine) {
            assert_eq!(binary, printed);
        }
    }
}

fn is_whole_stream(mode: u8) -> bool {
    mode.is_multiple_of(16)
}

#[derive(Debug, PartialEq)]
pub struct Read {
    types: Vec<DataType>,
    rows: Vec<table::Row>,
    rejected: Vec<Vec<u8>>,
}

pub fn outcome(batches: Vec<Batch>) -> Read {
    Read {
        types: batches.iter().flat_map(|batch| &batch.schema.fields).map(|field| field.data_type).collect(),
        rows: table::rows(&batches),
        rejected: batches.into_iter().flat_map(|batch| batch.rejects).map(|reject| reject.record).collect(),
    }
}

pub fn read(table: &Table, rows: &[&[Option<&[u8]>]]) -> Option<Read> {
    copy(stream(rows), usize::MAX, &table.types(), &table.shape()).map(outcome)
}

fn stream(rows: &[&[Option<&[u8]>]]) -> Vec<u8> {
    let (mut stream, mut preamble) = (message(b'H', b""), PREAMBLE);
    for row in rows {
        let cells = Vec::from_iter(row.iter().flat_map(|value| counted(*value)));
        stream.extend(message(b'd', &[std::mem::take(&mut preamble), &[0, row.len() as u8], &cells].concat()));
    }
    [stream, message(b'd', &[preamble, b"\xff\xff"].concat()), message(b'c', b""), message(b'Z', b"I")].concat()
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let (options, mode) = (any_options(random), random.u8(..));
    let columns = Table::new(&options).columns;
    let count = columns.len() * random.usize(1..4);
    let mut bytes = Vec::from_iter(columns.iter().cycle().take(count).flat_map(|it| piece(values::any(*it, random))));
    if is_whole_stream(mode) {
        bytes = stream(&Vec::from_iter(pieces(&bytes).chunks(columns.len())));
        bytes.truncate(bytes.len() - 11);
        bytes.extend(message(if random.bool() { b'N' } else { b'E' }, b"VERROR\0C57P01\0Mgone\0\0"));
    }
    [&options[..], &[mode], &bytes].concat()
}
