//! Aligned columns, with no borders.

use console::{Alignment, measure_text_width, pad_str};

use super::text;

/// Indented lines, each ending in a line break. The columns from `numbers_from` on are aligned to the right.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, numbers_from: usize) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| text::line(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let render = |row: &[String; N]| {
        let cells = (0..N).map(|column| {
            let alignment = if column < numbers_from { Alignment::Left } else { Alignment::Right };
            pad_str(&row[column], widths[column], alignment, None)
        });
        format!("  {}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(render).collect()
}

/// A table with a row for each stream, up to `limit` of them.
pub fn stream_table<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    numbers_from: usize,
    limit: usize,
) -> String {
    let left_out = rows.len().saturating_sub(limit) as u64;
    let mut shown = table(std::iter::once(header.map(String::from)).chain(rows.take(limit)), numbers_from);
    if left_out > 0 {
        shown += &format!("  and {}; --verbose or --json lists all\n", text::counted(left_out, "more stream"));
    }
    shown
}
