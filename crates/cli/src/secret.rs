//! Secrets that are kept out of the command line.

use std::env;

use chferry_core::{Error, Result};

/// The variable `name`, or the content of the file that `name_FILE` names.
pub fn from_environment(name: &str) -> Result<Option<String>> {
    let file_name = format!("{name}_FILE");
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    match (variable(name), variable(&file_name)) {
        (None, None) => Ok(None),
        (Some(secret), None) => secret
            .into_string()
            .map(Some)
            .map_err(|_| Error::usage(format!("{name} is not valid UTF-8")).with_hint("set it again")),
        // The path is not shown: it may be the secret, set in the wrong variable.
        (None, Some(path)) => match std::fs::read_to_string(path) {
            Ok(content) => Ok(Some(content.trim_end_matches(['\r', '\n']).to_owned())),
            Err(error) => Err(Error::usage(format!("cannot read the file that {file_name} names"))
                .with_cause(error)
                .with_hint("set it to the path of a file that holds nothing else")),
        },
        (Some(_), Some(_)) => {
            Err(Error::usage(format!("both {name} and {file_name} are set")).with_hint("unset one of them"))
        }
    }
}
