use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use fanfold_core::Outcome;
use fanfold_script::{Input, Limits, Request, ScriptProcess, Step, serve_within};
use serde_json::json;

use crate::driver::{line, start};

/// QuickJS's interrupt ends the inner loop, and the promise then swallows that.
const UNINTERRUPTIBLE: &str = "for (;;) new Promise(() => { for (;;) {} })";

/// This test binary, playing `role`. The harness prints to standard output, so the real one is kept as descriptor 3.
fn playing(role: &str, setup: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    let run = format!(r#"{setup} exec "$0" --exact process::helper_process --nocapture as-{role} 3>&1 >/dev/null"#);
    command.arg("-c").arg(run).arg(std::env::current_exe().unwrap());
    command
}

/// The entry point of the processes that the other tests start.
#[test]
fn helper_process() {
    let Some(role) = std::env::args().find_map(|argument| Some(argument.strip_prefix("as-")?.to_owned())) else {
        return;
    };
    // SAFETY: `playing` opened descriptor 3, and nothing else in this process is using either.
    assert_eq!(unsafe { libc::dup2(3, 1) }, 1);
    let _ = match &*role {
        "strict" => serve_within(Limits { cpu: Duration::from_millis(200), memory: 32 << 20, ..Limits::default() }),
        "patient" => serve_within(Limits { cpu: Duration::from_secs(600), ..Limits::default() }),
        _ => parent_of_a_hung_script(),
    };
    std::process::exit(0)
}

/// Its child inherits its standard output as descriptor 4, so that stays open while either lives.
#[tokio::main(flavor = "current_thread")]
async fn parent_of_a_hung_script() -> ! {
    let mut process = ScriptProcess::spawn(playing("patient", "exec 4>&3;")).unwrap();
    let step = process.step(start(&format!("await new Promise(done => setTimeout(done)); {UNINTERRUPTIBLE}"))).await;
    let [Request::Timer { handle, .. }] = step.requests[..] else { panic!("{step:?}") };
    tokio::join!(biased; process.step(Input::Fire { handle }), async { println!("hung") });
    unreachable!("the script never ends")
}

fn spawn() -> ScriptProcess {
    ScriptProcess::spawn(playing("strict", "")).unwrap()
}

#[tokio::test]
async fn a_script_runs_in_utc_and_its_schemas_stay_shared() {
    let mut process = spawn();
    let body = "const schemas = Array.from({ length: 300 }, (_, n) => ({ const: n }))
        const ask = schema => agent('a', { schema })
        const all = await Promise.all([schemas[0], undefined, schemas[0], ...schemas, ...schemas].map(ask))
        return [all.length, all[0].length, Date.parse('1970-01-02T00:00')]";
    let step = process.step(start(body)).await;
    let (mut schemas, mut end) = (Vec::new(), None);
    for request in step.requests {
        let Request::Agent { handle, call } = request else { panic!("{request:?}") };
        let answer = "é".repeat(if schemas.is_empty() { 1 << 20 } else { 1 });
        schemas.push(call.schema);
        end = process.step(Input::Settle { handle, outcome: Outcome::Value(answer.into()), spent: 0 }).await.end;
    }
    assert_eq!(end, Some(Ok(json!([603, 1 << 20, 86_400_000]))));
    assert!(schemas[1].is_none() && Arc::ptr_eq(schemas[0].as_ref().unwrap(), schemas[2].as_ref().unwrap()));
    for (index, schema) in schemas[3..].iter().enumerate() {
        assert_eq!(schema.as_deref(), Some(&json!({ "const": index % 300 })));
    }
    assert_eq!(process.step(start("")).await, Step::default());
}

#[tokio::test]
async fn every_runaway_ends_clearly_and_keeps_its_logs() {
    for (body, message, at) in [
        ("for (;;) Math.abs(1)", "without waiting", Some(3)),
        (UNINTERRUPTIBLE, "without waiting", None),
        ("Array(2 ** 32 - 1).join('')", "without waiting", None),
        ("const all = []; for (;;) all.push(new ArrayBuffer(1e6))", "32 MiB of memory", Some(3)),
        ("const f = () => f() + 1; f()", "call stack", Some(3)),
    ] {
        let step = spawn().step(start(&format!("log('before')\n{body}"))).await;
        let error = step.end.unwrap().unwrap_err();
        assert!(error.message.contains(message), "{body}: {error}");
        assert!(at.is_none() || line(&error) == at, "{body}: {error}");
        assert_eq!(step.requests, [Request::Log { text: "before".into() }], "{body}");
    }
}

#[tokio::test]
async fn ordinary_recursion_has_room() {
    let step = spawn().step(start("const depth = n => n && depth(n - 1) + 1; return depth(5000)")).await;
    assert_eq!(step.end, Some(Ok(json!(5000))));
}

#[tokio::test]
async fn a_dead_or_foreign_child_is_explained() {
    for (shell, message) in [
        ("echo \"$HOME$TZ broke\" >&2; exit 7", "died (exit status: 7): UTC broke"),
        ("kill -9 $$", "SIGKILL"),
        ("echo 'usage: other'; exec cat 3>&1 >/dev/null", "does not speak"),
    ] {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", shell]).env("HOME", "/secret");
        let error = ScriptProcess::spawn(command).unwrap().step(start("")).await.end.unwrap().unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}

#[test]
fn a_hung_child_dies_with_its_killed_parent() {
    let mut parent = playing("parent", "").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "hung");
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(lines.next().is_none());
}
