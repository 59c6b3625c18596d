//! Finds the paths that a pattern matches. The `glob` crate's own walk skips names that are not UTF-8 or panics at
//! them, and follows links in circles.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use chferry_core::{Explain, Result};
use glob::{MatchOptions, PatternError};

use crate::progress::{Identity, Stat};
use crate::target::cannot_read;

pub const WILDCARDS: [char; 3] = ['*', '?', '['];

pub struct Pattern(Vec<Part>);

enum Part {
    Literal(String),
    Name(glob::Pattern),
    /// `**`: any number of folders.
    Folders,
}

#[derive(Default)]
struct Walk {
    /// Each folder that a `**` has entered, with the number of parts that were left.
    seen: HashSet<(Identity, usize)>,
    found: Vec<PathBuf>,
}

impl Pattern {
    pub fn new(relative: &Path) -> Result<Self, PatternError> {
        let part = |text: &str| match text {
            "**" => Ok(Part::Folders),
            _ if text.contains(WILDCARDS) => glob::Pattern::new(text).map(Part::Name),
            _ => Ok(Part::Literal(text.to_owned())),
        };
        relative.iter().map(|text| part(&text.to_string_lossy())).collect::<Result<_, _>>().map(Self)
    }

    pub fn paths_under(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut walk = Walk::default();
        walk.visit(root, &self.0).map(|()| walk.found)
    }
}

impl Walk {
    fn visit(&mut self, path: &Path, parts: &[Part]) -> Result<()> {
        let Some((part, rest)) = parts.split_first() else {
            self.found.extend(path.symlink_metadata().is_ok().then(|| path.to_owned()));
            return Ok(());
        };
        match part {
            Part::Literal(name) => self.visit(&path.join(name), rest),
            Part::Name(pattern) => {
                let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
                let matches = children(path, |name| pattern.matches_with(name, options))?;
                matches.iter().try_for_each(|child| self.visit(child, rest))
            }
            Part::Folders => {
                let folder = path.metadata().ok().filter(fs::Metadata::is_dir);
                if !folder.is_some_and(|folder| self.seen.insert((Stat::of(&folder).identity, rest.len()))) {
                    return Ok(());
                }
                self.visit(path, rest)?;
                children(path, |name| !name.starts_with('.'))?.iter().try_for_each(|child| self.visit(child, parts))
            }
        }
    }
}

/// In order, so that a folder which links reach by two ways has the same path in every run.
fn children(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).explain(|| cannot_read(folder))?,
    };
    let wanted = entries.iter().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut paths = Vec::from_iter(wanted.map(fs::DirEntry::path));
    paths.sort();
    Ok(paths)
}
