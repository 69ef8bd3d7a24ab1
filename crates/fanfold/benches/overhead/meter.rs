//! Measures a command and every process that it starts.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::{ChildStdin, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{WaitOptions, wait};

const DEGRADED: i32 = 3;

/// In seconds and bytes.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time: f64,
    /// User and system.
    pub cpu: f64,
    /// The peak over all processes, in which a page that several share counts once.
    pub memory: f64,
    pub disk: f64,
}

/// `run` is told whether to watch memory, which it does once more at the end, since watching takes CPU from the run.
pub fn median(runs: usize, mut run: impl FnMut(bool) -> Sample) -> Sample {
    let samples: Vec<_> = (0..runs).map(|_| run(false)).collect();
    let middle = |of: fn(&Sample) -> f64| {
        let mut figures: Vec<_> = samples.iter().map(of).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    Sample { time: middle(|sample| sample.time), cpu: middle(|sample| sample.cpu), ..run(true) }
}

/// A process that its parent never waits for would otherwise take its CPU time with it.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).expect("this process can be a subreaper");
}

/// The command must end by itself, and not as a failed or refused run does.
pub fn measure(mut command: Command, state: &Path, watch_memory: bool) -> Sample {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    measure_while(command, state, watch_memory, |_, _| {})
}

/// `talk` gets the command's pipes, if it has them.
pub fn measure_while(
    mut command: Command,
    state: &Path,
    watch_memory: bool,
    talk: fn(ChildStdin, ChildStdout),
) -> Sample {
    let (cpu_before, began) = (children_cpu(), Instant::now());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let talking = child.stdin.take().zip(child.stdout.take()).map(|(to, from)| thread::spawn(move || talk(to, from)));
    let mut memory = 0;
    while watch_memory && child.try_wait().unwrap().is_none() {
        memory = memory.max(resident(&child.id().to_string()));
        thread::sleep(Duration::from_micros(500));
    }
    let status = child.wait().unwrap();
    assert!(matches!(status.code(), Some(0 | DEGRADED)), "{command:?} ended with {status}");
    let time = began.elapsed().as_secs_f64();
    talking.into_iter().for_each(|thread| thread.join().unwrap());
    while wait(WaitOptions::empty()).is_ok() {}
    Sample { time, cpu: (children_cpu() - cpu_before).as_secs_f64(), memory: memory as f64, disk: disk(state) as f64 }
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
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.map(|thread| read(&format!("task/{}/children", thread.file_name().display()))).collect();
    let children: u64 = children.split_whitespace().map(resident).sum();
    let usage = read("smaps_rollup");
    let kibibytes = usage.lines().find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.unwrap_or(0) * 1_024 + children
}

fn disk(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().map(|entry| disk(&entry.unwrap().path()));
    fs::symlink_metadata(path).map_or(0, |metadata| metadata.blocks() * 512) + inside.sum::<u64>()
}
