//! Runs a command and tells what it cost.

use std::io::{self, Read, Seek};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// What a command and the children that it waited for used.
pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    /// Of the largest of those processes.
    pub peak_bytes: u64,
}

/// Fails unless the command succeeds.
pub fn usage_of(command: &mut Command) -> Result<Usage> {
    let name = name_of(command);
    let mut output = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let start = Instant::now();
    let pid = command.spawn().with_context(|| format!("cannot run {name}; is it installed?"))?.id();
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are valid, all zeroes are a valid `rusage`, and nobody else waits for this child.
    let (waited, usage) =
        unsafe { (libc::wait4(pid.try_into()?, &mut status, 0, usage.as_mut_ptr()), usage.assume_init()) };
    let wall = start.elapsed();
    ensure!(waited > 0, "cannot wait for {name}: {}", io::Error::last_os_error());
    if status != 0 {
        let mut said = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut said))?;
        let status = ExitStatus::from_raw(status);
        bail!("{name} ended with {status}:\n{}", String::from_utf8_lossy(&said).trim());
    }
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Usage { wall, cpu: time(usage.ru_utime) + time(usage.ru_stime), peak_bytes: usage.ru_maxrss as u64 * 1024 })
}

/// The trimmed standard output of a command that succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = name_of(command);
    let output = command.output().with_context(|| format!("cannot run {name}; is it installed?"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{name} ended with {}:\n{stderr}{stdout}", output.status);
    Ok(stdout.trim().to_owned())
}

/// The user and system time of all threads of a running process, past and present.
pub fn cpu_of_process(pid: u32) -> Result<Duration> {
    let (pid, mut clock, mut time) = (pid.try_into()?, 0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are valid.
    let known =
        unsafe { libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    ensure!(known, "process {pid} has gone");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The most memory that a running process has had resident.
pub fn peak_of_process(pid: u32) -> Result<u64> {
    let status = fs_err::read_to_string(format!("/proc/{pid}/status"))?;
    let kilobytes =
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).context("no peak is known")?;
    Ok(kilobytes.parse::<u64>()? * 1024)
}

/// The user and system time of a process and its children, living or waited for.
pub fn cpu_of_family(pid: u32) -> Result<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let (pid, mut ticks) = (pid.to_string(), 0);
    for process in fs_err::read_dir("/proc")? {
        let stat = std::fs::read_to_string(process?.path().join("stat")).unwrap_or_default();
        let Some((start, rest)) = stat.rsplit_once(") ") else { continue };
        let fields: Vec<_> = rest.split(' ').collect();
        if start.split(' ').next() == Some(&pid) || fields[1] == pid {
            ticks += fields[11..15].iter().map(|field| field.parse::<u32>()).sum::<Result<u32, _>>()?;
        }
    }
    Ok(TICK * ticks)
}

fn name_of(command: &Command) -> String {
    command.get_program().display().to_string()
}
