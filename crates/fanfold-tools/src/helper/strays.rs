//! Ending the processes that left a command's process group, as daemons do.

pub(super) use platform::{adopt, end_all};

#[cfg(target_os = "linux")]
mod platform {
    use std::{fs, io, process::Command};

    use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

    /// Makes every orphan among the command's descendants a child of this process.
    pub fn adopt(_: &mut Command) -> io::Result<()> {
        // Whoever kills fanfold by name must not kill its cleaners too.
        rustix::thread::set_name(c"confine")?;
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    /// Each round hands the next generation to this process. A child's id cannot be reused until it is reaped here.
    pub fn end_all() {
        while let Ok(reaped) = wait(WaitOptions::NOHANG) {
            if reaped.is_none() {
                let killed = kill_each(listed_children()) || kill_each(searched_children());
                if !killed || wait(WaitOptions::empty()).is_err() {
                    return;
                }
            }
        }
    }

    fn kill_each(children: impl IntoIterator<Item = Pid>) -> bool {
        children.into_iter().filter(|child| kill_process(*child, Signal::KILL).is_ok()).count() > 0
    }

    /// Most kernels keep this list, which spares reading about every process on the machine.
    fn listed_children() -> Vec<Pid> {
        let list = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        list.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    fn searched_children() -> impl Iterator<Item = Pid> {
        let own = getpid().as_raw_pid().to_string();
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            // The state and the parent follow the name, which can hold any byte.
            let parent = stat.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
            (parent == own.as_bytes()).then_some(pid)
        })
    }
}

/// With no way to adopt orphans, they are known by a variable that they inherit.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{io, process::Command, sync::LazyLock};

    use rustix::process::{Pid, Signal, kill_process};

    const VARIABLE: &str = "FANFOLD_COMMAND";
    /// A process can fork between being listed and being killed.
    const MAX_ROUNDS: usize = 5;

    static MARK: LazyLock<String> = LazyLock::new(|| format!("{}-{:016x}", std::process::id(), fastrand::u64(..)));

    pub fn adopt(command: &mut Command) -> io::Result<()> {
        command.env(VARIABLE, &*MARK);
        Ok(())
    }

    pub fn end_all() {
        let mark = format!("{VARIABLE}={}", *MARK);
        for _ in 0..MAX_ROUNDS {
            let Ok(listing) = Command::new("/bin/ps").args(["-xEww", "-o", "pid=,command="]).output() else { return };
            let listing = String::from_utf8_lossy(&listing.stdout);
            let marked = listing.lines().filter(|line| line.contains(&mark));
            let pids =
                marked.filter_map(|line| Pid::from_raw(line.split_whitespace().next()?.parse::<u32>().ok()? as i32));
            if pids.filter(|pid| kill_process(*pid, Signal::KILL).is_ok()).count() == 0 {
                return;
            }
        }
    }
}
