//! Packs the binary's relocations. Unpacked, they are 2 MB that every run, script and command reads as it starts.

use std::{env, fs, path::PathBuf, process::Command};

const PACK: &str = "-Wl,-z,pack-relative-relocs";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("HOST") == env::var_os("TARGET") && packed_program_starts() == Some(true) {
        println!("cargo::rustc-link-arg-bins={PACK}");
    }
}

/// An old loader cannot read them, and some linkers, such as mold 1.10, write them in a form that no loader accepts.
fn packed_program_starts() -> Option<bool> {
    let program = PathBuf::from(env::var_os("OUT_DIR")?).join("trial");
    let source = program.with_extension("rs");
    fs::write(&source, "fn main() {}").ok()?;
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={PACK}")).arg("-o").args([&program, &source]);
    Some(rustc.output().ok()?.status.success() && Command::new(program).output().ok()?.status.success())
}
