//! What a script may use, and what it is told when it uses more.

use std::time::Duration;

use fanfold_core::ScriptError;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// CPU time for one step. Wall time would fail a healthy script on a suspended or busy machine.
    pub cpu: Duration,
    /// Bytes of JavaScript heap.
    pub memory: usize,
    /// Calls, timers and child workflows that one step may start, and likewise lines that it may log. Many more
    /// calls than the default would not fit in the default heap.
    pub requests: usize,
    /// Bytes of prompts and logs in one step, which live outside the JavaScript heap, and likewise of the result.
    pub text: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { cpu: Duration::from_secs(10), memory: 1 << 30, requests: 500_000, text: 256 << 20 }
    }
}

impl Limits {
    pub(crate) fn hung(&self) -> ScriptError {
        ScriptError::new(format!("the script ran for {} s without waiting for anything", self.cpu.as_secs_f64()))
            .with_hint("look for a loop that never ends, or a regular expression that backtracks without end")
    }

    pub(crate) fn out_of_memory(&self) -> ScriptError {
        ScriptError::new(format!("the script used more than {} of memory", size(self.memory)))
            .with_hint("look for a list or string that grows without end, and have agents keep large data in files")
    }

    pub(crate) fn too_many(&self, what: &str) -> ScriptError {
        ScriptError::new(format!("the script made more than {} {what} without waiting for anything", self.requests))
            .with_hint("look for a loop that never ends, or that lacks an `await`")
    }

    pub(crate) fn too_much_text(&self) -> ScriptError {
        ScriptError::new(format!("the script gave out more than {} of text at once", size(self.text)))
            .with_hint("look for a loop that never ends, and pass paths in place of the contents of files")
    }
}

fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 30) { format!("{} GiB", bytes >> 30) } else { format!("{} MiB", bytes >> 20) }
}

#[derive(Clone, Copy)]
pub enum CpuClock {
    Thread,
    Process,
}

impl CpuClock {
    pub fn now(self) -> Duration {
        let clock = match self {
            Self::Thread => libc::CLOCK_THREAD_CPUTIME_ID,
            Self::Process => libc::CLOCK_PROCESS_CPUTIME_ID,
        };
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place to write to, and both clocks exist on Linux and macOS.
        unsafe { libc::clock_gettime(clock, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}
