//! What a run says about its streams besides records and states: status, estimates and altered values.

use std::collections::{BTreeMap, BTreeSet};

use chferry_core::source::ReadPlan;
use chferry_core::{Context, Report};
use serde_json::Value;

use crate::journal::Journal;
use crate::messages::Targets;

#[derive(Default)]
pub struct Remarks {
    pub incomplete: BTreeSet<usize>,
    changed_values: BTreeMap<usize, u64>,
    estimates: BTreeMap<usize, u64>,
}

impl Remarks {
    pub fn note_changes(&mut self, stream: usize, values: u64) {
        *self.changed_values.entry(stream).or_default() += values;
    }

    pub fn note_trace(&mut self, trace: &Value, targets: &Targets, journal: &Journal) {
        match trace["type"].as_str() {
            Some("STREAM_STATUS") => {
                let status = &trace["stream_status"];
                let Some(stream) = targets.described(&status["stream_descriptor"]) else { return };
                if status["status"] == "INCOMPLETE" {
                    self.incomplete.insert(stream);
                } else if status["reasons"][0]["type"] == "RATE_LIMITED" {
                    journal.warn(&format!("stream `{}` is waiting for a rate limit", targets.get(stream).name));
                }
            }
            Some("ESTIMATE") => {
                let estimate = &trace["estimate"];
                let Some(mut rows) = estimate["row_estimate"].as_f64().map(|rows| rows as u64) else { return };
                if estimate["type"] != "SYNC" {
                    let Some(stream) = targets.described(estimate) else { return };
                    self.estimates.insert(stream, rows);
                    rows = self.estimates.values().fold(0, |sum, rows| sum.saturating_add(*rows));
                }
                journal.context.report(Report::ExpectedRows(rows));
            }
            _ => {}
        }
    }

    pub fn report_changes(&self, plan: &ReadPlan, context: &Context) {
        for (stream, count) in &self.changed_values {
            let (label, plural) = (plan.streams[*stream].stream.label(), if *count == 1 { "" } else { "s" });
            let text = format!("the connector itself nulled or cut {count} value{plural} of stream `{label}`");
            context.report(Report::Warning(&text));
        }
    }
}
