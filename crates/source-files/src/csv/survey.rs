//! Settles what a cell leaves open by looking at the rest of its file, or else says which flag would.

use chferry_core::{Error, Result};

use super::cells::are_escapes;
use super::spelling::{COMMA, POINT, Reading, Speller, Topic};
use super::{Habits, Table};
use crate::chunk::{Chunk, Records};
use crate::chunker::{CHUNK_BYTES, Chunker};
use crate::session::{Session, shown};

pub enum Question {
    Backslashes,
    Spelling(Doubt),
}

pub struct Doubt {
    pub topic: Topic,
    pub column: usize,
    pub line: u64,
    pub value: Vec<u8>,
    /// The column has a type already, so stray text does not make it a column of text.
    pub is_typed: bool,
    pub is_time: bool,
}

/// Changes `habits` so that the question does not come up again.
pub fn settle(
    question: &Question,
    records: &Records<'_>,
    table: &Table,
    habits: &mut Habits,
    session: &Session<'_>,
) -> Result<()> {
    match question {
        Question::Backslashes => settle_backslashes(records, habits, session),
        Question::Spelling(doubt) => {
            let mut survey = Survey { doubt, table, tallies: vec![Tally::default(); habits.columns.len()] };
            look_through(records, session, |records| {
                survey.count(records, habits);
                survey.is_text() || survey.verdict(doubt.column).is_some()
            })?;
            survey.conclude(records, habits, session)
        }
    }
}

fn settle_backslashes(records: &Records<'_>, habits: &mut Habits, session: &Session<'_>) -> Result<()> {
    let mut verdict = None;
    look_through(records, session, |records| {
        verdict = are_escapes(records.text);
        verdict.is_some()
    })?;
    if verdict.is_none() {
        let position = records.position_at(memchr::memchr(b'\\', records.text).unwrap_or(0));
        let message = format!(
            "{position}: backslashes were kept as they are written; if \\t, \\n and \\\\ are escapes here, \
             give --escapes backslash"
        );
        session.warn("files with backslashes", message);
    }
    (habits.style.unescapes, habits.doubts_backslashes) = (verdict == Some(true), false);
    Ok(())
}

/// Shows `visit` the file from its start, and the records at hand, until it returns true.
fn look_through(
    records: &Records<'_>,
    session: &Session<'_>,
    mut visit: impl FnMut(&Records<'_>) -> bool,
) -> Result<()> {
    if let Some(document) = records.chunk.document.as_ref().filter(|_| !session.samples)
        && let Some(mut chunker) = Chunker::reopen(document, session)?
    {
        let mut chunk = Chunk::default();
        let mut size = (records.text.len() + document.preamble()).min(CHUNK_BYTES);
        while !chunker.is_done() {
            session.check_stop()?;
            chunker.next(&mut chunk, size, session)?;
            if chunk.records().is_some_and(|records| visit(&records)) {
                return Ok(());
            }
            size = (2 * size).min(CHUNK_BYTES);
        }
    }
    visit(records);
    Ok(())
}

/// What one column's cells say about the topic.
#[derive(Clone, Default)]
struct Tally {
    /// The values that can be read in only one way, for each way.
    votes: [u64; 2],
    values: u64,
    others: u64,
    /// The line and text of the first value that can be read in both.
    ambiguous: Option<(u64, Vec<u8>)>,
}

impl Tally {
    fn own_way(&self) -> Option<usize> {
        only_way(self.votes)
    }

    fn is_mostly_text(&self) -> bool {
        self.others > self.values
    }
}

fn only_way(votes: [u64; 2]) -> Option<usize> {
    ((votes[0] > 0) != (votes[1] > 0)).then(|| usize::from(votes[1] > 0))
}

struct Survey<'a> {
    doubt: &'a Doubt,
    table: &'a Table,
    tallies: Vec<Tally>,
}

impl Survey<'_> {
    fn count(&mut self, records: &Records<'_>, habits: &Habits) {
        let (mut speller, mut scratch) = (Speller::default(), Vec::new());
        let (header, presumes_point) = (&self.table.header, self.presumes_point());
        for row in records.chunk.cells.rows(records.text) {
            if !header.widths.contains(&row.ends.len()) || header.text.as_deref() == Some(row.text) {
                continue;
            }
            for ((_, cell), tally) in row.cells().zip(&mut self.tallies) {
                let text = habits.style.value(cell, &mut scratch).unwrap_or_default().trim_ascii();
                if text.is_empty() {
                    continue;
                }
                // Where points are the custom, `1.200.300` is likelier a version than proof of a decimal comma.
                let is_dotted = |reading: &Reading| *reading == Reading::OnlyIn(COMMA) && !text.contains(&b',');
                match speller.read(text, self.doubt.topic).filter(|reading| !(presumes_point && is_dotted(reading))) {
                    None => {
                        tally.others += 1;
                        continue;
                    }
                    Some(Reading::OnlyIn(way)) => tally.votes[way] += 1,
                    Some(Reading::Ambiguous) if tally.ambiguous.is_none() => {
                        tally.ambiguous = Some((records.line_at(row.start), text.to_vec()));
                    }
                    Some(_) => {}
                }
                tally.values += 1;
            }
        }
    }

    fn presumes_point(&self) -> bool {
        self.doubt.topic == Topic::Decimal && self.table.presumes_point()
    }

    fn is_text(&self) -> bool {
        !self.doubt.is_typed && self.tallies[self.doubt.column].is_mostly_text()
    }

    /// A column speaks for itself; one that cannot follows the others, if they agree.
    fn verdict(&self, column: usize) -> Option<usize> {
        let voters = self.tallies.iter().filter(|tally| !tally.is_mostly_text());
        let votes = voters.fold([0; 2], |sum, tally| [sum[0] + tally.votes[0], sum[1] + tally.votes[1]]);
        let own = &self.tallies[column];
        match own.votes {
            // Beside decimal points, `1,2` is a list.
            _ if self.presumes_point() && votes[POINT] > 0 => Some(POINT),
            [0, 0] => only_way(votes),
            _ => own.own_way(),
        }
    }

    fn conclude(&self, records: &Records<'_>, habits: &mut Habits, session: &Session<'_>) -> Result<()> {
        let Doubt { topic, column: asked, .. } = *self.doubt;
        let columns = &self.table.header.columns;
        let mut remembered = session.habits.lock();
        for (column, tally) in self.tallies.iter().enumerate() {
            let Some(way) = self.verdict(column).filter(|_| habits.columns[column].way(topic).is_none()) else {
                continue;
            };
            let is_read = |(line, value): &&(u64, Vec<u8>)| *line < records.chunk.first_line && value.contains(&b'.');
            if self.presumes_point()
                && way == COMMA
                && !tally.is_mostly_text()
                && let Some((line, value)) = tally.ambiguous.as_ref().filter(is_read)
            {
                return Err(self.ambiguity(records, column, *line, value));
            }
            habits.columns[column].set(topic, way);
            if tally.votes != [0, 0] || tally.ambiguous.is_some() {
                remembered.entry(columns[column].name.clone()).or_default().set(topic, way);
            }
        }
        let (habit, tally, name) = (&mut habits.columns[asked], &self.tallies[asked], &columns[asked].name);
        let is_mixed = tally.votes != [0, 0];
        if habit.way(topic).is_some() {
            return Ok(());
        }
        if let Some(way) =
            remembered.get(name).and_then(|habit| habit.way(topic)).filter(|_| !is_mixed && !self.is_text())
        {
            habit.set(topic, way);
            let (position, value) = (records.document.position(self.doubt.line), shown(&self.doubt.value));
            let flag = flags(topic)[way];
            let message =
                format!("{position}: read {value} in `{name}` as earlier files write it; {flag} confirms that");
            session.warn("files that follow the spelling of earlier ones", message);
        } else if (tally.others > 0 && !self.doubt.is_time) || (is_mixed && !self.doubt.is_typed) {
            habit.is_text = true;
        } else if session.samples {
            habit.set(topic, 0);
        } else {
            return Err(self.ambiguity(records, asked, self.doubt.line, &self.doubt.value));
        }
        Ok(())
    }

    fn ambiguity(&self, records: &Records<'_>, column: usize, line: u64, value: &[u8]) -> Error {
        let topic = self.doubt.topic;
        let (position, name) = (records.document.position(line), &self.table.header.columns[column].name);
        let mut speller = Speller::default();
        let problem = match (speller.read(value.trim_ascii(), topic), topic) {
            (Some(Reading::Ambiguous), _) => {
                format!("could mean {} or {}", shown(speller.meaning(0)), shown(speller.meaning(1)))
            }
            (_, Topic::DateOrder) => "stands among dates with day and month the other way round".into(),
            (_, Topic::Decimal) => "stands among numbers with another decimal mark".into(),
        };
        let [first, second] = flags(topic);
        Error::usage(format!("{position}: {} in `{name}` {problem}", shown(value)))
            .with_hint(format!("give {first} or {second}; or keep it as text with --type '{name}=String'"))
    }
}

fn flags(topic: Topic) -> [&'static str; 2] {
    match topic {
        Topic::DateOrder => ["--date-order dmy", "--date-order mdy"],
        Topic::Decimal => ["--decimal point", "--decimal comma"],
    }
}
