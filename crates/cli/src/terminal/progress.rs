//! The progress line. Reports only change numbers; one thread draws them, or, without a terminal, names long waits.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use chferry_core::Report;

use super::text;

const TICK: Duration = Duration::from_millis(120);
const LONG_WAIT: Duration = Duration::from_secs(2);
const STOPPING: &str = "stopping; a second signal ends it at once";

#[derive(Default)]
pub struct Progress {
    work: Mutex<Work>,
    /// Held while anything is written to standard error. Taken before `work`.
    line: Mutex<Option<Line>>,
}

#[derive(Clone, Default)]
struct Work {
    activity: Option<(String, Instant)>,
    is_stopping: bool,
    bytes: u64,
    total_bytes: Option<u64>,
    rows: u64,
    expected_rows: Option<u64>,
}

struct Line {
    bar: ProgressBar,
    /// Never drawn; it only estimates the rate of rows while the bar measures bytes.
    row_meter: ProgressBar,
}

impl Progress {
    pub fn show(self: Arc<Self>) {
        let can_draw = console::Term::stderr().is_term() && !console::is_dumb();
        let mut told = HashSet::new();
        // Without the thread there is no progress to see, and nothing else is lost.
        let _ = std::thread::Builder::new().name("progress".into()).spawn(move || {
            loop {
                std::thread::sleep(TICK);
                if can_draw { self.draw() } else { self.tell_long_wait(&mut told) }
            }
        });
    }

    pub fn record(&self, report: Report<'_>) {
        let mut work = self.work.lock();
        match report {
            Report::Activity(_) if work.is_stopping => {}
            Report::Activity("") => work.activity = None,
            Report::Activity(now) if work.activity.as_ref().is_none_or(|(before, _)| before != now) => {
                work.activity = Some((now.to_owned(), Instant::now()));
            }
            Report::Input { read, total } => (work.bytes, work.total_bytes) = (read, total),
            Report::ExpectedRows(rows) => work.expected_rows = Some(rows),
            Report::Rows(rows) => work.rows += rows,
            _ => {}
        }
    }

    pub fn announce_stop(&self) {
        self.record(Report::Activity(STOPPING));
        self.work.lock().is_stopping = true;
    }

    pub fn reset(&self) {
        let mut line = self.line.lock();
        *self.work.lock() = Work::default();
        *line = None;
    }

    pub fn print_above(&self, message: &str) {
        let print = || drop(io::stderr().write_all(format!("{message}\n").as_bytes()));
        match &*self.line.lock() {
            Some(line) => line.bar.suspend(print),
            None => print(),
        }
    }

    fn draw(&self) {
        let mut line = self.line.lock();
        let work = self.work.lock().clone();
        if work.activity.is_none() && work.bytes == 0 && work.rows == 0 {
            *line = None;
        } else {
            line.get_or_insert_with(|| Line::new(work.rows)).draw(&work);
        }
    }

    fn tell_long_wait(&self, told: &mut HashSet<String>) {
        let activity = self.work.lock().activity.clone();
        let Some((activity, _)) = activity.filter(|(_, since)| since.elapsed() >= LONG_WAIT) else { return };
        // A wait that differs only in a count is the same wait.
        if told.insert(activity.replace(|character: char| character.is_ascii_digit(), "")) {
            self.print_above(&text::line(&activity));
        }
    }
}

impl Work {
    /// How much is done of how much, while the end is known and not yet reached.
    fn fraction(&self) -> Option<(u64, u64)> {
        let of_bytes = self.total_bytes.map(|total| (self.bytes, total));
        of_bytes.or(self.expected_rows.map(|total| (self.rows, total))).filter(|(done, total)| done < total)
    }
}

impl Line {
    fn new(rows: u64) -> Self {
        let row_meter = ProgressBar::hidden();
        row_meter.set_position(rows);
        row_meter.reset_eta();
        Self { bar: ProgressBar::no_length(), row_meter }
    }

    fn draw(&self, work: &Work) {
        let fraction = work.fraction();
        let (done, total) = fraction.unwrap_or((work.bytes, 0));
        // What was done before the line appeared, or before it began to measure something else, has no known rate.
        let starts_anew = self.bar.length().is_none_or(|before| before == 0) || done < self.bar.position();
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        if starts_anew {
            self.bar.reset_eta();
        }
        self.row_meter.set_position(work.rows);

        let (row_rate, bar_rate) = (self.row_meter.per_sec() as u64, self.bar.per_sec() as u64);
        let is_measured = fraction.is_some() && bar_rate > 0;
        let parts = [
            work.activity.as_ref().map(|(activity, _)| text::line(activity)),
            is_measured.then(|| format!("{} left", text::age(self.bar.eta().as_secs_f64().ceil()))),
            (work.rows > 0).then(|| text::counted(work.rows, "row")),
            (row_rate > 0).then(|| format!("{} rows/s", text::number(row_rate))),
            (is_measured && work.total_bytes.is_some()).then(|| format!("{}/s", text::bytes(bar_rate))),
            (fraction.is_none() && work.bytes > 0).then(|| format!("{} read", text::bytes(work.bytes))),
        ];
        let template = match fraction {
            Some(_) => "{bar:14.cyan/dim} {percent:>2}% {wide_msg}",
            None => "{spinner:.cyan} {wide_msg}",
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("━╸─"));
        self.bar.set_message(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
