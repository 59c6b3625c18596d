//! Commands that a user can paste into a shell. They never hold a password.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use chferry_clickhouse::Address;

use crate::args::GlobalArgs;
use crate::destination::Target;

const UNSAFE_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Writes `chferry query` commands that reach the same destination as this run.
pub struct Queries {
    program: String,
    flags: String,
    /// The password was in `--to`, so the user has to give it again.
    pub lack_password: bool,
}

impl Queries {
    pub fn new(global: &GlobalArgs, target: &Target, data_dir: &Path) -> Self {
        let (flags, lack_password) = match target {
            Target::Embedded if global.data_dir.is_none() => (String::new(), false),
            Target::Embedded => (format!(" --data-dir {}", quote(&data_dir.to_string_lossy())), false),
            Target::Server { password_is_in_url: true, .. } if global.to_is_in_environment() => (String::new(), false),
            Target::Server { address, password_is_in_url } => {
                (format!(" --to {}", quote(&url_without_password(address))), *password_is_in_url)
            }
        };
        let files = global.link.files().map(|(flag, path)| format!(" {flag} {}", quote(&path.to_string_lossy())));
        Self { program: program(), flags: flags + &String::from_iter(files), lack_password }
    }

    pub fn command(&self, sql: &str) -> String {
        format!("{} query {}{}", self.program, quote(sql), self.flags)
    }
}

/// As it was called, since it may not be on the PATH.
fn program() -> String {
    std::env::args_os().next().map_or("chferry".into(), |program| quote(&program.to_string_lossy()))
}

fn url_without_password(address: &Address) -> String {
    match address.user.as_str() {
        "default" => address.to_string(),
        user => address.to_string().replacen("://", &format!("://{}@", utf8_percent_encode(user, UNSAFE_IN_URL)), 1),
    }
}

pub fn quote(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_./:@%+,".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_back() {
        for word in ["plain", "", "SELECT * FROM `it's $HOME`", "a\\b \"c\" ~ !"] {
            let script = format!("printf %s {}", quote(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), word);
        }
    }

    #[test]
    fn a_url_keeps_its_user_and_loses_its_password() {
        let address = Address::parse("https://a%40b:hunter2@db.example/raw").unwrap();
        assert_eq!(url_without_password(&address), "https://a%40b@db.example:8443");
    }
}
