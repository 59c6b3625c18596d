//! What every part of one discovery or read shares.

use std::collections::{BTreeMap, HashMap};

use chferry_core::source::ReadPlan;
use chferry_core::{Context, Error, Report, Result, Role};
use parking_lot::Mutex;

use crate::FileOptions;
use crate::csv::Habit;
use crate::debezium::Past;

/// A folder of like files would repeat one warning thousands of times.
const WARNINGS_OF_A_KIND: usize = 3;
const SHOWN_CHARS: usize = 60;

pub struct Session<'a> {
    pub options: &'a FileOptions,
    pub context: &'a Context,
    /// Discovery only samples: it never looks further, and leaves warnings and open questions to the read.
    pub samples: bool,
    pub follows: bool,
    /// Fields whose values reach nothing, so that their spelling does not matter.
    pub excluded: Vec<String>,
    /// How the stream's files have spelled each column.
    pub habits: Mutex<BTreeMap<String, Habit>>,
    /// The stream's key; empty in a discovery.
    pub key: Vec<String>,
    /// What the change events so far mean for later ones.
    pub past: Mutex<Past>,
    /// Ways in which the table may differ from the files, until the output has been told.
    pub attention: Mutex<Vec<String>>,
    warned: Mutex<HashMap<&'static str, Vec<String>>>,
}

impl<'a> Session<'a> {
    /// Without a plan, it is a discovery.
    pub fn new(options: &'a FileOptions, context: &'a Context, plan: Option<&ReadPlan>) -> Self {
        let fields = plan.iter().flat_map(|plan| &plan.streams).flat_map(|stream| stream.shape.fields());
        Self {
            options,
            context,
            samples: plan.is_none(),
            follows: plan.is_some_and(|plan| plan.follow),
            excluded: fields.filter(|field| field.role == Role::Excluded).map(|field| field.name).collect(),
            habits: Mutex::default(),
            key: plan.iter().flat_map(|plan| &plan.streams).flat_map(|plan| plan.stream.key.clone()).collect(),
            past: Mutex::default(),
            attention: Mutex::default(),
            warned: Mutex::default(),
        }
    }

    /// Says each thing once, and only the first few of a kind.
    pub fn warn(&self, kind: &'static str, message: String) {
        let mut warned = self.warned.lock();
        let said = warned.entry(kind).or_default();
        if self.samples || said.len() > WARNINGS_OF_A_KIND || said.contains(&message) {
            return;
        }
        if said.len() < WARNINGS_OF_A_KIND {
            self.context.report(Report::Warning(&message));
        } else {
            self.context.report(Report::Warning(&format!("there are more {kind}; they are not listed")));
        }
        said.push(message);
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.context.stop.is_requested() { Err(Error::interrupted()) } else { Ok(()) }
    }
}

/// A piece of input, short and safe enough for a message.
pub fn shown(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * SHOWN_CHARS + 1)]);
    let mut chars = text.trim().chars().map(|char| if char.is_control() { ' ' } else { char });
    let start: String = chars.by_ref().take(SHOWN_CHARS).collect();
    format!("`{start}{}`", if chars.next().is_some() { "..." } else { "" })
}
