//! The exit statuses, which are a contract with schedulers and scripts.

use chferry_core::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// Safe to run again.
    Failed = 1,
    WrongCall = 2,
    /// Finished, with something that the user should look at.
    Look = 3,
}

impl Exit {
    pub fn finished(needs_attention: bool) -> Self {
        if needs_attention { Self::Look } else { Self::Done }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Failed => Self::Failed,
            ErrorKind::Usage => Self::WrongCall,
        }
    }
}
