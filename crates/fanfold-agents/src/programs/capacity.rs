//! How many programs the machine has memory for.

use std::fs::read_to_string;

/// A program's process, once its conversation has grown long.
const BYTES_EACH: u64 = 400 << 20;
/// The rest is for the builds and tests that agents run.
const SHARE_PERCENT: u64 = 50;
/// Beyond this a login is throttled, and more processes only wait.
const MOST: u64 = 16;
/// Where the amount of memory cannot be learnt.
const CAUTIOUS: u64 = 4;

/// How many coding programs run at once, unless the operator says otherwise.
pub fn program_capacity() -> usize {
    memory().map_or(CAUTIOUS, capacity_for) as usize
}

fn capacity_for(bytes: u64) -> u64 {
    (bytes / 100 * SHARE_PERCENT / BYTES_EACH).clamp(1, MOST)
}

fn memory() -> Option<u64> {
    if cfg!(target_os = "macos") {
        let output = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.memsize"]).output().ok()?;
        return String::from_utf8_lossy(&output.stdout).trim().parse().ok();
    }
    let table = read_to_string("/proc/meminfo").ok()?;
    let row = table.lines().find_map(|row| row.strip_prefix("MemAvailable:"))?;
    let available = row.split_whitespace().next()?.parse::<u64>().ok()? << 10;
    // A container sees its host's memory, and is killed at its own limit.
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limits.iter().filter_map(|path| read_to_string(path).ok()?.trim().parse().ok()).chain([available]).min()
}

#[test]
fn a_small_machine_runs_one_and_a_large_one_no_more_than_is_useful() {
    assert_eq!([256 << 20, 4 << 30, 8 << 30, 1 << 40].map(capacity_for), [1, 5, 10, 16]);
}
