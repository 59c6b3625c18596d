//! Reads the command line, and answers a wrong one without repeating a secret.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser};

use chferry_core::Error;

use crate::args::Cli;
use crate::exit::Exit;
use crate::terminal::{Terminal, Verbosity, text};

const HIDDEN: &str = "<hidden>";

/// The error is how to end: help, the version or a complaint has been printed.
pub fn parse() -> Result<Cli, Exit> {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let refusal = match Cli::try_parse_from(&arguments) {
        Ok(cli) => return Ok(cli),
        Err(help) if !help.use_stderr() => {
            let _ = help.print();
            return Err(Exit::Done);
        }
        // With one of our variables set, clap takes a bare `chferry` for a call with options, and gives no help.
        Err(_) if arguments.len() == 1 => {
            Terminal::new(Verbosity::Normal, false).note(Cli::command().render_help().to_string().trim_end());
            return Err(Exit::WrongCall);
        }
        Err(refusal) => refusal,
    };
    // clap quotes the argument that it refuses, so the complaint comes from a copy of the call that is safe to show.
    let mut complaint =
        Cli::try_parse_from(presentable(&arguments)).err().unwrap_or_else(|| clap::Error::new(refusal.kind()));
    if is_second_file(&complaint) {
        let tip = "there is one source; name a folder, or put a pattern in quotes so that the shell leaves it alone";
        complaint.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    let _ = complaint.print();
    if arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json") {
        Terminal::new(Verbosity::Quiet, true).fail_in_json(&as_error(&complaint));
    }
    Err(Exit::WrongCall)
}

fn is_second_file(complaint: &clap::Error) -> bool {
    let argument = complaint.get(ContextKind::InvalidArg).filter(|_| complaint.kind() == ErrorKind::UnknownArgument);
    argument.is_some_and(|argument| Path::new(&argument.to_string()).exists())
}

fn presentable(arguments: &[OsString]) -> Vec<String> {
    let mut follows_to = false;
    let present = |argument: &OsString| {
        let argument = argument.to_string_lossy();
        let is_destination = std::mem::replace(&mut follows_to, argument == "--to") && !argument.starts_with("--");
        let may_be_url =
            |value: &str| value.split_once(':').is_some_and(|(_, rest)| rest.starts_with("//") || rest.contains('@'));
        match argument.split_once('=').filter(|(flag, _)| flag.starts_with("--") && !may_be_url(flag)) {
            Some((flag, value)) if flag == "--to" || may_be_url(value) => format!("{}={HIDDEN}", text::line(flag)),
            _ if is_destination || may_be_url(&argument) => HIDDEN.to_owned(),
            _ => text::line(&argument),
        }
    };
    arguments.iter().map(present).collect()
}

fn as_error(complaint: &clap::Error) -> Error {
    let rendered = complaint.to_string();
    let paragraph = rendered.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Error::usage(paragraph.split_whitespace().collect::<Vec<_>>().join(" ")).with_hint("see `chferry --help`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_never_repeats_a_url() {
        for call in [
            "chferry http://me:hunter2@host",
            "chferry sync a.csv http://me:hunter2@host",
            "chferry sync a.csv me:hunter2@host",
            "chferry sync a.csv --mode=http://me:hunter2@host",
            "chferry sync a.csv --tohttp://me:hunter2=@host",
            "chferry sync a.csv --to -hunter2 --rate x",
            "chferry status --stale-after https://host/?password=hunter2",
        ] {
            let arguments: Vec<OsString> = call.split(' ').map(OsString::from).collect();
            let complaint = Cli::try_parse_from(presentable(&arguments)).err().expect(call).to_string();
            assert!(!complaint.contains("hunter2"), "{complaint}");
        }
    }
}
