//! Files that never end, never begin, or are far too large. docs/limits.md states the limits.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
};

use fanfold_testkit::Output;

use crate::rig::{Expect, Rig};

#[derive(Clone, Copy)]
enum Odd {
    Endless,
    Pipe,
    Huge,
}

fn run_with(odd: Odd, path: &str, words: &[&str]) -> Output {
    let rig = Rig::new("await fanfold.glob('*'); return await agent('work', { agentType: args })");
    let path = rig.write(path.replace('~', &rig.home().to_string_lossy()), "");
    fs::remove_file(&path).unwrap();
    match odd {
        Odd::Endless => symlink("/dev/zero", &path).unwrap(),
        Odd::Pipe => assert!(rig.program("mkfifo").arg(&path).status().unwrap().success()),
        Odd::Huge => File::create(&path).unwrap().set_len(5 << 30).unwrap(),
    }
    rig.run(words)
}

/// These may be pipes.
#[test]
fn a_script_and_its_args_are_refused_past_their_limits() {
    for odd in [Odd::Endless, Odd::Huge] {
        run_with(odd, "a.js", &["run", "a.js"]).expect_code(2).says("4 MiB");
        run_with(odd, "a.json", &["run", "flow.js", "--args-file", "a.json"]).expect_code(2).says("64 MiB");
    }
}

#[test]
fn a_file_that_fanfold_finds_is_refused_or_left_out_by_name() {
    for (path, limit, code) in [
        ("~/.config/fanfold/config.toml", "1 MiB", 2),
        ("fanfold.toml", "1 MiB", 2),
        (".mcp.json", "1 MiB", 2),
        (".claude/settings.json", "4 MiB", 2),
        (".claude/agents/a.md", "256 KiB", 1),
        (".claude/skills/a/SKILL.md", "256 KiB", 0),
        ("CLAUDE.md", "256 KiB", 0),
    ] {
        let words = ["run", "flow.js", if path.ends_with("a.md") { "a" } else { "general-purpose" }];
        let name = path.rsplit('/').next().unwrap();
        run_with(Odd::Huge, path, &words).expect_code(code).says(name).says(limit);
        for odd in [Odd::Endless, Odd::Pipe] {
            run_with(odd, path, &words).expect_code(code);
        }
    }
}

#[test]
fn odd_ignore_rules_hold_nothing_up() {
    for odd in [Odd::Endless, Odd::Pipe, Odd::Huge] {
        run_with(odd, ".gitignore", &["run", "flow.js", "general-purpose"]).expect_code(0);
    }
}
