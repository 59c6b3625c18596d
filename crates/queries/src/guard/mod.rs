//! Judges SQL that a caller wrote, before it runs. ClickHouse's read-only mode is not enough: it still reads files,
//! calls other hosts and shows its own tables.
//!
//! We never parse the text. The server does, and we look at its syntax tree, where all that is not known to be harmless
//! is refused.

mod functions;
mod rules;
mod tables;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use self::rules::Mentions;
use self::tree::Form;
use crate::session::Session;
use crate::{Error, Result};

const LONGEST_TEXT: usize = 64 << 10;
const REMEMBERED_BYTES: usize = 4 << 20;

/// The texts that have passed, with the names in them that may be tables. Those are judged anew each time.
#[derive(Default)]
pub(crate) struct Verdicts(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    texts: HashMap<(Form, String), Arc<Mentions>>,
    bytes: usize,
}

impl Session<'_> {
    /// Lets a whole SELECT pass.
    pub(crate) fn admit_select(&mut self, field: &str, sql: &str, parameters: &[(String, String)]) -> Result<()> {
        self.admit(field, Form::Select, sql, parameters)
    }

    /// Gives the expression in brackets, which it cannot leave.
    pub(crate) fn admit_expression(&mut self, field: &str, sql: &str) -> Result<String> {
        self.admit(field, Form::Expression, sql, &[])?;
        Ok(tree::enclosed(sql))
    }

    fn admit(&mut self, field: &str, form: Form, sql: &str, parameters: &[(String, String)]) -> Result<()> {
        if sql.trim().is_empty() || sql.len() > LONGEST_TEXT {
            return Err(Error::invalid(field, format!("it takes SQL of up to {} KiB", LONGEST_TEXT >> 10)));
        }
        let mentions = self.mentions(field, form, sql, parameters)?;
        for entry in self.admit_mentions(field, &mentions, 0)? {
            self.hide_tombstones(&entry)?;
        }
        Ok(())
    }

    fn mentions(&self, field: &str, form: Form, sql: &str, parameters: &[(String, String)]) -> Result<Arc<Mentions>> {
        // Only a parameter of this type changes the tree; the others become literals.
        let has_names = sql.to_ascii_lowercase().contains("identifier");
        let key = (form, format!("{:?}{sql}", if has_names { parameters } else { &[] }));
        if let Some(mentions) = self.queries.verdicts.0.lock().texts.get(&key) {
            return Ok(Arc::clone(mentions));
        }
        let tree = tree::ask(self.runner(), field, form, sql, parameters)?;
        let mentions = Arc::new(rules::judge(self.runner(), field, form, &tree)?);
        let mut remembered = self.queries.verdicts.0.lock();
        if remembered.bytes > REMEMBERED_BYTES {
            *remembered = Remembered::default();
        }
        remembered.bytes += 2 * key.1.len() + 200;
        remembered.texts.insert(key, Arc::clone(&mentions));
        Ok(mentions)
    }
}
