//! Finds the chDB library, and downloads it the first time.

use std::env::{self, consts};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use flate2::bufread::GzDecoder;
use sha2::{Digest, Sha512};

use crate::error::{Error, IoContext};
use crate::locks::Lock;
use crate::{cache_dir, hex};

pub(crate) const PACKAGE: &str = "@chdb/lib-linux-x64-gnu@26.7.3-stable.1";
const CACHED_NAME: &str = "libchdb-26.7.3-stable.1.so";
const ARCHIVE_SHA512: &str = "\
    5cff7b98caa7739b59a4a432c11f0dedc2d3b073624e61ebdf4a42e66ce8de35\
    a6ba48ca9f62016bad1cd81fe059435cb858ce3235a8a2b408082a81563e70a7";
const ARCHIVE_BYTES: u64 = 177_817_999;
const LIBRARY_IN_ARCHIVE: &str = "package/libchdb.so";

const READ_BYTES: usize = 1 << 20;
const REPORT_EVERY: Duration = Duration::from_millis(100);

/// How far the first download has come. Each phase counts the bytes of the archive from zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FetchProgress {
    pub phase: FetchPhase,
    pub done: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchPhase {
    Download,
    Verify,
    Unpack,
}

/// The absolute path of the library. `progress` is called only if it has to be downloaded.
pub(crate) fn library(progress: &dyn Fn(FetchProgress)) -> Result<PathBuf, Error> {
    if let Some(path) = env::var_os("CHFERRY_LIBCHDB").filter(|path| !path.is_empty()).map(PathBuf::from) {
        return path::absolute(&path).ok().filter(|path| path.is_file()).ok_or(Error::LibraryMissing { path });
    }
    if !cfg!(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")) {
        return Err(Error::UnsupportedPlatform { os: consts::OS, arch: consts::ARCH });
    }
    // As in the release's archive.
    let shipped = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.parent()?.join("lib/chferry").join(CACHED_NAME)));
    if let Some(shipped) = shipped.filter(|library| library.is_file()) {
        return Ok(shipped);
    }
    let cache = cache_dir().join("engine");
    let library = path::absolute(&cache).cannot("find", &cache)?.join(CACHED_NAME);
    if !library.is_file() {
        let report =
            |phase, done: u64| progress(FetchProgress { phase, done: done.min(ARCHIVE_BYTES), total: ARCHIVE_BYTES });
        fetch(&cache, &library, &report)?;
    }
    Ok(library)
}

/// The library gets its name by a rename, last of all, so a file of that name is always whole.
fn fetch(cache: &Path, library: &Path, report: &dyn Fn(FetchPhase, u64)) -> Result<(), Error> {
    let attempts = cache.join("partial");
    fs::create_dir_all(cache).cannot("create", cache)?;
    let turn = Lock::open(cache.join("fetch.lock"))?;
    while !turn.try_exclusive()? {
        report(FetchPhase::Download, largest_file(&attempts));
        thread::sleep(REPORT_EVERY);
    }
    if library.is_file() {
        return Ok(());
    }
    // The npm of a killed attempt may still be writing: hence a removal that may fail, and a fresh name.
    let _ = fs::remove_dir_all(&attempts);
    fs::create_dir_all(&attempts).cannot("create", &attempts)?;
    let attempt = tempfile::tempdir_in(&attempts).cannot("create a folder in", &attempts)?;

    let archive = download(attempt.path(), &|done| report(FetchPhase::Download, done))?;
    verify(&archive, &|done| report(FetchPhase::Verify, done))?;
    let unpacked = attempt.path().join(CACHED_NAME);
    unpack(&archive, &unpacked, &|done| report(FetchPhase::Unpack, done)).cannot("unpack", &archive)?;
    fs::rename(&unpacked, library).cannot("create", library)?;
    let _ = fs::remove_dir_all(&attempts);
    Ok(())
}

/// npm knows the user's mirror, proxy and credentials. With a cache of its own it leaves no second copy behind, and
/// the file growing there tells its progress.
fn download(dir: &Path, report: &dyn Fn(u64)) -> Result<PathBuf, Error> {
    let complaints = dir.join("npm.stderr");
    let spawned = Command::new("npm")
        .args(["pack", PACKAGE, "--ignore-scripts", "--no-update-notifier", "--loglevel=error", "--logs-max=0"])
        // By default npm takes over a minute to say that there is no network.
        .args(["--fetch-retry-mintimeout=500", "--fetch-retry-maxtimeout=2000"])
        .arg("--cache")
        .arg(dir.join("npm-cache"))
        .arg("--pack-destination")
        .arg(dir)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&complaints).cannot("create", &complaints)?)
        .spawn();
    let mut npm = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::NpmMissing,
        _ => Error::Download { reason: format!("npm does not run: {error}") },
    })?;
    let status = loop {
        report(largest_file(dir));
        match npm.try_wait().cannot("wait for", Path::new("npm"))? {
            Some(status) => break status,
            None => thread::sleep(REPORT_EVERY),
        }
    };
    if !status.success() {
        let said = fs::read_to_string(&complaints).unwrap_or_default();
        let gist = npm_gist(&said).unwrap_or_else(|| status.to_string());
        return Err(Error::Download { reason: format!("`npm pack {PACKAGE}` failed: {gist}") });
    }
    let mut files = fs::read_dir(dir).cannot("read", dir)?.flatten().map(|entry| entry.path());
    files
        .find(|path| path.extension().is_some_and(|extension| extension == "tgz"))
        .ok_or_else(|| Error::Download { reason: "`npm pack` wrote no archive; it takes npm 7.18 or later".to_owned() })
}

/// npm's first sentence; before it come bare codes, after it stack traces and advice.
fn npm_gist(stderr: &str) -> Option<String> {
    stderr
        .lines()
        .map(|line| line.trim_start_matches("npm error").trim_start_matches("npm ERR!").trim())
        .find(|line| !line.is_empty() && !["code ", "errno ", "syscall "].iter().any(|label| line.starts_with(label)))
        .map(str::to_owned)
}

fn largest_file(dir: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => largest_file(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    fs::read_dir(dir).into_iter().flatten().flatten().map(size).max().unwrap_or(0)
}

fn verify(archive: &Path, report: &dyn Fn(u64)) -> Result<(), Error> {
    let mut file = Reporting::open(archive, report).cannot("read", archive)?;
    let mut digest = Sha512::new();
    let mut buffer = vec![0; READ_BYTES];
    while let read @ 1.. = file.read(&mut buffer).cannot("read", archive)? {
        digest.update(&buffer[..read]);
    }
    if hex(&digest.finalize()) == ARCHIVE_SHA512 { Ok(()) } else { Err(Error::DigestMismatch) }
}

fn unpack(archive: &Path, library: &Path, report: &dyn Fn(u64)) -> io::Result<()> {
    let compressed = BufReader::with_capacity(READ_BYTES, Reporting::open(archive, report)?);
    for entry in tar::Archive::new(GzDecoder::new(compressed)).entries()? {
        let entry = entry?;
        if entry.path()? == Path::new(LIBRARY_IN_ARCHIVE) {
            let mut file = File::create(library)?;
            io::copy(&mut BufReader::with_capacity(READ_BYTES, entry), &mut file)?;
            file.sync_all()?;
            report(ARCHIVE_BYTES);
            return Ok(());
        }
    }
    Err(io::Error::other(format!("it holds no {LIBRARY_IN_ARCHIVE}")))
}

/// A file that tells how much of it has been read.
struct Reporting<'a> {
    file: File,
    done: u64,
    report: &'a dyn Fn(u64),
}

impl<'a> Reporting<'a> {
    fn open(path: &Path, report: &'a dyn Fn(u64)) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, done: 0, report })
    }
}

impl Read for Reporting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.done += read as u64;
        (self.report)(self.done);
        Ok(read)
    }
}
