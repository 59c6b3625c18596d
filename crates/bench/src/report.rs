//! The Markdown table.

use crate::run::Sample;

pub const HEADER: &str = "\
| Case | Tool | Rows | Wall, s | Rows/s | Ratio to peer | Tool CPU, s | ClickHouse CPU, s | Later merges, s | Source CPU, s | Tool peak, MB |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

/// A contender's samples, one from each round.
pub struct Series {
    pub name: String,
    pub rows: u64,
    pub samples: Vec<Sample>,
}

impl Series {
    /// A row of the table. The ratio is of rows per second: above 1 is faster than the peer.
    pub fn row(&self, case: &str, peer: Option<&Series>) -> String {
        let ratio = peer.map(|peer| format!("**{:.2}x**", self.rows_per_second() / peer.rows_per_second()));
        let peak_bytes = self.samples.iter().map(|sample| sample.tool.peak_bytes).max().unwrap_or(0);
        let has_source = self.samples.iter().all(|sample| sample.source_cpu.is_some());
        let source_cpu = has_source.then(|| self.median_seconds(|sample| sample.source_cpu.unwrap_or_default()));
        let cells = [
            case.to_owned(),
            self.name.clone(),
            with_commas(self.rows),
            format!("{:.3}", self.median_seconds(|sample| sample.tool.wall)),
            with_commas(self.rows_per_second() as u64),
            ratio.unwrap_or_default(),
            format!("{:.2}", self.median_seconds(|sample| sample.tool.cpu)),
            format!("{:.2}", self.median_seconds(|sample| sample.server_cpu)),
            format!("{:.2}", self.median_seconds(|sample| sample.server_cpu_after)),
            source_cpu.map(|seconds| format!("{seconds:.2}")).unwrap_or_default(),
            peak_bytes.div_ceil(1_000_000).to_string(),
        ];
        format!("| {} |", cells.join(" | "))
    }

    fn rows_per_second(&self) -> f64 {
        self.rows as f64 / self.median_seconds(|sample| sample.tool.wall)
    }

    fn median_seconds(&self, of: fn(&Sample) -> std::time::Duration) -> f64 {
        median(self.samples.iter().map(|sample| of(sample).as_secs_f64()).collect())
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_of_odd_and_even_counts() {
        assert_eq!(median(vec![9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(vec![9.0, 1.0, 2.0, 3.0]), 2.5);
    }

    #[test]
    fn thousands_are_grouped() {
        assert_eq!([999, 1000, 1_600_020].map(with_commas), ["999", "1,000", "1,600,020"]);
    }
}
