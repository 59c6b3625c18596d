//! Files cut into chunks: whatever their size, they give the same rows and rejects.

use fastrand::Rng;

use chferry_core::{DataType, Field, Reject, Scalar, Shape, ShapeRules};
use chferry_source_files::{DateOrder, Decimal, Escapes, FileOptions, Format, fuzzing};

use crate::{bit, json, pick, scratch, table};

const TEXT: DataType = DataType::nullable(Scalar::String);
const WHOLE: usize = 16 << 10;

pub fn run_csv(input: &[u8]) {
    let [syntax, spelling, size, text @ ..] = input else { return };
    let (choice, size) = (|flags: &u8, place: u8| usize::from(flags >> place & 3), usize::from(*size) + 1);
    let options = FileOptions {
        delimiter: [None, Some(','), Some(';'), Some('\t')][choice(syntax, 0)],
        escapes: [None, Some(Escapes::Quotes), Some(Escapes::Backslash), Some(Escapes::None)][choice(syntax, 2)],
        no_header: choice(syntax, 4) == 1,
        header_row: [None, None, Some(1), Some(2)][choice(syntax, 4)],
        date_order: [None, Some(DateOrder::Dmy), Some(DateOrder::Mdy), Some(DateOrder::Dmy)][choice(spelling, 0)],
        decimal: [None, Some(Decimal::Point), Some(Decimal::Comma), Some(Decimal::Point)][choice(spelling, 2)],
        encoding: match spelling >> 4 {
            15 => None,
            14 => Some("shift_jis".into()),
            _ => Some("utf-8".into()),
        },
        ..FileOptions::default()
    };
    if choice(syntax, 6) == 3 {
        return write_and_read(&String::from_utf8_lossy(text), options.delimiter.unwrap_or('|'), size);
    }
    let file = File::new(if bit(*syntax, 6) { "a.tsv" } else { "a.csv" }, text, options);
    let Some(inferred) = file.infer() else { return };
    // What the options leave open is settled by the first chunks that can tell, so a cell's reading may differ.
    let FileOptions { escapes, date_order, decimal, .. } = file.options;
    let has_settled_escapes = escapes.is_some() || !text.contains(&b'\\');
    let is_typed = has_settled_escapes && date_order.is_some() && decimal.is_some();
    let as_text = |field: Field| if is_typed { field } else { Field::new(field.name, TEXT) };
    let fields = Vec::from_iter(inferred.into_iter().map(as_text));
    let [whole, cut] = [WHOLE, size].map(|size| file.read(&fields, size).expect("it was read before"));
    assert_eq!((whole.0.len(), &whole.1), (cut.0.len(), &cut.1));
    if has_settled_escapes {
        assert_eq!(whole.0, cut.0);
    }
}

/// Cells that are written as RFC 4180 says come back as they were. A line of `text` is two cells, parted by `|`.
fn write_and_read(text: &str, delimiter: char, size: usize) {
    let (mut written, mut expected) = (format!("id{delimiter}a{delimiter}b\r\n"), Vec::new());
    for (id, line) in text.replace(|it: char| it.is_control() && !it.is_whitespace(), "").split('\n').enumerate() {
        let (id, line) = (id.to_string(), line.replace('~', "\n"));
        let (a, b) = line.split_once('|').unwrap_or((&line, ""));
        let cells = [("id", &id[..]), ("a", a), ("b", b)];
        let quoted = cells.map(|(_, cell)| match cell.is_empty() || cell.contains([delimiter, '"', '\n', '\r']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.to_owned(),
        });
        written += &(quoted.join(&delimiter.to_string()) + "\r\n");
        expected.push(Vec::from(cells.map(|(name, cell)| (name.to_owned(), vec![Some(Vec::from(cell))]))));
    }
    let (delimiter, escapes) = (Some(delimiter), Some(Escapes::Quotes));
    let options = FileOptions { delimiter, escapes, header_row: Some(1), ..FileOptions::default() };
    let fields = ["id", "a", "b"].map(|name| Field::new(name, TEXT));
    assert_eq!(File::new("a.csv", written.as_bytes(), options).read(&fields, size), Some((expected, Vec::new())));
}

/// Lines, an array, or values one after another.
pub fn run_json(input: &[u8]) {
    let [format, size, text @ ..] = input else { return };
    let format = [None, Some(Format::Json), Some(Format::Jsonl)][usize::from(format % 3)];
    let file = File::new("a.json", text, FileOptions { format, ..FileOptions::default() });
    let fields = file.infer().unwrap_or_default();
    let [whole, cut] = [WHOLE, usize::from(*size) + 1].map(|size| file.read(&fields, size));
    assert_eq!(whole, cut);
}

struct File {
    path: std::path::PathBuf,
    options: FileOptions,
}

impl File {
    fn new(name: &str, text: &[u8], options: FileOptions) -> Self {
        let path = scratch().join(name);
        // On some file systems, a file that is written over is flushed to disk.
        _ = std::fs::remove_file(&path);
        std::fs::write(&path, text).unwrap();
        Self { path, options }
    }

    fn infer(&self) -> Option<Vec<Field>> {
        let shape = Shape::inferring();
        fuzzing::read(&self.path, &self.options, &shape, WHOLE).ok()?.iter().for_each(table::check);
        let typed = |field: Field| if field.data_type.is_known() { field } else { Field::new(field.name, TEXT) };
        Some(shape.fields().into_iter().map(typed).collect())
    }

    /// Into a live table, whose types stay.
    fn read(&self, fields: &[Field], size: usize) -> Option<(Vec<table::Row>, Vec<Reject>)> {
        let shape = Shape::new(fields.to_vec(), ShapeRules { widens: false, ..ShapeRules::inferring() });
        let batches = fuzzing::read(&self.path, &self.options, &shape, size).ok()?;
        Some((table::rows(&batches), batches.into_iter().flat_map(|batch| batch.rejects).collect()))
    }
}

pub fn csv_seed(random: &mut Rng) -> Vec<u8> {
    const CELLS: &str = "|x|some longer run of plain text|\"a,b\"|\"a\"\"b\nc\"|\"\"| padded |\\N|a\\tb|C:\\Users|é|\
        1|-2.5|\"1,234.5\"|1.234,5|1e3|12%|(3)|true|2024-02-29|31/12/2024|1/2/24|01.02.2024 13:05|3/4/2024 1:05:06 PM|\
        2024-01-01T00:00:00Z|5 Mar 2024|\"[1, 2]\"|total|6\" pipe";
    let cells = Vec::from_iter(CELLS.split('|'));
    let (delimiter, newline) = (random.u8(1..4), pick(random, &["\n", "\n", "\r\n", "\r"]));
    let syntax = random.u8(..) & !3 | pick(random, &[0, delimiter]);
    let (options, delimiter) = ([syntax, random.u8(..), random.u8(..)], ["", ",", ";", "\t"][usize::from(delimiter)]);
    let usual = Vec::from_iter((0..random.usize(1..5)).map(|_| pick(random, &cells)));
    let mut text = pick(random, &["", "", "", "\u{feff}", "sep=;\n", "A title\n\n"]).to_owned();
    text += &["id", "a", "", "a"][..usual.len()].join(delimiter);
    for _ in 0..random.usize(..8) {
        let row = usual.iter().map(|cell| if random.u8(..4) == 0 { pick(random, &cells) } else { cell });
        text = text + newline + &Vec::from_iter(row).join(delimiter);
    }
    [&options[..], text.as_bytes(), pick(random, &[newline, ""]).as_bytes()].concat()
}

pub fn json_seed(random: &mut Rng) -> Vec<u8> {
    let (open, between, close) = pick(random, &[("", "\n", "\n"), ("[", ",\n", "]"), ("", " ", ""), ("", "\r\n", "")]);
    let objects = Vec::from_iter((0..random.usize(1..6)).map(|_| json::object(random, 2))).join(between);
    [&[random.u8(..), random.u8(..)], format!("{open}{objects}{close}").as_bytes()].concat()
}
