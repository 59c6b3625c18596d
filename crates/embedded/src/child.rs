//! The engine's side: the process that loads the library and serves until its last user has gone.

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, PipeWriter, Write};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use libloading::Library;

use crate::config::CONFIG_FILE;
use crate::confine::confine;
use crate::doorman;
use crate::folder::{Folder, READY_FILE};
use crate::locks::Lock;

/// Followed by the engine's folder and the library.
pub(crate) const MARKER: &str = "__embedded-clickhouse";

/// The exit status that blames the library and not the folder.
pub(crate) const LIBRARY_UNUSABLE: i32 = 3;

/// How long a shutdown may take. Ending it by force is safe: ClickHouse recovers as from a crash.
pub(crate) const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

/// Call this first in `main`, before any thread starts. If this process was started to be the engine, it never returns.
pub fn run_child_if_asked() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != MARKER) {
        return;
    }
    let (Some(root), Some(library)) = (arguments.next(), arguments.next()) else {
        fail(2, "this argument is for internal use");
    };
    close_inherited_files();
    let chdb = Chdb::load(Path::new(&library)).unwrap_or_else(|error| fail(LIBRARY_UNUSABLE, &describe(&error)));
    match serve(&chdb, &Folder { root: PathBuf::from(root) }) {
        Ok(()) => exit(0),
        Err(error) => fail(1, &describe(&*error)),
    }
}

fn serve(chdb: &Chdb, folder: &Folder) -> Result<(), Box<dyn Error>> {
    let users = Lock::open(folder.users_lock())?;
    env::set_current_dir(folder.server())?;
    let confined = confine(folder)?;

    let doorman_setting = doorman::start()?;
    let (until_closed, keep_open) = io::pipe()?;
    thread::Builder::new().name("last-user".to_owned()).spawn(move || stop_after_last_user(&users, keep_open))?;

    let script = script(confined, until_closed.as_raw_fd());
    chdb.run(&[
        "clickhouse",
        &format!("--config-file={CONFIG_FILE}"),
        "--log-level=warning",
        &format!("--query={script}"),
        "--",
        &doorman_setting,
    ])
}

/// The library runs a script and then shuts down, so the engine's life is one query that reads an empty pipe.
/// What follows it ends queries whose callers have gone, and removes parts that earlier runs merged away.
fn script(confined: bool, pipe: RawFd) -> String {
    format!(
        "CREATE DATABASE IF NOT EXISTS default;
         SYSTEM START LISTEN TCP;
         SYSTEM START LISTEN HTTP;
         SELECT getServerPort('http_port'), getServerPort('tcp_port'), {pid}, {confined}
             INTO OUTFILE '{READY_FILE}' TRUNCATE FORMAT TSV;
         SELECT * FROM file('/dev/fd/{pipe}', LineAsString) FORMAT Null SETTINGS storage_file_read_method = 'read';
         SYSTEM START CLEANUP;
         KILL QUERY WHERE user != '' ASYNC FORMAT Null",
        pid = process::id(),
        confined = u8::from(confined),
    )
}

/// The lock is kept to the end, so that a newcomer waits for this engine to go and then starts the next.
fn stop_after_last_user(users: &Lock, keep_open: PipeWriter) -> ! {
    if let Err(error) = users.exclusive() {
        fail(1, &describe(&error));
    }
    drop(keep_open);
    let deadline = Instant::now() + SHUTDOWN_LIMIT;
    while Instant::now() < deadline {
        hang_up_connections();
        thread::sleep(Duration::from_millis(20));
    }
    fail(1, "the shutdown took too long")
}

/// ClickHouse waits five seconds for any connection that is still open, even an idle one.
fn hang_up_connections() {
    for fd in open_files() {
        let (mut peer, mut length) = (MaybeUninit::<libc::sockaddr>::uninit(), 0);
        // SAFETY: at most `length` bytes are written, and neither call closes the descriptor under its owner.
        // Files and listeners have no peer.
        unsafe {
            if libc::getpeername(fd, peer.as_mut_ptr(), &mut length) == 0 {
                libc::shutdown(fd, libc::SHUT_RDWR);
            }
        }
    }
}

/// Our parent may itself have inherited pipes and locks, as under `flock FILE chferry`; we can outlive it.
fn close_inherited_files() {
    for fd in open_files().into_iter().filter(|&fd| fd > libc::STDERR_FILENO) {
        // SAFETY: `main` has only just begun, so nothing in this process owns these descriptors.
        unsafe { libc::close(fd) };
    }
}

fn open_files() -> Vec<RawFd> {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

struct Chdb {
    query_cmdline: unsafe extern "C" fn(c_int, *mut *mut c_char) -> *mut c_void,
    result_error: unsafe extern "C" fn(*mut c_void) -> *const c_char,
}

impl Chdb {
    /// Loaded before the confinement, which then need not know where the system keeps its libraries.
    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library is the pinned one or the user's own choice, and the signatures are those of chdb.h.
        // It is never unloaded, so the pointers stay valid.
        unsafe {
            let library = Library::new(path)?;
            let chdb = Self {
                query_cmdline: *library.get("chdb_query_cmdline")?,
                result_error: *library.get("chdb_result_error")?,
            };
            mem::forget(library);
            Ok(chdb)
        }
    }

    fn run(&self, arguments: &[&str]) -> Result<(), Box<dyn Error>> {
        let mut argv = Vec::new();
        for argument in arguments {
            argv.push(CString::new(*argument)?.into_raw());
        }
        let argc = c_int::try_from(argv.len())?;
        argv.push(std::ptr::null_mut());
        // SAFETY: `argv` holds `argc` strings that are never freed; the message is null or a string owned by the
        // result, which is never freed either.
        unsafe {
            let message = (self.result_error)((self.query_cmdline)(argc, argv.as_mut_ptr()));
            if message.is_null() { Ok(()) } else { Err(CStr::from_ptr(message).to_string_lossy().into()) }
        }
    }
}

fn describe(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {}", describe(cause)))
}

/// Standard error is a file here, which the parent reads if we do not come up.
fn fail(status: i32, reason: &str) -> ! {
    let _ = writeln!(io::stderr(), "{reason}");
    exit(status)
}

/// Skips the library's static destructors, which are slow and not safe while its threads run.
fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
