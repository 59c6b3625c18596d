//! What the user named, and the files that it stands for now.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use chferry_core::{Error, Explain, Report, Result};

use crate::names::{self, Kind};
use crate::pattern::{Pattern, WILDCARDS};
use crate::progress::{Identity, Stat};
use crate::session::Session;

/// A path, a folder or a pattern.
pub struct Target {
    path: PathBuf,
    /// Set if no file has the path as its name and it holds wildcards.
    pattern: Option<Pattern>,
    /// The path up to its first wildcard.
    root: PathBuf,
}

#[derive(Clone)]
pub struct Entry {
    pub path: PathBuf,
    /// Its path under the target, for messages and positions.
    pub name: String,
    pub stat: Stat,
    /// It lies outside the target, so only the rest of a file that was rotated away may be taken from it.
    pub is_outside: bool,
}

impl Target {
    pub fn new(source: &str) -> Result<Self> {
        let given = Path::new(source);
        let is_literal = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
        let is_pattern = source.contains(WILDCARDS) && !given.exists();
        let literal = given.components().take_while(|part| !is_pattern || is_literal(part)).count();
        let root = absolute(&given.components().take(literal).collect::<PathBuf>())?;
        if !is_pattern {
            return Ok(Self { path: root.clone(), pattern: None, root });
        }
        let rest: PathBuf = given.components().skip(literal).collect();
        let pattern = Pattern::new(&rest).map_err(|error| {
            Error::usage(format!("{source} is neither a file nor a valid pattern")).with_cause(error.msg)
        })?;
        Ok(Self { path: root.join(rest), pattern: Some(pattern), root })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stream_name(&self) -> String {
        let name = self.root.file_name().map_or("files".into(), |name| name.to_string_lossy());
        if self.is_one_file() { names::stem(&name).to_owned() } else { name.into_owned() }
    }

    pub fn is_one_file(&self) -> bool {
        self.pattern.is_none() && !self.path.is_dir()
    }

    pub fn check_exists(&self) -> Result<()> {
        match fs::metadata(&self.path) {
            _ if self.pattern.is_some() => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::new(format!("{} does not exist", self.path.display()))
                    .with_hint("give a file, a folder, a pattern such as 'logs/*.jsonl', or - for standard input"))
            }
            found => found.map(drop).explain(|| cannot_read(&self.path)),
        }
    }

    /// The files to read, in the order of their names.
    pub fn list(&self, session: &Session<'_>) -> Result<Vec<Entry>> {
        let mut listing = Listing { target: self, session, seen: HashSet::new(), named: Vec::new(), found: Vec::new() };
        match &self.pattern {
            None => listing.add(self.path.clone(), true)?,
            Some(pattern) => {
                pattern.paths_under(&self.root)?.into_iter().try_for_each(|path| listing.add(path, true))?
            }
        }
        let mut entries = listing.choose();
        entries.sort_by_cached_key(|entry| (names::natural_key(&entry.name), entry.name.clone()));
        // A link and its file are one file.
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.stat.identity));
        Ok(entries)
    }

    /// The files that rotation may have made of a target that is one file. Failing to list them only means that
    /// none is known.
    pub fn rotated(&self) -> Vec<Entry> {
        let stem = self.stream_name();
        let siblings = self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        siblings
            .filter(|sibling| sibling.file_name().to_string_lossy().starts_with(&stem) && sibling.path() != self.path)
            .filter_map(|sibling| Some(self.entry(sibling.path(), &sibling.metadata().ok().filter(Metadata::is_file)?)))
            .map(|entry| Entry { is_outside: true, ..entry })
            .collect()
    }

    fn entry(&self, path: PathBuf, metadata: &Metadata) -> Entry {
        Entry { name: self.name_of(&path), path, stat: Stat::of(metadata), is_outside: false }
    }

    fn name_of(&self, path: &Path) -> String {
        let under_root = path.strip_prefix(&self.root).ok().filter(|rest| !rest.as_os_str().is_empty());
        let name = under_root.map(Path::as_os_str).or(path.file_name()).unwrap_or_default();
        // Bytes that are not UTF-8 are spelled out, so that two files never share a name, and with it a position.
        let chunks = name.as_encoded_bytes().utf8_chunks();
        chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
    }
}

struct Listing<'a> {
    target: &'a Target,
    session: &'a Session<'a>,
    /// Folders already walked, since links can form a loop.
    seen: HashSet<Identity>,
    /// Files that the user named or a pattern matched.
    named: Vec<Entry>,
    /// Files that merely lie in a folder.
    found: Vec<(Entry, Kind)>,
}

impl Listing<'_> {
    fn add(&mut self, path: PathBuf, is_named: bool) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !is_named && (name.starts_with('.') || names::is_by_product(&name)) {
            let message = format!("skipped {}, which is hidden or temporary", self.target.name_of(&path));
            match names::kind_of(&name) {
                Kind::Data(_) => self.session.warn("skipped files", message),
                _ if self.session.samples => self.session.context.report(Report::Detail(&message)),
                _ => {}
            }
            return Ok(());
        }
        let metadata = match fs::metadata(&path) {
            // It was removed while we listed.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(()),
            metadata => metadata.explain(|| cannot_read(&path))?,
        };
        if metadata.is_dir() {
            if self.seen.insert(Stat::of(&metadata).identity) {
                for child in fs::read_dir(&path).explain(|| cannot_read(&path))? {
                    self.add(child.explain(|| cannot_read(&path))?.path(), false)?;
                }
            }
        } else if is_named && metadata.is_file() {
            self.named.push(self.target.entry(path, &metadata));
        } else {
            let kind = if metadata.is_file() { names::kind_of(&name) } else { Kind::Other };
            self.found.push((self.target.entry(path, &metadata), kind));
        }
        Ok(())
    }

    /// Text of unclear kind is data if the user gave a format, or if nothing beside it is plainly data.
    fn choose(mut self) -> Vec<Entry> {
        let takes_unclear =
            self.session.options.format.is_some() || !self.found.iter().any(|(_, kind)| matches!(kind, Kind::Data(_)));
        for (entry, kind) in self.found {
            if matches!(kind, Kind::Data(_)) || (kind == Kind::Unclear && takes_unclear) {
                self.named.push(entry);
            } else {
                let message = format!("skipped {}, which is not named as data; a pattern can include it", entry.name);
                self.session.warn("skipped files", message);
            }
        }
        self.named
    }
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// One spelling for one place. Links are kept where possible: `latest.csv` is one source wherever it points.
fn absolute(path: &Path) -> Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path))?.components() {
        if part == Component::ParentDir {
            plain = plain.canonicalize().unwrap_or(plain);
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    Ok(plain)
}
