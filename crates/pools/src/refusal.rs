//! An error that knows which field of a request is at fault.

use chferry_core::{Error, ErrorKind};

pub(crate) type Checked<T> = Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub field: Option<String>,
    pub error: Error,
}

impl Refusal {
    pub(crate) fn of(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self { field: Some(field.into()), error: Error::usage(why) }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { error: self.error.with_hint(hint), ..self }
    }

    /// Puts a wrong call down to `field`. Other failures are no field's fault.
    pub(crate) fn blaming(field: &str) -> impl Fn(Error) -> Self {
        move |error| Self { field: (error.kind() == ErrorKind::Usage).then(|| field.into()), error }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { field: None, error }
    }
}
