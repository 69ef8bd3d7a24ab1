//! Real build tools, for agents that write and agents that don't, with and without overlays.

use std::{env, path::Path};

use fanfold_core::Sandbox;
use fanfold_testkit::require;

use crate::site::{Checked, Site, sandboxes};

/// Bubblewrap before 0.11.
const NO_OVERLAYS: &str = r#"case "$*" in *--overlay-src*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1;; esac
                             exec "$(PATH=$REAL; command -v bwrap)" "$@""#;

async fn passes_everywhere(files: &[(&str, &str)], install: &str, command: &str, expected: &str) {
    for sandbox in sandboxes() {
        let variants = [(true, false), (false, false), (false, true), (true, true)];
        for (read_only, is_old) in variants.into_iter().take(if sandbox == Sandbox::Full { 4 } else { 1 }) {
            let mut site = Site::new(sandbox);
            // The toolchain is the real one, though the home is not.
            let rustup =
                env::var_os("RUSTUP_HOME").or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".rustup").into()));
            site.setup.env.extend(rustup.map(|path| ("RUSTUP_HOME".into(), path)));
            site.host("cd; mkdir .cargo .npm .cache; echo '# made up' | tee .npmrc > .cargo/credentials.toml");
            files.iter().for_each(|(path, text)| site.put(path, text));
            site.host(install);
            if is_old {
                site.replace_bubblewrap(NO_OVERLAYS);
            }
            site.access.read_only = read_only;
            let listing = if read_only { "find ~ ." } else { "find ~" };
            let before = site.host(listing);
            let output = site.bash(command).await;
            assert!(
                !output.is_error && output.text().contains(expected),
                "{sandbox:?} {read_only} {is_old}: {}",
                output.text()
            );
            assert_eq!(site.host(listing), before);
        }
    }
}

#[tokio::test]
async fn cargo_test_works() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'sample'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n"),
        ("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2) }"),
    ];
    if require("cargo") {
        passes_everywhere(&files, "cargo generate-lockfile --offline", "cargo test", "1 passed").await;
    }
}

#[tokio::test]
async fn npm_test_works() {
    let files = [
        ("package.json", r#"{ "scripts": { "test": "node --test" } }"#),
        ("a.test.js", "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2))"),
    ];
    if require("npm") {
        passes_everywhere(&files, ":", "npm test", "pass 1").await;
    }
}

#[tokio::test]
async fn pytest_works() {
    let files = [("test_a.py", "def test_writes(tmp_path):\n    assert (tmp_path / 'a').write_text('a') == 1\n")];
    if require("pytest") {
        passes_everywhere(&files, ":", "pytest -q", "1 passed").await;
    }
}
