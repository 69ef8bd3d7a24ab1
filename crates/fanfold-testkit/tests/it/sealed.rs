use std::time::Duration;

use fanfold_testkit::{Sealed, Server, Signal, require, wait_until};

fn shell() -> Sealed {
    Sealed::new("/bin/sh")
}

#[test]
fn the_environment_holds_only_what_was_put_there() {
    let server = Server::dry();
    let sealed = Sealed::new("env").with_server(&server);
    let printed = sealed.redact(&sealed.run(&[]).stdout);
    let mut variables: Vec<_> = printed.lines().filter(|line| !line.starts_with("PATH=")).collect();
    variables.sort();
    let expected = [
        &format!("ANTHROPIC_API_KEY={}", server.key()),
        "ANTHROPIC_BASE_URL=http://127.0.0.1:[PORT]",
        "FANFOLD_HOME=[FANFOLD_HOME]",
        "GIT_CONFIG_NOSYSTEM=1",
        "HOME=[HOME]",
    ];
    assert_eq!(variables, expected);
}

#[test]
fn output_is_captured_and_redacted() {
    let sealed = shell();
    sealed.write(sealed.fanfold_home().join("runs/r-42/journal"), "");
    let script = "cat; echo r-42 in $(pwd): 5 agents, 2 more, 1m 3s, 0.4s, 12 ms >&2; exit 3";
    let output = sealed.run_with_input(&["-c", script], "[1]\n");
    assert_eq!(output.json()[0], 1);
    assert_eq!(
        sealed.snapshot(&output),
        "exit code 3\n--- stdout\n[1]\n--- stderr\n[RUN] in [WORKSPACE]: 5 agents, 2 more, [TIME], [TIME], [TIME]\n"
    );
}

#[test]
fn a_process_takes_signals() {
    let sealed = shell();
    let mut running = sealed.spawn(&["-c", "echo ready; exec sleep 60"]);
    wait_until(|| running.stdout() == "ready\n");
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code, -15);
    assert_eq!(sealed.spawn(&["-c", "exec sleep 60"]).kill().code, -9);
}

#[test]
#[should_panic(expected = "still running")]
fn the_time_limit_is_hard() {
    shell().with_time_limit(Duration::ZERO).run(&["-c", "sleep 600"]);
}

#[test]
fn git_works_without_bubblewrap() {
    if !require("git") {
        return;
    }
    let sealed = shell().without_bubblewrap();
    sealed.script("flows/a.js", "return 1");
    sealed.init_git();
    assert_eq!(sealed.run(&["-c", "command -v bwrap; git ls-files"]).stdout, "flows/a.js\n");
    assert_eq!(sealed.read("flows/a.js").lines().nth(1), Some("return 1"));
}
