//! Programs that some tests need.

use std::{
    env,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

/// Containers and some distributions have it, and forbid the namespaces that it needs.
static BUBBLEWRAP_WORKS: LazyLock<bool> = LazyLock::new(|| {
    let trial = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
    Command::new("bwrap").args(trial).output().is_ok_and(|output| output.status.success())
});

/// Whether `program` is on the `PATH`, and can work here. If not, says that the test is skipped, and the caller should return.
///
/// # Panics
/// When the program is missing and `FANFOLD_TEST_NO_SKIP` is set.
#[must_use]
#[track_caller]
pub fn require(program: &str) -> bool {
    if locate(program).is_some() && (program != "bwrap" || *BUBBLEWRAP_WORKS) {
        return true;
    }
    assert!(
        env::var_os("FANFOLD_TEST_NO_SKIP").is_none(),
        "this test needs `{program}`, which is missing or cannot work here, and FANFOLD_TEST_NO_SKIP forbids skipping it"
    );
    let thread = std::thread::current();
    // Not `eprintln!`, whose output the test runner hides when a test passes.
    let _ = writeln!(
        io::stderr(),
        "skipping {}: `{program}` is missing or cannot work here",
        thread.name().unwrap_or("a test")
    );
    false
}

pub(crate) fn locate(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}
