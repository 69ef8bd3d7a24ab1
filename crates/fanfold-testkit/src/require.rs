//! Programs that some tests need.

use std::{
    env,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

/// Whether `program` is on the `PATH`. If not, says that the test is skipped, and the caller should return.
///
/// # Panics
/// When the program is missing and `FANFOLD_TEST_NO_SKIP` is set.
#[must_use]
#[track_caller]
pub fn require(program: &str) -> bool {
    if locate(program).is_some() {
        return true;
    }
    assert!(
        env::var_os("FANFOLD_TEST_NO_SKIP").is_none(),
        "this test needs `{program}`, which is not on the PATH, and FANFOLD_TEST_NO_SKIP forbids skipping it"
    );
    let thread = std::thread::current();
    // Not `eprintln!`, whose output the test runner hides when a test passes.
    let _ = writeln!(io::stderr(), "skipping {}: `{program}` is not on the PATH", thread.name().unwrap_or("a test"));
    false
}

pub(crate) fn locate(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}
