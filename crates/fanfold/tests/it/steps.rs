//! Steps, which need no model.

use fanfold_testkit::{require, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column};

/// Defines `fault(promise)`, which gives the cause and message of what it throws.
const FAULT: &str =
    "const fault = it => it.then(() => null, error => `${error.cause ?? error.name}: ${error.message}`);";

fn keyless(body: &str) -> Rig {
    Rig::in_repository(&format!("{FAULT} {body}")).adjusted(|sealed| sealed.without_env("ANTHROPIC_API_KEY"))
}

#[test]
fn a_command_gives_its_code_and_streams_with_no_provider_and_no_agent() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless(
        r"return Promise.all([
            fanfold.sh('echo out; echo err >&2; exit 3'),
            fanfold.sh(['printf', '%s|', '$HOME; *', '', `it's`, '$(touch x)']),
            fanfold.sh(['cat', '-', 'a.txt'], { cwd: 'sub dir', stdin: 'in ' }),
            fanfold.sh(['no-such-program']).then(({ code }) => code),
            fanfold.sh('wc -c; seq 300000', { stdin: 'x'.repeat(1e6) }).then(({ stdout }) => stdout.split('\n').length),
            fanfold.sh('echo 1 > mine.txt', { readOnly: true }).then(() => fanfold.read('mine.txt')),
          ])",
    );
    rig.write("sub dir/a.txt", "file");
    let report = rig.launch(&["--max-agents", "1", "--concurrency", "1"]).says("no agents · 7 steps").report(0);
    let ran = |code, stdout, stderr| json!({ "code": code, "stdout": stdout, "stderr": stderr });
    let (quoted, piped) = (ran(0, "$HOME; *||it's|$(touch x)|", ""), ran(0, "in file", ""));
    assert_eq!(report["result"], json!([ran(3, "out\n", "err\n"), quoted, piped, 127, 300_002, null]));
    assert_eq!((&report["agents"]["total"], &report["steps"]["succeeded"]), (&json!(0), &json!(7)));
    assert_contains(&rig.run(&["show", &rig.id(), "c1"]).stdout, r#""code": 3"#);
}

#[test]
fn files_are_read_as_people_save_them_and_replayed_as_they_were_seen() {
    let rig = keyless(
        "await fanfold.write('new/b.txt', 'written')
         const paths = await fanfold.glob('**/*.txt')
         const rest = [fanfold.read('absent.txt'), fanfold.glob('absent/*'), fanfold.now()]
         return [paths, await Promise.all(paths.map(path => fanfold.read(path))), ...await Promise.all(rest)]",
    );
    rig.write("new.txt", b"\xEF\xBB\xBFmark");
    rig.write("wide.txt", b"\xFF\xFEh\0i\0");
    let first = rig.launch(&[]).result();
    let seen = [json!(["new.txt", "new/b.txt", "wide.txt"]), json!(["mark", "written", "hi"]), json!(null), json!([])];
    assert_eq!(first.as_array().unwrap()[..4], seen);
    assert!(first[4].as_u64().unwrap() > 1_700_000_000_000);

    rig.write("absent.txt", "here now");
    assert_eq!(rig.plan(&[]), ["reused"; 8]);
    assert_eq!(rig.resume(&[]).result(), first);
}

#[test]
fn what_goes_wrong_throws_and_is_reported() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless(
        "return Promise.all([
           fanfold.write('.git/config', ''), fanfold.read('latin.txt'), fanfold.sh(['true'], { cwd: 'absent' }),
           fanfold.sh(['yes']), fanfold.sh('sleep 600', { timeoutMs: 50 }),
           fanfold.sh('true', { readonly: true }), fanfold.sh([]), fanfold.write('a.txt'),
         ].map(fault))",
    );
    rig.write("latin.txt", b"caf\xE9");
    let report = rig.launch(&[]).report(3);
    assert_eq!(column(&report["failures"], "cause"), ["denied", "step_error", "step_error", "step_error", "timeout"]);
    assert_eq!(column(&report["denials"], "tool"), ["Write"]);
    let said = ["is protected", "not UTF-8", "absent", "over 32 MiB", "timeoutMs", "`readonly`", "program", "a string"];
    for (index, part) in said.into_iter().enumerate() {
        assert_contains(report["result"][index].as_str().unwrap(), part);
    }
}

#[test]
fn rules_hold_for_steps() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless("await Promise.all([fanfold.sh(['rm', 'secret.txt']), fanfold.read('secret.txt')].map(fault))");
    rig.write("secret.txt", "kept");
    rig.write(".claude/settings.json", r#"{ "permissions": { "deny": ["Bash(rm *)", "Read(./secret.txt)"] } }"#);
    assert_eq!(column(&rig.launch(&[]).report(3)["denials"], "tool"), ["Bash", "Read"]);
    assert_eq!(rig.read("secret.txt"), "kept");
}

#[test]
fn hooks_hold_for_steps() {
    let rig = keyless("return fault(fanfold.write('a.txt', 'x'))");
    let hook = json!({ "matcher": "Write", "hooks": [{ "type": "command", "command": "echo frozen >&2; exit 2" }] });
    rig.write(".claude/settings.json", json!({ "hooks": { "PreToolUse": [hook] } }).to_string());
    rig.run(&["trust", "--yes"]).expect_code(0);
    assert_contains(rig.launch(&[]).report(3)["result"].as_str().unwrap(), "blocked it: frozen");
    assert!(!rig.workspace().join("a.txt").exists());
}

#[test]
fn a_command_that_a_rule_lets_out_is_not_repeated_after_a_timeout() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless("return fault(fanfold.sh(['sleep', '600'], { timeoutMs: 50 }))");
    assert_eq!(column(&rig.launch(&["--allow", "Bash(sleep *)"]).report(3)["failures"], "cause"), ["timeout"]);
    assert_eq!(column(&rig.resume(&[]).report(3)["failures"], "cause"), ["in_doubt"]);
}

#[test]
fn an_edit_makes_later_steps_stale_and_a_revert_writes_again() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless(
        "await fanfold.write('a.txt', 'one')
         await fanfold.read('b.txt')
         return [await fanfold.read('a.txt'), (await fanfold.sh(['cat', 'a.txt'])).stdout]",
    );
    rig.write("a.txt", "one");
    rig.launch(&[]).expect_code(0);
    rig.edit_flow("'one'", "'two'");
    assert_eq!(rig.plan(&[]), ["new", "reused", "stale", "stale"]);
    assert_eq!(rig.resume(&[]).result(), json!(["two", "two"]));
    rig.edit_flow("'two'", "'one'");
    assert_eq!(rig.resume(&[]).result(), json!(["one", "one"]));
    assert_eq!(rig.plan(&[]), ["reused"; 4]);
}

#[test]
fn a_command_that_failed_runs_again_once_the_user_has_changed_the_workspace() {
    if !require("bwrap") {
        return;
    }
    let rig = keyless("return (await fanfold.sh('test -f fix.txt')).code");
    assert_eq!(rig.launch(&[]).result(), 1);
    rig.write("fix.txt", "");
    assert_eq!(rig.resume(&[]).result(), 0);
}

#[test]
fn an_interrupted_command_runs_again_unless_it_could_reach_the_outside() {
    if !require("bwrap") {
        return;
    }
    for flags in [&[][..], &["--allow-net"]] {
        let rig = keyless("return (await fanfold.sh('test -f begun || { touch begun; sleep 600; }')).code");
        let run = rig.begin(flags);
        wait_until(|| rig.workspace().join("begun").exists());
        run.kill();
        if flags.is_empty() {
            assert_eq!(rig.resume(&[]).result(), 0);
            continue;
        }
        assert_ne!(rig.plan(&["--redo", "c1"]), ["in_doubt"]);
        for _ in 0..2 {
            assert_eq!(rig.plan(&[]), ["in_doubt"]);
            assert_eq!(column(&rig.resume(&[]).says("--redo c1").report(1)["failures"], "cause"), ["in_doubt"]);
        }
        assert_eq!(rig.resume(&["--redo", "c1"]).result(), 0);
    }
}

#[test]
fn thousands_at_once_fit_in_a_few_files() {
    let rig = keyless("return (await Promise.all(Array.from({ length: 3000 }, () => fanfold.read('a.txt')))).join('')");
    rig.write("a.txt", "x");
    let mut limited = rig.program("sh");
    limited.args(["-c", r#"ulimit -n 128; exec "$0" run flow.js --json"#, crate::rig::BINARY]);
    assert_eq!(rig.start(limited).wait().result(), "x".repeat(3000));
}

#[test]
fn a_dry_run_gives_placeholders_and_touches_nothing() {
    let rig = keyless(
        "await fanfold.write('a.txt', 'x')
         return Promise.all([fanfold.sh('touch a.txt'), fanfold.read('a.txt'), fanfold.glob('*'), fanfold.now()])",
    );
    let ran = json!({ "code": 0, "stdout": "ok", "stderr": "" });
    assert_eq!(rig.launch(&["--dry-run"]).result(), json!([ran, "ok", ["file-1", "file-2"], 0]));
    assert!(!rig.workspace().join("a.txt").exists());
}

#[test]
fn a_loop_that_no_placeholder_ends_fails_a_dry_run() {
    keyless("while (await fanfold.now() === 0);").launch(&["--dry-run"]).expect_code(1).says("one after another");
}
