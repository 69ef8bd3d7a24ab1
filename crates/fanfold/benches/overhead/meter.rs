//! Measures a command and every process that it starts.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{WaitOptions, wait};

pub struct Sample {
    pub time: Duration,
    /// User and system.
    pub cpu: Duration,
    /// The peak of the resident sets added up, so pages that processes share count once for each.
    pub memory: u64,
    pub disk: u64,
}

/// A process that its parent never waits for would otherwise take its CPU time with it.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).expect("this process can be a subreaper");
}

pub fn measure(mut command: Command, state: &Path, watch_memory: bool) -> Sample {
    let (cpu_before, began) = (children_cpu(), Instant::now());
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut memory = 0;
    while watch_memory && child.try_wait().unwrap().is_none() {
        memory = memory.max(resident(&child.id().to_string()));
        std::thread::sleep(Duration::from_micros(500));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    let time = began.elapsed();
    while wait(WaitOptions::empty()).is_ok() {}
    Sample { time, cpu: children_cpu() - cpu_before, memory, disk: disk(state) }
}

fn children_cpu() -> Duration {
    // SAFETY: a zeroed `rusage` is valid, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

/// Of a process and its descendants, any of which may end while it is looked at.
fn resident(pid: &str) -> u64 {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let children: u64 = read(&format!("task/{pid}/children")).split_whitespace().map(resident).sum();
    let status = read("status");
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.unwrap_or(0) * 1_024 + children
}

fn disk(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().map(|entry| disk(&entry.unwrap().path()));
    fs::symlink_metadata(path).unwrap().blocks() * 512 + inside.sum::<u64>()
}
