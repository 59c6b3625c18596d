//! An output that keeps all that it is given.

use chferry_core::source::{Checkpoint, Output, ReadPlan};
use chferry_core::{Batch, Column, Reject, Result, Scalar};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub enum Given {
    Batch(usize, Batch),
    Checkpoint(Vec<(usize, Option<Value>)>, Option<Value>),
    Restart(usize),
    Complete(usize, Option<Value>),
}

type Hook = Box<dyn Fn() -> Result<()> + Sync>;

#[derive(Default)]
pub struct Recorder {
    pub given: Mutex<Vec<Given>>,
    pub attention: Mutex<Vec<String>>,
    before_batch: Option<Hook>,
}

impl Output for Recorder {
    fn batch(&self, stream: usize, batch: Batch) -> Result<()> {
        self.before_batch.as_ref().map_or(Ok(()), |hook| hook())?;
        self.keep(Given::Batch(stream, batch))
    }

    fn checkpoint(&self, checkpoint: Checkpoint) -> Result<()> {
        self.keep(Given::Checkpoint(checkpoint.streams, checkpoint.shared_position))
    }

    fn truncate(&self, _stream: usize, _change: chferry_core::Change) -> Result<()> {
        panic!("connectors send no truncates")
    }

    fn ask_attention(&self, message: String) {
        self.attention.lock().push(message);
    }

    fn restart(&self, stream: usize) -> Result<()> {
        self.keep(Given::Restart(stream))
    }

    fn complete(&self, stream: usize, position: Option<Value>) -> Result<()> {
        self.keep(Given::Complete(stream, position))
    }
}

impl Recorder {
    pub fn before_batch(hook: impl Fn() -> Result<()> + Sync + 'static) -> Self {
        Self { before_batch: Some(Box::new(hook)), ..Self::default() }
    }

    fn keep(&self, given: Given) -> Result<()> {
        self.given.lock().push(given);
        Ok(())
    }

    /// Those since the stream's last restart.
    pub fn batches(&self, stream: usize) -> Vec<Batch> {
        let mut batches = Vec::new();
        for given in self.given.lock().iter() {
            match given {
                Given::Batch(of, batch) if *of == stream => batches.push(batch.clone()),
                Given::Restart(of) if *of == stream => batches.clear(),
                _ => {}
            }
        }
        batches
    }

    /// Each as an object without its nulls.
    pub fn rows(&self, stream: usize) -> Vec<Value> {
        self.batches(stream).iter().flat_map(rows).collect()
    }

    pub fn ids(&self, stream: usize) -> Vec<i64> {
        self.rows(stream).iter().map(|row| row["id"].as_i64().unwrap()).collect()
    }

    pub fn rejects(&self, stream: usize) -> Vec<Reject> {
        self.batches(stream).into_iter().flat_map(|batch| batch.rejects).collect()
    }

    pub fn checkpoints(&self) -> usize {
        self.given.lock().iter().filter(|given| matches!(given, Given::Checkpoint(..))).count()
    }

    pub fn completed(&self) -> Vec<usize> {
        let given = self.given.lock();
        given
            .iter()
            .filter_map(|given| if let Given::Complete(stream, _) = given { Some(*stream) } else { None })
            .collect()
    }

    /// Gives `plan` the positions that a destination would now hold.
    pub fn store_positions(&self, plan: &mut ReadPlan) {
        for given in self.given.lock().iter() {
            match given {
                Given::Checkpoint(streams, shared) => {
                    for (stream, position) in streams.iter().filter(|(_, position)| position.is_some()) {
                        plan.streams[*stream].position = position.clone();
                    }
                    plan.shared_position = shared.clone().or(plan.shared_position.take());
                }
                Given::Complete(stream, position) => plan.streams[*stream].position = position.clone(),
                Given::Restart(stream) => plan.streams[*stream].position = None,
                Given::Batch(..) => {}
            }
        }
    }
}

fn rows(batch: &Batch) -> Vec<Value> {
    let mut rows = vec![json!({}); batch.rows];
    let columns = batch.schema.fields.iter().map(|field| field.name.as_str()).zip(&batch.columns);
    for (name, column) in columns.chain([("__rescued", &batch.rescued)]) {
        for (row, cell) in rows.iter_mut().zip(column.iter().flat_map(cells)) {
            if !cell.is_null() && (name != "__rescued" || cell != "") {
                row[name] = cell;
            }
        }
    }
    batch.deleted.iter().for_each(|row| rows[*row]["__deleted"] = true.into());
    rows
}

fn cells(column: &Column) -> Vec<Value> {
    let value = |bytes: &[u8]| match column.data_type().scalar {
        Scalar::INT64 | Scalar::DateTime64 { .. } => json!(i64::from_le_bytes(bytes.try_into().unwrap())),
        Scalar::Date32 => json!(i32::from_le_bytes(bytes.try_into().unwrap())),
        Scalar::Float64 => {
            let number = f64::from_le_bytes(bytes.try_into().unwrap());
            if number.is_nan() { json!("nan") } else { json!(number) }
        }
        Scalar::Bool => json!(bytes == [1]),
        Scalar::String | Scalar::Json => json!(str::from_utf8(bytes).unwrap()),
        other => panic!("no test expects {other:?}"),
    };
    let values: Vec<_> = column.values().map(|bytes| bytes.map_or(Value::Null, value)).collect();
    if !column.data_type().array {
        return values;
    }
    let starts = [0].iter().chain(column.offsets());
    starts.zip(column.offsets()).map(|(start, end)| json!(values[*start as usize..*end as usize])).collect()
}
